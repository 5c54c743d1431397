#include "span_methods.h"

#include <ruby/ractor.h>

#include "spans.h"

static rb_ractor_local_key_t main_ractor_key;

static uint64_t nanoseconds(VALUE seconds)
{
    double number = NUM2DBL(seconds);
    return number > 0 && number < 1e10 ? (uint64_t)(number * 1e9) : 0;
}

// Sampler.span(kind, text, started, finished), with seconds of the monotonic clock. A notification that is
// published by hand may bring any other kind of time, and is left out.
static VALUE span(VALUE self, VALUE kind, VALUE text, VALUE started, VALUE finished)
{
    (void)self;
    bool timed = RB_FLOAT_TYPE_P(started) && RB_FLOAT_TYPE_P(finished);
    if (sight_shared.running && timed && NUM2UINT(kind) <= SIGHT_SPAN_KIND_VIEW)
        sight_span_record(NUM2UINT(kind), text, nanoseconds(started), nanoseconds(finished));
    return Qnil;
}

// False in other Ractors, which may not call the rest.
static VALUE is_running(VALUE self)
{
    (void)self;
    return sight_shared.running && rb_ractor_local_storage_ptr(main_ractor_key) ? Qtrue : Qfalse;
}

void sight_span_methods_define(VALUE sampler)
{
    static const struct rb_ractor_local_storage_type plain_mark = { 0 };
    main_ractor_key = rb_ractor_local_storage_ptr_newkey(&plain_mark);
    rb_ractor_local_storage_ptr_set(main_ractor_key, &main_ractor_key);
    rb_define_singleton_method(sampler, "span", span, 4);
    rb_ext_ractor_safe(true);
    rb_define_singleton_method(sampler, "running?", is_running, 0);
    rb_ext_ractor_safe(false);
}
