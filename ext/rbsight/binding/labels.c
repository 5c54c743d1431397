#include "binding/labels.h"

#include "capture/capture.h"

static VALUE labels_class;
static ID apply_id, fiber_key;
static ID
    request_key; // of a fiber-local variable, and of its copy in each Labels, which other fibers can reach

static VALUE yield_nothing(VALUE unused)
{
    (void)unused;
    return rb_yield_values(0);
}

static VALUE set_fiber_labels(VALUE labels)
{
    VALUE thread = rb_thread_current();
    return RB_OBJ_FROZEN(thread) ? Qnil : rb_thread_local_aset(thread, fiber_key, labels);
}

static VALUE own_labels(VALUE thread)
{
    VALUE labels = rb_thread_local_aref(thread, fiber_key);
    return RB_TYPE_P(labels, T_STRING) ? labels : Qnil;
}

static size_t inherited_labels(VALUE thread, sight_addr labels[SIGHT_NESTED_LABELS_MAX])
{
    if (!sight_shared.knows_layout)
        return 0;
    uintptr_t ec = sight_load_word((uintptr_t)RTYPEDDATA_DATA(thread), sight_shared.layout.thread.ec);
    return sight_capture_inherited_labels(ec, labels);
}

size_t sight_labels_copy(VALUE thread, char *text, size_t room)
{
    sight_addr all[SIGHT_NESTED_LABELS_MAX + 1];
    size_t count = inherited_labels(thread, all);
    all[count++] = own_labels(thread);
    size_t used = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = NIL_P(all[i]) ? 0 : SIGHT_MIN((size_t)RSTRING_LEN(all[i]), room - used);
        if (size)
            memcpy(text + used, RSTRING_PTR(all[i]), size);
        used += size;
    }
    return used;
}

uint64_t sight_labels_request_ns(void)
{
    VALUE thread = rb_thread_current();
    VALUE started = rb_thread_local_aref(thread, request_key);
    sight_addr inherited[SIGHT_NESTED_LABELS_MAX];
    size_t count = RB_FIXNUM_P(started) ? 0 : inherited_labels(thread, inherited);
    while (count-- && !RB_FIXNUM_P(started))
        started = rb_attr_get(inherited[count], request_key);
    return RB_FIXNUM_P(started) ? NUM2ULL(started) : 0;
}

// Ruby's public API does not give a frame's receiver, so for safepoints the fiber has a copy of all its
// labels.
static VALUE apply(VALUE self)
{
    VALUE outer = own_labels(rb_thread_current());
    set_fiber_labels(NIL_P(outer) ? self : rb_str_plus(outer, self));
    return rb_ensure(yield_nothing, Qnil, set_fiber_labels, outer);
}

// Each text ends in a NUL, so one inside it becomes a space.
static void append(VALUE labels, VALUE object)
{
    VALUE text = RB_SYMBOL_P(object) ? rb_sym2str(object) : rb_obj_as_string(object);
    long start = RSTRING_LEN(labels);
    rb_str_cat(labels, RSTRING_PTR(text), RSTRING_LEN(text));
    for (char *at = RSTRING_PTR(labels) + start; at < RSTRING_END(labels); at++) {
        if (!*at)
            *at = ' ';
    }
    rb_str_cat(labels, "", 1);
    RB_GC_GUARD(text);
}

static int append_pair(VALUE key, VALUE value, VALUE labels)
{
    append(labels, key);
    append(labels, value);
    return ST_CONTINUE;
}

static VALUE label(int argc, VALUE *argv, VALUE self)
{
    (void)self;
    rb_check_arity(argc, 0, 1);
    if (!rb_block_given_p())
        rb_raise(rb_eArgError, "Rbsight.label needs a block");
    VALUE labels = rb_obj_alloc(labels_class);
    if (argc)
        rb_hash_foreach(rb_convert_type(argv[0], T_HASH, "Hash", "to_hash"), append_pair, labels);
    VALUE started = rb_thread_local_aref(rb_thread_current(), request_key);
    if (RB_FIXNUM_P(started))
        rb_ivar_set(labels, request_key, started);
    return rb_funcall_passing_block(rb_obj_freeze(labels), apply_id, 0, NULL);
}

void sight_labels_call_inside(rb_block_call_func_t block, VALUE data)
{
    rb_block_call(rb_obj_alloc(labels_class), apply_id, 0, NULL, block, data);
}

void sight_labels_define(VALUE rbsight)
{
    apply_id = rb_intern("apply");
    fiber_key = rb_intern("__rbsight_labels__");
    request_key = rb_intern("__rbsight_request__");
    labels_class = rb_define_class_under(rbsight, "Labels", rb_cString);
    rb_gc_register_mark_object(labels_class);
    rb_define_method(labels_class, "apply", apply, 0);
    rb_define_singleton_method(rbsight, "label", label, -1);
    rb_funcall(rbsight, rb_intern("private_constant"), 1, ID2SYM(rb_intern("Labels")));
}
