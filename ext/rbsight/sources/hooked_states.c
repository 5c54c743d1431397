// The threads' states, from Ruby's GVL hooks. These may run under the scheduler's lock, without the GVL, and
// on a thread other than the one that they are about. They take no lock, run no Ruby code, and accept events
// in any order. Only a thread's first event may ask the system for memory.
#include "sources/sources.h"

#include <errno.h>
#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/accounting.h"
#include "collector/stalls.h"

#if SIGHT_HAS_GVL_HOOKS

#if !SIGHT_HAS_THREAD_SCHEDULER
// On Ruby 3.2, only this event says which Thread a native thread is about to run.
static void on_thread_event(rb_event_flag_t event, VALUE data, VALUE object, ID method, VALUE klass)
{
    (void)event, (void)data, (void)method, (void)klass;
    struct sight_ruby_thread *thread = sight_thread_current();
    if (thread)
        sight_thread_identify(thread, object);
}
#endif

// In credits. Asking the kernel whether a wait has blocked costs about a quarter of recording one.
enum {
    PRICE_OF_WATCHING = 1,
    PRICE_OF_RECORDING = 4,
};

// A database client releases the GVL many times for one query, mostly for an instant, so a reading serves
// until the thread waits for the GVL. C code might also block while it holds that, but seldom this soon.
static const uint64_t reading_lifetime_ns = SIGHT_MS;
// A wait this short is not worth asking the kernel about.
static const uint64_t unasked_wait_ns = 3 * SIGHT_US;

static uint64_t read_blocks(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    sight_shared.credits -= PRICE_OF_WATCHING;
    thread->blocks_known_until_ns = now_ns + reading_lifetime_ns;
    return thread->known_blocks = sight_own_blocks();
}

// 0 when there are no credits to watch the wait that is beginning.
static uint64_t blocks_before_wait(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    if (atomic_load_explicit(&sight_shared.credits, memory_order_relaxed) <= 0)
        return 0;
    return now_ns < thread->blocks_known_until_ns ? thread->known_blocks : read_blocks(thread, now_ns);
}

static enum sight_verdict judge_wait(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_carrier *carrier = thread->carrier;
    uint64_t before = thread->blocks_at_release;
    if (carrier && (carrier->owner != pthread_self() || carrier->thread != thread)) {
        thread->blocks_known_until_ns = 0;
        return SIGHT_VERDICT_BLOCKED;
    }
    if (!before || before == SIGHT_BLOCKS_UNKNOWN) {
        thread->blocks_known_until_ns = 0;
        return SIGHT_VERDICT_OPEN;
    }
    return now_ns < thread->released_ns + unasked_wait_ns || read_blocks(thread, now_ns) == before
               ? SIGHT_VERDICT_RAN
               : SIGHT_VERDICT_BLOCKED;
}

static uint64_t charge_own_cpu(struct sight_ruby_thread *thread)
{
    struct sight_carrier *carrier = sight_carrier_current();
    if (!carrier || carrier != thread->carrier || carrier->thread != thread)
        return 0;
    return sight_carrier_charge(carrier, thread, sight_clock_ns(CLOCK_THREAD_CPUTIME_ID));
}

// Context: on the main thread. Before Ruby 3.3, the public API lists the dummy frame at the root.
static bool has_left_ruby(const struct sight_ruby_thread *thread)
{
    VALUE frames[2];
    return thread->address ? sight_has_left_ruby(thread)
                           : rb_profile_frames(0, 2, frames, NULL) <= !SIGHT_HAS_THREAD_SCHEDULER;
}

static void released(struct sight_ruby_thread *thread, uint64_t now_ns, bool watched)
{
    if (thread->phase != SIGHT_PHASE_HOLDING)
        return;
    atomic_store_explicit(&thread->held, (int64_t)sight_held_ns(thread, now_ns), memory_order_release);
    uintptr_t mutex =
        thread->address ? sight_load_word(thread->address, sight_shared.layout.thread.locking_mutex) : 0;
    uint64_t blocks = watched ? blocks_before_wait(thread, now_ns) : 0;
    if (!sight_shared.uses_signals)
        charge_own_cpu(thread);
    if (thread->object == sight_shared.main_thread)
        sight_shared.exiting = (watched || thread->address) && has_left_ruby(thread);
    thread->releases++;
    thread->verdict = SIGHT_VERDICT_OPEN;
    atomic_store_explicit(&thread->mutex, mutex, memory_order_relaxed);
    atomic_store_explicit(&thread->blocks_at_release, blocks, memory_order_relaxed);
    atomic_store_explicit(&thread->wait_cpu_ns, 0, memory_order_relaxed);
    atomic_store_explicit(&thread->released_ns, now_ns, memory_order_relaxed);
    atomic_store_explicit(&thread->open_ns, now_ns, memory_order_release);
    atomic_store_explicit(&thread->phase, SIGHT_PHASE_RELEASED, memory_order_release);
}

static void became_ready(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    // Ruby 3.2 does not say that a thread is suspended when it is preempted.
    released(thread, now_ns, false);
    if (thread->phase != SIGHT_PHASE_RELEASED)
        return;
    thread->verdict = judge_wait(thread, now_ns);
    atomic_store_explicit(&thread->ready_ns, now_ns, memory_order_relaxed);
    atomic_store_explicit(&thread->phase, SIGHT_PHASE_READY, memory_order_release);
}

// Adds to the thread's tallies, and is true when one of them has passed its mark.
static bool tally(struct sight_ruby_thread *thread, const uint64_t *amounts, uint64_t *passed)
{
    bool any = false;
    // Or the next sample, which is in other code, would take it.
    if (amounts[SIGHT_TALLY_NATIVE_CPU_NS])
        thread->cpu_ns -= amounts[SIGHT_TALLY_NATIVE_CPU_NS];
    for (size_t i = 0; i < SIGHT_TALLIES; i++) {
        if (!amounts[i])
            continue;
        uint64_t total = atomic_load_explicit(&thread->tallies[i], memory_order_relaxed) + amounts[i];
        atomic_store_explicit(&thread->tallies[i], total, memory_order_relaxed);
        if (total < thread->marks[i])
            continue;
        uint64_t stride = i < SIGHT_TALLY_BLOCKS ? sight_shared.wait_interval_ns : sight_shared.wait_stride;
        thread->marks[i] = total + sight_jitter(&thread->random, stride);
        passed[i] = total;
        any = true;
    }
    return any;
}

static bool counts_by_itself(const struct sight_ruby_thread *thread, const struct sight_wait *wait,
                             const uint64_t *amounts)
{
    if (wait->from_ns != wait->released_ns || wait->until_ns - wait->from_ns >= sight_shared.wait_interval_ns)
        return true;
    bool waited = amounts[SIGHT_TALLY_BLOCKS] || amounts[SIGHT_TALLY_GVL_WAITS];
    // At a low rate, a few calls to another service would otherwise be a guess from fewer samples still.
    if (waited && sight_shared.thrifty_interval_ns)
        return wait->until_ns - wait->from_ns >= 10 * SIGHT_MS && sight_shared.thrifty_waits > 0 &&
               sight_shared.thrifty_waits-- > 0;
    if (!waited || !thread->blocks_at_release)
        return false;
    sight_shared.credits -= PRICE_OF_RECORDING;
    return true;
}

// The stack is taken now and not at the release: it is the same, and only now is the wait's length known.
static void record_wait(struct sight_ruby_thread *thread, struct sight_wait_body *body)
{
    uint64_t amounts[SIGHT_TALLIES];
    sight_wait_amounts(&body->wait, amounts);
    body->whole = counts_by_itself(thread, &body->wait, amounts);
    bool due = body->whole || tally(thread, amounts, body->tallies);
    if (!due && !(sight_shared.features & SIGHT_FEATURE_TIMELINE))
        return;
    struct sight_capture_request request = {
        .kind = SIGHT_CAPTURE_WAIT,
        .time_ns = body->wait.until_ns,
        .body_size = sizeof *body,
        // Only a block's stack tells a sleep from I/O; other spells need none.
        .stackless = !due && !amounts[SIGHT_TALLY_BLOCKED_NS],
    };
    if (!sight_shared.stacks->push_wait(thread, &request, body) && body->whole)
        tally(thread, amounts, body->tallies);
}

static void resumed(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    if (!sight_shared.uses_signals && thread->releases)
        thread->wait_cpu_ns += charge_own_cpu(thread);
    struct sight_carrier *carrier = sight_carrier_own();
    if (carrier)
        sight_carrier_bind(carrier, thread);
    int phase = thread->phase;
    if (phase == SIGHT_PHASE_HOLDING || phase == SIGHT_PHASE_ENDED)
        return;
    struct sight_ruby_thread *_Atomic *holder = sight_holder_of(thread->ractor);
    uint64_t from_ns = atomic_exchange(&thread->open_ns, 0);
    now_ns = SIGHT_MAX(now_ns, from_ns);
    // Killed threads queue for the GVL only to end.
    bool queued = phase == SIGHT_PHASE_READY && !sight_shared.exiting;
    if (thread->object == sight_shared.main_thread)
        sight_shared.exiting = false;
    if (!sight_shared.watchdog_due_ns)
        sight_watchdog_feed(now_ns);
    struct sight_wait_body body = {
        .wait = { .released_ns = thread->released_ns,
                  .from_ns = from_ns,
                  .ready_ns = queued ? thread->ready_ns : now_ns,
                  .until_ns = now_ns,
                  .cpu_ns = thread->wait_cpu_ns,
                  .mutex = thread->mutex,
                  .verdict = (uint8_t)thread->verdict },
        .holder = atomic_load_explicit(holder, memory_order_relaxed),
        .tid = carrier ? (uint32_t)carrier->tid : 0,
    };
    if (body.holder != thread || phase != SIGHT_PHASE_READY)
        thread->blocks_known_until_ns = 0;
    atomic_store_explicit(holder, thread, memory_order_relaxed);
    atomic_store_explicit(&thread->held, thread->held - (int64_t)now_ns, memory_order_release);
    atomic_store_explicit(&thread->phase, SIGHT_PHASE_HOLDING, memory_order_release);
    record_wait(thread, &body);
    if (sight_shared.wake_at_resume && atomic_exchange(&sight_shared.wake_at_resume, false))
        sight_wake_collector();
}

static void suspended(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    // It must have been running to get here, whatever the hooks have left out.
    if (thread->phase == SIGHT_PHASE_READY)
        resumed(thread, now_ns);
    else if (thread->phase == SIGHT_PHASE_RELEASED && sight_is_scheduled(thread))
        sight_undo_release(thread);
    released(thread, now_ns, true);
}

static void exited(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    sight_thread_leave_carrier(thread);
    sight_thread_end(thread, now_ns);
}

#if SIGHT_HAS_THREAD_SCHEDULER
static struct sight_ruby_thread *subject_of(rb_event_flag_t event,
                                            const rb_internal_thread_event_data_t *data, uint64_t now_ns)
{
    struct sight_ruby_thread *thread = sight_thread_find(data->thread);
    bool arrives = event & (RUBY_INTERNAL_THREAD_EVENT_STARTED | RUBY_INTERNAL_THREAD_EVENT_RESUMED);
    return thread || !arrives ? thread : sight_thread_add(data->thread, now_ns);
}
#else
// Ruby 3.2 runs each hook on the thread that it is about, and reuses native threads.
static struct sight_ruby_thread *subject_of(rb_event_flag_t event,
                                            const rb_internal_thread_event_data_t *data, uint64_t now_ns)
{
    (void)data;
    struct sight_carrier *carrier = sight_carrier_own();
    struct sight_ruby_thread *thread = sight_thread_current();
    if (!thread && carrier && event != RUBY_INTERNAL_THREAD_EVENT_EXITED &&
        event != RUBY_INTERNAL_THREAD_EVENT_SUSPENDED) {
        thread = sight_thread_add(0, now_ns);
        if (thread)
            sight_carrier_bind(carrier, thread);
    }
    // No other event can trust the current thread: at its start, that is still the native thread's last one.
    if (thread && !thread->object && event == RUBY_INTERNAL_THREAD_EVENT_SUSPENDED)
        sight_thread_identify(thread, rb_thread_current());
    return thread;
}
#endif

// A second reading of the clock would add much to a hook, so the first picks one in sixteen to time.
static void count_own_cost(uint64_t began_ns)
{
    enum {
        PICKING_BITS = 4
    };
    if (began_ns * UINT64_C(0x9e3779b97f4a7c15) >> (64 - PICKING_BITS))
        return;
    // Any longer, and the thread was off its CPU.
    uint64_t spent_ns = sight_now_ns() - began_ns;
    sight_shared.overhead_ns += (spent_ns < 50 * SIGHT_US ? spent_ns : 0) << PICKING_BITS;
}

static void on_event(rb_event_flag_t event, const rb_internal_thread_event_data_t *data, void *unused)
{
    (void)unused;
    if (!sight_shared.running)
        return;
    // From Ruby 3.3 on, each use of errno is two calls.
    int *error_number = &errno;
    int saved_errno = *error_number;
    uint64_t now_ns = sight_now_ns();
    struct sight_ruby_thread *thread = subject_of(event, data, now_ns);
    if (thread && event == RUBY_INTERNAL_THREAD_EVENT_SUSPENDED)
        suspended(thread, now_ns);
    else if (thread && event == RUBY_INTERNAL_THREAD_EVENT_RESUMED)
        resumed(thread, now_ns);
    else if (thread && event == RUBY_INTERNAL_THREAD_EVENT_EXITED)
        exited(thread, now_ns);
    else if (thread)
        became_ready(thread, now_ns);
    count_own_cost(now_ns);
    *error_number = saved_errno;
}

static rb_internal_thread_event_hook_t *hook;
static pid_t hooking_pid;

static void start(void)
{
    if (!hook) {
        hook = rb_internal_thread_add_event_hook(on_event, RUBY_INTERNAL_THREAD_EVENT_MASK, NULL);
        hooking_pid = getpid();
    }
#if !SIGHT_HAS_THREAD_SCHEDULER
    // For good: on this Ruby, each change of such a hook throws away all JIT code.
    static bool added;
    if (!added)
        rb_add_event_hook(on_thread_event, RUBY_EVENT_THREAD_BEGIN, Qnil);
    added = true;
#endif
}

static void stop(void)
{
    // In a forked child, the lock on the list of hooks may be held for ever by a thread that was inside ours.
    if (hook && hooking_pid == getpid()) {
        rb_internal_thread_remove_event_hook(hook);
        hook = NULL;
    }
}

static void join(struct sight_ruby_thread *thread, enum sight_phase phase, uint64_t now_ns)
{
    if (phase == SIGHT_PHASE_HOLDING) {
        thread->open_ns = 0;
        thread->held = -(int64_t)now_ns;
        *sight_holder_of(thread->ractor) = thread;
    }
    thread->ready_ns = phase == SIGHT_PHASE_READY ? now_ns : 0;
    thread->phase = phase;
}

static void settle(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns,
                   bool boundary)
{
    // On a Ruby of unknown layout, a wait's stack is known only when it ends, or from a survey.
    if (collector->names->vm || boundary)
        sight_account_open_wait(collector, thread, now_ns);
}

const struct sight_state_source *sight_state_source_for(bool knows_layout)
{
    static const struct sight_state_source hooked = {
        .start = start, .stop = stop, .join = join, .poll = sight_stalls_poll, .settle = settle
    };
    (void)knows_layout;
    return &hooked;
}

#endif
