// --alloc and --heap.

#include "base/clock.h"
#include "capture/job.h"
#include "capture/probe.h"
#include "collector/collector.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/memory/alloc.h"
#include "features/memory/cost.h"
#include "features/memory/events.h"
#include "features/memory/heap.h"
#include "features/memory/windows.h"

enum {
    EITHER = SIGHT_FEATURE_ALLOC | SIGHT_FEATURE_HEAP,
    FULL_EFFORT_HZ = 1000,
};

// They change with the GVL and the collector's lock.
static bool sampling, following;

static uint64_t counted_major_gc_ns; // the collector's

static void note(const char *text, unsigned needed)
{
    sight_collector_lock();
    sight_sessions_note(text, needed);
    sight_collector_unlock();
}

// Continuous mode has minutes where another session may have a moment. Its effort follows its sampling rate,
// so that the budget lowers both.
static void set_effort(void)
{
    unsigned hz = 0;
    for (const struct sight_session *session = sight_sessions_first(); session; session = session->next) {
        if (session->options.features & EITHER)
            hz = SIGHT_MAX(hz,
                           session->role == SIGHT_ROLE_PERIODS ? session->options.rate_hz : FULL_EFFORT_HZ);
    }
    if (hz)
        sight_windows_set_effort(SIGHT_MIN((double)hz / FULL_EFFORT_HZ, 1.0));
}

static void measure_all(void)
{
    sight_heap_measure_all(true);
}

static void review(void *unused)
{
    (void)unused;
    if (!sampling || !sight_shared.running)
        return;
    sight_windows_review();
    sight_cost_of_running(measure_all);
}

static struct sight_job review_job = { .run = review };

static void stop(void)
{
    sight_alloc_stop();
    sight_collector_lock();
    sampling = following = false;
    sight_memory_events_reset(NULL);
    sight_collector_unlock();
    sight_heap_stop();
}

// What has been sampled so far is kept.
static void give_up(const char *reason)
{
    if (!sampling)
        return;
    if (sight_shared.running) {
        sight_collector_lock();
        sight_collector_settle(sight_now_ns(), true);
        sight_sessions_note(reason, EITHER);
        sight_collector_unlock();
    }
    stop();
}

// Whether it returned true. The program never learns that it has raised.
static bool call_quietly(VALUE (*function)(VALUE), VALUE argument)
{
    int raised;
    VALUE error = rb_errinfo();
    bool succeeded = rb_protect(function, argument, &raised) == Qtrue;
    rb_set_errinfo(error);
    return succeeded;
}

static VALUE watch_ruby(VALUE unused)
{
    sight_ruby_look_for_yjit();
    sight_ruby_watch_ractors(give_up);
    return unused;
}

static void prepare(void)
{
    call_quietly(watch_ruby, Qnil);
}

// Adding a hook raises when memory has run out.
static VALUE start(VALUE data)
{
    const struct sight_options *options = (const struct sight_options *)data;
    const char *problem = sight_ruby_alloc_problem();
    if (problem) {
        note(problem, EITHER);
        stop();
        return Qtrue;
    }
    bool follow = options->features & SIGHT_FEATURE_HEAP;
    problem = follow ? sight_ruby_heap_problem() : NULL;
    if (problem)
        note(problem, SIGHT_FEATURE_HEAP);
    follow &= !problem;
    if (!sight_job_prepare(&review_job) || !sight_heap_start(follow))
        return Qfalse;

    struct sight_vm *vm = sight_probe_vm(NULL);
    sight_collector_lock();
    if (!sampling)
        sight_memory_events_reset(vm);
    sampling = true;
    following = follow;
    set_effort();
    sight_collector_unlock();
    return sight_alloc_start(options->alloc_every) ? Qtrue : Qfalse;
}

static bool configure(const struct sight_options *options, struct sight_error *err)
{
    (void)err;
    if (!options) {
        stop();
        return true;
    }
    if (!call_quietly(start, (VALUE)options)) {
        note("Memory is not profiled: Ruby had no room for the profiler's hooks.", EITHER);
        stop();
    }
    return true;
}

static uint64_t wake(uint64_t now_ns)
{
    if (!sampling)
        return 0;
    uint64_t sleep_ns = sight_windows_poll(now_ns);
    sight_memory_gather();
    // Only a census right after a major GC is free of old garbage.
    if (following && sight_heap_major_gc_ns() > counted_major_gc_ns + 750 * SIGHT_MS) {
        counted_major_gc_ns = sight_heap_major_gc_ns();
        sight_memory_write_census(sight_now_ns(), false);
    }
    return sleep_ns;
}

static void settle(uint64_t now_ns, bool boundary)
{
    if (!sampling)
        return;
    set_effort();
    // Only a crash makes a boundary on the collector's own thread. All others come with the GVL.
    if (boundary && ruby_native_thread_p())
        sight_heap_measure_all(false);
    else
        sight_job_trigger(&review_job);
    sight_memory_gather();
    sight_memory_write_allocations();
    if (following)
        sight_memory_write_census(now_ns, boundary);
    if (sight_heap_lost_track())
        sight_sessions_note("Some live objects are missing: Ruby switched its GC hooks off, as it does when "
                            "it frees a Ractor.",
                            SIGHT_FEATURE_HEAP);
}

static void collect(const struct sight_capture *capture, struct sight_named_stack named)
{
    if (sampling)
        sight_memory_collect(capture, named);
}

static void carry(void)
{
    if (sampling)
        sight_memory_carry();
}

static void mark_capture(const struct sight_capture *capture)
{
    rb_gc_mark_maybe(((const struct sight_alloc_body *)sight_capture_body(capture))->klass);
}

// ObjectSpace also calls mark functions, to list what an object refers to.
static void mark(void)
{
    if (!sampling || !sight_shared.running || !rb_during_gc())
        return;
    sight_alloc_note_gc();
    sight_cost_of_running(sight_heap_mark);
}

static void compact(void)
{
    if (sampling && sight_shared.running)
        sight_heap_compact();
}

// A forked child stops the sampler and starts it again, which drops the parent's samples.
const struct sight_feature sight_feature_memory = {
    .bits = EITHER,
    .prepare = prepare,
    .configure = configure,
    .captures = SIGHT_CAPTURE_ALLOC,
    .collect = collect,
    .wake = wake,
    .settle = settle,
    .carry = carry,
    .mark_capture = mark_capture,
    .mark = mark,
    .compact = compact,
};
