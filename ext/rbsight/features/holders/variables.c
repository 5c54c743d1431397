#include "features/holders/variables.h"

#include "features/holders/ruby_internals.h"

enum {
    VARIABLES_MAX = 1 << 16,
    IMEMO_MASK = 0x0f, // internal/imemo.h
    SCOPES_MAX = 1024,
};

// vm_core.h, rb_env_t.
struct environment {
    VALUE flags, iseq;
    const VALUE *ep, *values;
};

// id_table.c. A key is the serial number of an ID.
struct id_table {
    int capacity, count, used;
    const struct id_item {
        uint32_t key;
        int collision;
        VALUE value;
    } * items;
};

const char *sight_symbol_name_in_code(VALUE symbol)
{
    return RB_STATIC_SYM_P(symbol) ? rb_id2name(rb_sym2id(symbol)) : NULL;
}

const char *sight_struct_name(VALUE object)
{
    const char *name = RB_TYPE_P(object, T_DATA) ? rb_objspace_data_type_name(object) : NULL;
    return name ? name : "";
}

const char *sight_internal_name(VALUE imemo)
{
    return rb_imemo_name((int)(RBASIC(imemo)->flags >> RUBY_FL_USHIFT) & IMEMO_MASK);
}

static void visit(struct sight_variable_visitor visitor, struct sight_variable variable)
{
    if (!RB_SPECIAL_CONST_P(variable.value))
        visitor.visit(visitor.context, &variable);
}

static const struct sight_env *env_at(uintptr_t ep)
{
    return (const struct sight_env *)(ep - SIGHT_ENV_WORDS_BELOW_EP * sizeof(VALUE));
}

static void visit_locals(uintptr_t iseq, uintptr_t ep, struct sight_raw_frame frame,
                         struct sight_variable_visitor visitor)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t body = sight_load_word(iseq, layout->iseq.body);
    uint32_t count = *(const uint32_t *)(body + (uintptr_t)layout->iseq.variable_count);
    const ID *names = (const ID *)sight_load_word(body, layout->iseq.variables);
    const VALUE *values = (const VALUE *)env_at(ep) - count;
    for (uint32_t i = 0; names && count < VARIABLES_MAX && i < count; i++)
        visit(visitor,
              (struct sight_variable){ SIGHT_VARIABLE_LOCAL, rb_id2name(names[i]), frame, values[i] });
}

void sight_variables_of_environment(VALUE environment, struct sight_variable_visitor visitor)
{
    const struct environment *fields = (const struct environment *)environment;
    if (fields->iseq && fields->ep)
        visit_locals(fields->iseq, (uintptr_t)fields->ep, (struct sight_raw_frame){ 0 }, visitor);
}

// A Binding begins with its block's self and ep. An env on the heap has its own object after its flags.
void sight_variables_of_top_level(struct sight_variable_visitor visitor)
{
    ID name = rb_intern("TOPLEVEL_BINDING");
    VALUE binding = rb_const_defined_at(rb_cObject, name) ? rb_const_get_at(rb_cObject, name) : Qnil;
    if (strcmp(sight_struct_name(binding), "binding") != 0)
        return;
    uintptr_t ep = sight_load_word((uintptr_t)RTYPEDDATA_DATA(binding), sizeof(VALUE));
    for (int scopes = 0; scopes < SCOPES_MAX; scopes++, ep = sight_env_parent_ep(env_at(ep))) {
        sight_variables_of_environment(sight_load_word(ep, sizeof(VALUE)), visitor);
        if (env_at(ep)->flags & sight_shared.layout.flag.local)
            break;
    }
}

static uintptr_t method_of(uintptr_t ep)
{
    for (int scopes = 0; scopes < SCOPES_MAX; scopes++, ep = sight_env_parent_ep(env_at(ep))) {
        if (sight_env_has_method(&sight_shared.layout.flag, env_at(ep)->flags))
            return env_at(ep)->method;
    }
    return 0;
}

static void visit_frames(uintptr_t ec, struct sight_variable_visitor visitor)
{
    const struct sight_layout *layout = &sight_shared.layout;
    if (!sight_load_word(ec, layout->ec.vm_stack))
        return;
    struct sight_control_frames frames = sight_control_frames_of(ec);
    for (uintptr_t at = frames.end; at > frames.top;) {
        at -= (uintptr_t)layout->frame.size;
        uintptr_t ep = sight_load_word(at, layout->frame.ep);
        uintptr_t iseq = sight_control_frame_code(&frames, at).iseq;
        if (!iseq || !sight_env_is_ruby_code(&layout->flag, env_at(ep)->flags))
            continue;
        struct sight_raw_frame frame = { .iseq = iseq, .method = method_of(ep) };
        visit_locals(iseq, ep, frame, visitor);
        visit(visitor, (struct sight_variable){ SIGHT_VARIABLE_LOCAL, "self", frame,
                                                sight_load_word(at, layout->frame.self) });
    }
}

struct hash_visit {
    enum sight_variable_kind kind;
    struct sight_variable_visitor visitor;
};

static int visit_pair(st_data_t key, st_data_t value, st_data_t data)
{
    const struct hash_visit *hash = (const struct hash_visit *)data;
    visit(hash->visitor, (struct sight_variable){
                             .kind = hash->kind, .name = sight_symbol_name_in_code(key), .value = value });
    return ST_CONTINUE;
}

static void visit_hash(VALUE hash, enum sight_variable_kind kind, struct sight_variable_visitor visitor)
{
    if (RB_TYPE_P(hash, T_HASH))
        rb_hash_stlike_foreach(hash, visit_pair, (st_data_t) & (struct hash_visit){ kind, visitor });
}

static void visit_fiber_locals(uintptr_t ec, struct sight_variable_visitor visitor)
{
    const struct sight_layout *layout = &sight_shared.layout;
    const struct id_table *locals = (const struct id_table *)sight_load_word(ec, layout->ec.locals);
    for (int i = 0; locals && i < locals->capacity; i++) {
        ID serial = locals->items[i].key;
        if (!serial)
            continue;
        const char *name = rb_id2name(serial << layout->id.scope_shift);
        visit(visitor, (struct sight_variable){ .kind = SIGHT_VARIABLE_FIBER_LOCAL,
                                                .name = name,
                                                .value = locals->items[i].value });
    }
    if (layout->ec.storage != SIGHT_ABSENT)
        visit_hash(sight_load_word(ec, layout->ec.storage), SIGHT_VARIABLE_FIBER_STORAGE, visitor);
}

static void visit_context(uintptr_t ec, struct sight_variable_visitor visitor)
{
    visit_fiber_locals(ec, visitor);
    visit_frames(ec, visitor);
}

// A fiber embeds its execution context.
static uintptr_t context_of(uintptr_t fiber)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t own = sight_load_word((uintptr_t)RTYPEDDATA_DATA(rb_thread_current()), layout->thread.ec);
    return fiber + (own - sight_load_word(own, layout->ec.fiber));
}

void sight_variables_of_thread(VALUE thread, struct sight_variable_visitor visitor)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t address = (uintptr_t)RTYPEDDATA_DATA(thread);
    if (!address)
        return;
    if (strcmp(sight_struct_name(thread), "fiber") == 0) {
        visit_context(context_of(address), visitor);
        return;
    }
    visit_hash(rb_attr_get(thread, rb_intern("locals")), SIGHT_VARIABLE_THREAD, visitor);
    uintptr_t running = sight_load_word(address, layout->thread.ec);
    uintptr_t first_fiber = sight_load_word(address, layout->thread.root_fiber);
    if (first_fiber && context_of(first_fiber) != running)
        visit_context(context_of(first_fiber), visitor);
    if (running)
        visit_context(running, visitor);
}

uint64_t sight_unused_stack_bytes(VALUE thread)
{
    uintptr_t address = (uintptr_t)RTYPEDDATA_DATA(thread);
    if (!address)
        return 0;
    uintptr_t ec = strcmp(sight_struct_name(thread), "fiber") == 0
                       ? context_of(address)
                       : sight_load_word(address, sight_shared.layout.thread.ec);
    if (!ec || !sight_load_word(ec, sight_shared.layout.ec.vm_stack))
        return 0;
    struct sight_control_frames frames = sight_control_frames_of(ec);
    return frames.top ? SIGHT_EXCESS(frames.top, sight_load_word(frames.top, sight_shared.layout.frame.sp))
                      : 0;
}
