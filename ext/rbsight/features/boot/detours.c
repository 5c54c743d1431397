#include "features/boot/detours.h"

#include "base/array.h"

enum {
    METHOD_WORDS = 5, // proc.c's struct METHOD has the method entry after at most four other objects
    ALIAS_TYPE = 6,   // VM_METHOD_TYPE_ALIAS, whose body is the original's entry
    TYPE_MASK = 0xf,  // of a definition's first word, and of an imemo's flags
    ARITY_WORD = 2,   // of rb_method_cfunc_t
    MOST_ALIASES = 8,
};

static bool is_method_entry(VALUE object)
{
    const struct sight_layout *layout = &sight_shared.layout;
    return !RB_SPECIAL_CONST_P(object) && RB_BUILTIN_TYPE(object) == RUBY_T_IMEMO &&
           (int32_t)(RBASIC(object)->flags >> layout->imemo.shift & TYPE_MASK) == layout->imemo.method;
}

// 0 unless the Method is written in C.
static uintptr_t c_definition_of(VALUE method)
{
    const struct sight_layout *layout = &sight_shared.layout;
    const VALUE *words = rb_check_typeddata(method, RTYPEDDATA_TYPE(method));
    VALUE entry = Qnil;
    for (size_t i = 0; i < METHOD_WORDS && !is_method_entry(entry); i++)
        entry = words[i];
    for (size_t i = 0; i < MOST_ALIASES && is_method_entry(entry); i++) {
        uintptr_t definition = sight_load_word(entry, layout->method.definition);
        int32_t type = (int32_t)(sight_load_word(definition, 0) & TYPE_MASK);
        if (type != ALIAS_TYPE)
            return type == layout->method.c_type ? definition : 0;
        entry = sight_load_word(definition, layout->method.body);
    }
    return 0;
}

static void consider(struct sight_detour *detour, VALUE method)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t definition = c_definition_of(method);
    if (!definition || sight_load_word(definition, layout->method.original_id) != rb_intern(detour->name))
        return;
    sight_any_function *slot = (sight_any_function *)(definition + (uintptr_t)layout->method.function);
    if (*(const int *)(slot + ARITY_WORD) != detour->arity || (detour->original && *slot != detour->original))
        return;
    for (size_t i = 0; i < SIGHT_COUNT(detour->slots) && detour->slots[i] != slot; i++) {
        if (detour->slots[i])
            continue;
        // The definition must outlive a program that removes the method.
        rb_gc_register_mark_object(method);
        detour->original = *slot;
        detour->slots[i] = slot;
        return;
    }
}

void sight_detour_find(struct sight_detour *detour, VALUE owner, VALUE receiver)
{
    VALUE inherited = Qfalse;
    VALUE names = rb_ary_plus(rb_class_instance_methods(1, &inherited, owner),
                              rb_class_private_instance_methods(1, &inherited, owner));
    for (long i = 0; i < RARRAY_LEN(names); i++) {
        VALUE name = rb_ary_entry(names, i);
        if (strstr(rb_id2name(rb_sym2id(name)), detour->name) &&
            rb_method_boundp(CLASS_OF(receiver), rb_sym2id(name), 0))
            consider(detour, rb_obj_method(receiver, name));
    }
}

void sight_detour_set(const struct sight_detour *detour, bool on)
{
    for (size_t i = 0; i < SIGHT_COUNT(detour->slots) && detour->slots[i]; i++)
        __atomic_store_n(detour->slots[i], on ? detour->ours : detour->original, __ATOMIC_RELEASE);
}
