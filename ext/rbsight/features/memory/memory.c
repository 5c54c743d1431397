// --alloc and --heap.

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/job.h"
#include "collector/drain.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/memory/alloc.h"
#include "features/memory/cost.h"
#include "features/memory/events.h"
#include "features/memory/heap.h"
#include "features/memory/thrift.h"
#include "features/memory/windows.h"

enum {
    EITHER = SIGHT_FEATURE_ALLOC | SIGHT_FEATURE_HEAP,
    FULL_EFFORT_HZ = 1000,
};

// For the hooks and jobs. They change with the GVL and the collector's lock.
static struct sight_memory_events *events;
static bool sampling, following;
static struct sight_thrift thrift;
static _Atomic uint64_t next_measuring_ns; // of the objects that are followed

static void note(const char *text, unsigned needed)
{
    sight_collector_lock(events->collector);
    sight_sessions_note(events->collector, text, needed);
    sight_collector_unlock(events->collector);
}

// Continuous mode has minutes where another session may have a moment. Its effort follows its sampling rate,
// so that the budget lowers both. --heap without --alloc has a thrift of its own, half of which narrows the
// windows and half thins the samples in them.
static void set_effort(void)
{
    double effort = 0;
    double density = 0;
    SIGHT_EACH_SESSION(session, events->collector)
    {
        unsigned features = session->asked.options.features & EITHER;
        if (!features)
            continue;
        bool has_budget = session->sink->has_budget;
        double share = !has_budget && features == SIGHT_FEATURE_HEAP ? sqrt(thrift.share) : 1;
        effort =
            SIGHT_MAX(effort, has_budget ? SIGHT_MIN((double)session->rate_hz / FULL_EFFORT_HZ, 1.0) : share);
        density = SIGHT_MAX(density, share);
    }
    if (effort > 0) {
        sight_windows_set_effort(effort, density);
        events->density = density;
    }
}

// A fork goes on with its parent's, since it runs the same code.
static void start_thrift(void)
{
    static pid_t last_pid;
    sight_thrift_start(&thrift, sight_sessions_usage(events->collector), !last_pid || last_pid == getpid());
    last_pid = getpid();
}

static void measure_all(void)
{
    sight_heap_measure_all(true);
    next_measuring_ns = sight_now_ns() + (uint64_t)((1 / events->density - 1) * SIGHT_SECOND);
}

static void review(void *unused)
{
    (void)unused;
    if (!sampling || !sight_shared.running)
        return;
    sight_windows_review();
    sight_cost_of_running(sight_now_ns() < next_measuring_ns ? sight_heap_measure_new : measure_all);
}

static struct sight_job review_job = { .run = review };

static void unhook(void)
{
    sampling = following = false;
    sight_alloc_stop();
    sight_heap_stop();
}

static void stop(void)
{
    sight_collector_lock(events->collector);
    sampling = false;
    sight_collector_unlock(events->collector);
    unhook();
}

// An exact count outruns the collector, so the program then does that work itself and nothing is lost.
static void make_room(void)
{
    sight_collector_lock(events->collector);
    sight_drain(events->collector, sight_now_ns());
    sight_memory_gather(events);
    if (!sight_heap_has_room()) {
        sight_heap_measure_at_once();
        sight_memory_gather(events);
    }
    sight_collector_unlock(events->collector);
}

// What has been sampled so far is kept.
static void give_up(const char *reason)
{
    if (!sampling || !sight_shared.running)
        return;
    sight_collector_lock(events->collector);
    sight_collector_settle(events->collector, sight_now_ns(), true);
    sight_sessions_note(events->collector, reason, EITHER);
    sight_collector_unlock(events->collector);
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

static void prepare(struct sight_names *names)
{
    (void)names;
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

    sight_collector_lock(events->collector);
    sampling = true;
    following = follow;
    start_thrift();
    set_effort();
    sight_collector_unlock(events->collector);
    return sight_alloc_start(options->alloc_every, make_room) ? Qtrue : Qfalse;
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)err;
    events = state;
    if (!events->collector)
        sight_memory_events_init(events, collector);
    if (!call_quietly(start, (VALUE)options)) {
        note("Memory is not profiled: Ruby had no room for the profiler's hooks.", EITHER);
        stop();
    }
    return true;
}

static void free_state(void *state)
{
    sight_memory_events_deinit(state);
}

static uint64_t wake(struct sight_collector *collector, void *state, uint64_t now_ns)
{
    (void)collector, (void)state;
    if (!sampling)
        return 0;
    uint64_t sleep_ns = sight_windows_poll(now_ns);
    sight_memory_gather(events);
    // Only a census right after a major GC is free of old garbage.
    if (following && sight_heap_major_gc_ns() > events->counted_major_gc_ns + 750 * SIGHT_MS) {
        events->counted_major_gc_ns = sight_heap_major_gc_ns();
        sight_memory_write_census(events, sight_now_ns(), false);
    }
    return sleep_ns;
}

static void settle(struct sight_collector *collector, void *state, uint64_t now_ns, bool boundary)
{
    (void)state;
    if (!sampling)
        return;
    sight_thrift_review(&thrift, sight_sessions_usage(collector));
    set_effort();
    // Only a crash makes a boundary on the collector's own thread. All others come with the GVL.
    bool with_gvl = boundary && ruby_native_thread_p();
    if (with_gvl)
        sight_heap_measure_all(false);
    else
        sight_job_trigger(&review_job);
    sight_memory_gather(events);
    if (with_gvl)
        sight_memory_add_missed(events, sight_windows_take_owed());
    sight_memory_write_allocations(events);
    if (following)
        sight_memory_write_census(events, now_ns, boundary);
    if (sight_heap_lost_track())
        sight_sessions_note(collector,
                            "Some live objects are missing: Ruby switched its GC hooks off, as it does when "
                            "it frees a Ractor.",
                            SIGHT_FEATURE_HEAP);
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    (void)collector;
    if (sampling)
        sight_memory_collect(state, capture, place);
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
    .row = SIGHT_ROW_MEMORY,
    .bits = EITHER,
    .state_size = sizeof(struct sight_memory_events),
    .prepare = prepare,
    .configure = configure,
    .unhook = unhook,
    .free_state = free_state,
    .captures = SIGHT_CAPTURE_ALLOC,
    .collect = collect,
    .wake = wake,
    .settle = settle,
    .mark_capture = mark_capture,
    .mark = mark,
    .compact = compact,
};
