// Times are nanoseconds of the sampler's own clock: a program may stub Process.clock_gettime, or count its
// calls. Any Ractor may call these; only the main one records.
#include "binding/span_methods.h"

#include <ruby/ractor.h>

#include "base/clock.h"
#include "binding/labels.h"
#include "features/spans.h"

static rb_ractor_local_key_t main_ractor_key;
static ID starts_key; // of a fiber-local variable

static bool is_recording(void)
{
    return sight_shared.running && rb_ractor_local_storage_ptr(main_ractor_key);
}

static VALUE is_running(VALUE self)
{
    (void)self;
    return is_recording() ? Qtrue : Qfalse;
}

static VALUE now(VALUE self)
{
    (void)self;
    return ULL2NUM(sight_now_ns());
}

// Nanoseconds since 1970.
static VALUE time_of_day(VALUE self)
{
    (void)self;
    return ULL2NUM(sight_clock_ns(CLOCK_REALTIME));
}

// Sampler.span(kind, text, dialect, started, finished)
static VALUE span(VALUE self, VALUE kind, VALUE text, VALUE dialect, VALUE started, VALUE finished)
{
    (void)self;
    if (!is_recording() || NUM2UINT(kind) >= SIGHT_SPAN_KINDS || NUM2UINT(dialect) >= SIGHT_SQL_DIALECTS)
        return Qnil;
    sight_span_record(&(struct sight_span){ .kind = NUM2UINT(kind),
                                            .text = text,
                                            .dialect = NUM2UINT(dialect),
                                            .from_ns = NUM2ULL(started),
                                            .until_ns = NUM2ULL(finished),
                                            .request_ns = sight_labels_request_ns() });
    return Qnil;
}

// Sampler.spent_since(started), for an integration to tell of its own work.
static VALUE spent_since(VALUE self, VALUE started)
{
    (void)self;
    // Any longer, and the thread was off its CPU, or in a GC.
    uint64_t spent_ns = sight_now_ns() - NUM2ULL(started);
    sight_shared.overhead_ns += SIGHT_MIN(spent_ns, 50 * SIGHT_US);
    return Qnil;
}

// The fiber's stack of start times, or nil. Its first element is its thread, because libraries copy such
// variables to the threads that they start.
static VALUE starts_of(VALUE thread)
{
    VALUE starts = rb_thread_local_aref(thread, starts_key);
    return RB_TYPE_P(starts, T_ARRAY) && rb_ary_entry(starts, 0) == thread ? starts : Qnil;
}

// Sampler.push_start and .pop_start, for hooks that tell of a start and a finish in separate calls. A start
// from before the first session is not kept, and pops as nil.
static VALUE push_start(VALUE self)
{
    VALUE thread = rb_thread_current();
    VALUE starts = starts_of(thread);
    if (NIL_P(starts) && is_recording() && !RB_OBJ_FROZEN(thread))
        starts = rb_thread_local_aset(thread, starts_key, rb_ary_new_from_args(1, thread));
    if (!NIL_P(starts))
        rb_ary_push(starts, now(self));
    return Qnil;
}

static VALUE pop_start(VALUE self)
{
    (void)self;
    VALUE starts = starts_of(rb_thread_current());
    return NIL_P(starts) || RARRAY_LEN(starts) == 1 ? Qnil : rb_ary_pop(starts);
}

void sight_span_methods_define(VALUE sampler)
{
    static const struct rb_ractor_local_storage_type plain_mark = { 0 };
    main_ractor_key = rb_ractor_local_storage_ptr_newkey(&plain_mark);
    rb_ractor_local_storage_ptr_set(main_ractor_key, &main_ractor_key);
    starts_key = rb_intern("__rbsight_starts__");
    rb_define_singleton_method(sampler, "running?", is_running, 0);
    rb_define_singleton_method(sampler, "now", now, 0);
    rb_define_singleton_method(sampler, "time_of_day", time_of_day, 0);
    rb_define_singleton_method(sampler, "span", span, 5);
    rb_define_singleton_method(sampler, "spent_since", spent_since, 1);
    rb_define_singleton_method(sampler, "push_start", push_start, 0);
    rb_define_singleton_method(sampler, "pop_start", pop_start, 0);
}
