// --fibers: the time that fibers spend suspended. As with threads, the stack is taken when a fiber resumes,
// since it is the one that it was suspended with.
#include "features/feature.h"

#include <ruby/fiber/scheduler.h>

#include "base/clock.h"
#include "capture/threads.h"
#include "collector/sessions.h"

// Nothing tells of a fiber's death, so a bucket makes room by dropping its longest sleeper.
enum {
    BUCKETS = 16384,
    WAYS = 8,
};

struct fiber {
    uintptr_t ec;
    uint64_t suspended_ns;
};

struct suspension {
    uint64_t duration_ns;
    uint32_t count, fiber;
};

// The hook runs in one Ractor, with its GVL.
static struct fiber fibers[BUCKETS][WAYS];
static uint64_t started_ns; // 0 while it is off
static struct suspension short_ones;
static uint64_t short_mark_ns, random_state;

static struct fiber *slot_of(uintptr_t ec)
{
    struct fiber *bucket = fibers[(ec * UINT64_C(0x9e3779b97f4a7c15) >> 32) % BUCKETS];
    struct fiber *oldest = bucket;
    for (struct fiber *fiber = bucket; fiber < bucket + WAYS; fiber++) {
        if (fiber->ec == ec)
            return fiber;
        oldest = fiber->suspended_ns < oldest->suspended_ns ? fiber : oldest;
    }
    return oldest;
}

// When the fiber was suspended. One that is not listed has slept since we began, or has been dropped for
// sleeping longer than all that are.
static uint64_t take_suspension(uintptr_t ec)
{
    struct fiber *fiber = slot_of(ec);
    uint64_t since_ns = SIGHT_MAX(fiber->suspended_ns, started_ns);
    if (fiber->ec == ec)
        *fiber = (struct fiber){ 0 };
    return since_ns;
}

static bool has_only_begun(uintptr_t ec)
{
    struct sight_control_frames frames = sight_control_frames_of(ec);
    return frames.end - frames.top <= (uintptr_t)sight_shared.layout.frame.size;
}

// A scheduler's own loop runs in a blocking fiber, which is suspended just while the others work.
static bool is_schedulers_loop(void)
{
    return !NIL_P(rb_fiber_scheduler_get()) && NIL_P(rb_fiber_scheduler_current());
}

static void record(struct sight_ruby_thread *thread, struct suspension suspension, uint64_t now_ns)
{
    // Short ones add up, and go to the stack of the one that passes the mark.
    if (suspension.duration_ns < sight_shared.wait_interval_ns) {
        short_ones.duration_ns += suspension.duration_ns;
        short_ones.count++;
        if (short_ones.duration_ns < short_mark_ns)
            return;
        suspension.duration_ns = short_ones.duration_ns;
        suspension.count = short_ones.count;
        short_ones = (struct suspension){ 0 };
        short_mark_ns = sight_jitter(&random_state, sight_shared.wait_interval_ns);
    }
    struct sight_capture_request request = {
        .kind = SIGHT_CAPTURE_FIBER, .time_ns = now_ns, .body_size = sizeof suspension, .fiber_alone = true
    };
    sight_capture_push(thread, &request, &suspension);
}

static void on_switch(rb_event_flag_t event, VALUE data, VALUE self, ID method, VALUE klass)
{
    (void)event, (void)data, (void)self, (void)method, (void)klass;
    struct sight_ruby_thread *thread = sight_thread_current();
    if (!thread || !thread->address)
        return;
    uint64_t now_ns = sight_now_ns();
    uintptr_t ec = sight_ec_of(thread);
    uintptr_t left = thread->fiber_ec;
    thread->fiber_ec = ec;
    if (left == ec)
        return;
    uint64_t since_ns = take_suspension(ec);
    if (left)
        *slot_of(left) = (struct fiber){ left, now_ns };
    else // A new thread leaves its root fiber, which no switch has told of.
        thread->fibers_since_ns = now_ns;
    since_ns = SIGHT_MAX(since_ns, thread->fibers_since_ns);
    if (!has_only_begun(ec) && !is_schedulers_loop())
        record(thread, (struct suspension){ now_ns - since_ns, 1, (uint32_t)(ec >> 4) | 1 }, now_ns);
}

// Such a fiber is not waiting: it is the caller of the one that runs.
static bool has_called_a_fiber(const struct sight_catalog *catalog, sight_id stack)
{
    static const char *const callers[] = { "Fiber#resume", "Fiber#raise", "Enumerator#next",
                                           "Enumerator#peek" };
    sight_id function = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame).function;
    for (size_t i = 0; i < SIGHT_COUNT(callers); i++) {
        if (strcmp(sight_string(catalog, sight_function_at(catalog, function).name), callers[i]) == 0)
            return true;
    }
    return false;
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    (void)state;
    struct sight_named_stack named = sight_place_ids(collector->names, &place);
    const struct suspension *suspension = sight_capture_body(capture);
    struct sight_event event = {
        .kind = SIGHT_EVENT_FIBER_WAIT,
        .time_ns = capture->time_ns - suspension->duration_ns,
        .duration_ns = suspension->duration_ns,
        .count = suspension->count,
        .fiber = suspension->fiber,
        .stack = named.stack,
        .labels = named.labels,
    };
    if (!has_called_a_fiber(&collector->names->catalog, named.stack))
        sight_sessions_write(collector, capture->thread, &event, SIGHT_FEATURE_FIBERS, 0);
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)state, (void)options, (void)err;
    if (!sight_shared.knows_layout) {
        sight_collector_lock(collector);
        sight_sessions_note(collector, "Fibers cannot be followed on a Ruby whose layout is unknown.",
                            SIGHT_FEATURE_FIBERS);
        sight_collector_unlock(collector);
    } else if (!started_ns) {
        started_ns = sight_now_ns();
        short_ones = (struct suspension){ 0 };
        SIGHT_EACH_THREAD (thread)
            thread->fiber_ec = sight_ec_of(thread);
        rb_add_event_hook(on_switch, RUBY_EVENT_FIBER_SWITCH, Qnil);
    }
    return true;
}

static void unhook(void)
{
    started_ns = 0;
    rb_remove_event_hook(on_switch);
}

const struct sight_feature sight_feature_fibers = {
    .row = SIGHT_ROW_FIBERS,
    .unhook = unhook,
    .bits = SIGHT_FEATURE_FIBERS,
    .configure = configure,
    .captures = SIGHT_CAPTURE_FIBER,
    .collect = collect,
};
