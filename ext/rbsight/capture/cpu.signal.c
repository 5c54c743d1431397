#include "capture/cpu.h"

#include "base/clock.h"
#include "features/feature.h"

static bool holds_gvl(struct sight_ruby_thread *thread, bool at_safepoint)
{
    if (!SIGHT_HAS_GVL_HOOKS)
        return at_safepoint || sight_is_scheduled(thread);
    // One signal can land between the hook and the release itself; a second cannot.
    if (thread->phase == SIGHT_PHASE_RELEASED &&
        (at_safepoint || (thread->wait_cpu_ns && sight_is_scheduled(thread))))
        sight_undo_release(thread);
    return thread->phase == SIGHT_PHASE_HOLDING;
}

static enum sight_since_last look_back(struct sight_ruby_thread *thread, uint64_t held_ns, uint64_t spent_ns)
{
    uint64_t gap_ns = SIGHT_EXCESS(held_ns, thread->held_at_sample_ns + spent_ns);
    uint32_t releases = thread->releases - thread->releases_at_sample;
    thread->held_at_sample_ns = held_ns;
    if ((gap_ns < 100 * SIGHT_US && !releases && thread->blocks_at_sample) || !SIGHT_HAS_GVL_HOOKS)
        return SIGHT_SINCE_UNKNOWN;
    uint64_t before = thread->blocks_at_sample;
    uint64_t blocks = thread->blocks_at_sample = sight_own_blocks();
    thread->releases_at_sample = thread->releases;
    if (blocks == SIGHT_BLOCKS_UNKNOWN)
        return SIGHT_SINCE_UNKNOWN;
    if (blocks == before && !releases)
        return SIGHT_SINCE_RUNNABLE;
    // One release can block twice: in its call, and then for the GVL.
    return (before ? blocks > before + 2 * (uint64_t)releases : gap_ns > SIGHT_WATCHDOG_NS)
               ? SIGHT_SINCE_SLEPT
               : SIGHT_SINCE_UNKNOWN;
}

// A safepoint can be late, as at the end of a long C call. The sample still stands only for the time until it
// was last asked for, and the rest is the next one's: or such a call would gain half an interval each time.
static uint64_t lateness_ns(const struct sight_ruby_thread *thread, uint64_t now_ns)
{
    uint64_t asked_ns = sight_shared.asked_ns;
    bool held_since =
        !sight_shared.uses_signals && asked_ns > thread->released_ns && asked_ns > thread->ready_ns;
    return held_since ? SIGHT_MIN(SIGHT_EXCESS(now_ns, asked_ns), sight_shared.ask_interval_ns * 3 / 2) : 0;
}

static void sample(struct sight_carrier *carrier, struct sight_ruby_thread *thread, void *context,
                   struct sight_capture_request *request)
{
    bool holding = holds_gvl(thread, !context);
    uint64_t spent_ns = sight_carrier_charge(carrier, thread, sight_clock_ns(CLOCK_THREAD_CPUTIME_ID));
    if (!holding)
        thread->wait_cpu_ns += spent_ns;
    uint64_t previous_ns = atomic_exchange(&sight_shared.sampled_ns, request->time_ns);
    if (request->time_ns > previous_ns + sight_shared.longest_silence_ns)
        sight_shared.longest_silence_ns = request->time_ns - previous_ns;

    const struct sight_feature *native = context ? sight_shared.features_on[SIGHT_ROW_NATIVE] : NULL;
    size_t native_size = native ? native->sample_size(thread, context) : 0;
    request->in_gc |= context && holding && rb_during_gc();
    request->interrupted = context != NULL;
    request->context = context;
    request->body_size = sizeof(struct sight_cpu_body) + native_size;
    struct sight_capture *capture = sight_capture_begin(thread, request);
    if (!capture)
        return;
    struct sight_cpu_body *body = sight_capture_body(capture);
    *body = (struct sight_cpu_body){
        .cpu_ns = thread->cpu_ns,
        .gc_ns = thread->gc_ns,
        .has_unseen_gc = !sight_shared.uses_signals,
        .held_ns = sight_held_ns(thread, request->time_ns),
        .activity = request->in_gc ? SIGHT_ACTIVITY_GC
                    : holding      ? SIGHT_ACTIVITY_HOLDING
                                   : SIGHT_ACTIVITY_NATIVE,
    };
    body->pc = context ? sight_interrupted_pc(context) : 0;
    if (holding) {
        body->since_last = (uint8_t)look_back(thread, body->held_ns, spent_ns);
        uint64_t late_ns = lateness_ns(thread, request->time_ns);
        body->cpu_ns -= SIGHT_MIN(late_ns, spent_ns);
        body->held_ns = SIGHT_EXCESS(body->held_ns, late_ns);
        sight_watchdog_feed(request->time_ns);
    }
    body->paging = sight_own_paging();
    body->paging.faults = SIGHT_EXCESS(body->paging.faults, carrier->sampled_faults);
    carrier->sampled_faults += body->paging.faults;
    body->in_page_fault = context && body->paging.faults && sight_is_after_page_fault(context);
    if (native_size)
        native->sample_copy(context, body + 1, native_size);
    sight_capture_commit(capture);
}

void sight_cpu_sample(struct sight_carrier *carrier, void *context, struct sight_capture_request request)
{
    SIGHT_EACH_FEATURE (feature) {
        if (!context && feature->before_sample)
            feature->before_sample();
    }
    // Between them, this flag and the check after it keep an M:N thread from moving on while it is read.
    if (atomic_exchange(&carrier->sampling, true))
        return;
    struct sight_ruby_thread *thread = carrier->thread;
    if (sight_shared.running && !carrier->muted && thread && thread->carrier == carrier && thread->object &&
        thread->phase != SIGHT_PHASE_ENDED) {
        request.kind = SIGHT_CAPTURE_CPU;
        request.time_ns = sight_now_ns();
        sample(carrier, thread, context, &request);
        // Any longer, and the thread was off its CPU.
        uint64_t spent_ns = sight_now_ns() - request.time_ns;
        sight_shared.overhead_ns += SIGHT_MIN(spent_ns, 250 * SIGHT_US);
    } else if (context && thread && thread->carrier != carrier) {
        // Its thread has moved on, so this is the scheduler's time and not the next thread's.
        carrier->charged_cpu_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    }
    atomic_store_explicit(&carrier->sampling, false, memory_order_release);
}
