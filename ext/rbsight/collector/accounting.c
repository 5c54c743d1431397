#include "collector/accounting.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/causes.h"
#include "collector/sessions.h"
#include "collector/stalls.h"
#include "features/feature.h"
#include "os/task.h"
#include "sources/sources.h"

static struct sight_usage usage;

struct sight_usage sight_ledger_usage(void)
{
    return usage;
}

// What `total` has gained on `*written`, which catches up.
static uint64_t take(uint64_t *written, uint64_t total)
{
    uint64_t gain = SIGHT_EXCESS(total, *written);
    *written += gain;
    return gain;
}

static struct sight_event time_event(enum sight_activity activity, uint64_t until_ns, uint64_t duration_ns,
                                     struct sight_named_stack named)
{
    return (struct sight_event){
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)activity,
        .time_ns = until_ns - duration_ns,
        .duration_ns = duration_ns,
        .stack = named.stack,
        .labels = named.labels,
    };
}

// `event` is at the thread's last CPU sample, whose native frames go to the sessions that ask for them.
static void write_where_it_ran(struct sight_ruby_thread *thread, struct sight_event event)
{
    sight_id mixed = thread->log->places[SIGHT_PLACE_RAN_MIXED].stack;
    sight_sessions_write(thread, &event, 0, mixed ? SIGHT_FEATURE_NATIVE : 0);
    event.stack = mixed;
    if (mixed)
        sight_sessions_write(thread, &event, SIGHT_FEATURE_NATIVE, 0);
}

static void write_sample(const struct sight_capture *capture, struct sight_event event)
{
    struct sight_thread_log *log = capture->thread->log;
    const struct sight_cpu_body *body = sight_capture_body(capture);
    size_t native_size = capture->body_size - sizeof *body;
    bool native = native_size && event.stack && sight_shared.features & SIGHT_FEATURE_NATIVE;
    log->places[SIGHT_PLACE_RAN_MIXED].stack =
        native ? sight_feature_native.sample_stack(&log->path, body + 1, native_size) : 0;
    write_where_it_ran(capture->thread, event);
}

void sight_ledger_sample(const struct sight_capture *capture, struct sight_named_stack named)
{
    struct sight_thread_log *log = capture->thread->log;
    const struct sight_cpu_body *body = sight_capture_body(capture);
    bool holding = body->activity != SIGHT_ACTIVITY_NATIVE;
    uint64_t cpu_ns = take(&log->cpu_ns, body->cpu_ns);
    // Without the GVL, the wall time comes with the wait.
    uint64_t wall_ns = holding ? take(&log->held_ns, body->held_ns) : 0;
    if (body->slept && sight_shared.knows_layout && wall_ns > cpu_ns + SIGHT_MS &&
        sight_watch_suspect_stalls(capture->time_ns)) {
        log->unplaced_stall_ns += wall_ns - cpu_ns;
        wall_ns = cpu_ns;
    }
    log->sampled_ns = capture->time_ns;
    log->places[SIGHT_PLACE_RAN] = named;
    log->ran_as = body->activity;
    if (holding) {
        log->places[SIGHT_PLACE_HELD] = named;
        sight_blame_note_holder(capture->thread, capture->time_ns, named.stack);
    }
    usage.ticks++;
    usage.tick_span_ns += cpu_ns;

    // No safepoint lies inside a GC, so there its measured time is split off.
    uint64_t gc_ns = take(&log->gc_ns, SIGHT_MIN(body->gc_ns, log->gc_ns + SIGHT_MIN(cpu_ns, wall_ns)));
    struct sight_event gc = time_event(SIGHT_ACTIVITY_GC, capture->time_ns - wall_ns + gc_ns, gc_ns, named);
    gc.weight = gc_ns;
    if (gc_ns)
        sight_sessions_write(capture->thread, &gc, 0, 0);

    struct sight_event event = time_event(body->activity, capture->time_ns, wall_ns - gc_ns, named);
    event.weight = cpu_ns - gc_ns;
    event.samples = 1;
    write_sample(capture, event);
}

uint64_t sight_ledger_take_unsampled_cpu(struct sight_ruby_thread *thread, uint64_t most_ns)
{
    if (!SIGHT_HAS_GVL_HOOKS)
        sight_thread_charge(thread);
    return take(&thread->log->cpu_ns, SIGHT_MIN(thread->cpu_ns, thread->log->cpu_ns + most_ns));
}

void sight_ledger_stall(struct sight_ruby_thread *thread, uint64_t now_ns, uint64_t duration_ns,
                        struct sight_named_stack named)
{
    struct sight_thread_log *log = thread->log;
    // This may run ahead of the thread's total; its next samples then get that much less.
    log->held_ns += duration_ns;
    struct sight_event event =
        time_event(SIGHT_ACTIVITY_HOLDING, now_ns, duration_ns + log->unplaced_stall_ns, named);
    log->unplaced_stall_ns = 0;
    sight_blame_note_holder(thread, now_ns, named.stack);
    sight_sessions_write(thread, &event, 0, 0);
}

void sight_ledger_spell(struct sight_ruby_thread *thread, enum sight_activity activity, uint64_t until_ns,
                        struct sight_named_stack named)
{
    uint64_t duration_ns = take(&thread->log->spells_until_ns, until_ns);
    if (!duration_ns || !(sight_shared.features & SIGHT_FEATURE_TIMELINE))
        return;
    struct sight_event event = time_event(activity, until_ns, duration_ns, named);
    event.kind = SIGHT_EVENT_SPELL;
    struct sight_carrier *carrier = thread->carrier;
    event.tid = thread->log->info.tid || !carrier ? thread->log->info.tid : (uint32_t)carrier->tid;
    sight_sessions_write(thread, &event, SIGHT_FEATURE_TIMELINE, 0);
}

static void write_spells(struct sight_ruby_thread *thread, const struct sight_wait *wait,
                         const uint64_t *amounts, struct sight_named_stack named)
{
    uint64_t ready_ns = wait->until_ns - amounts[SIGHT_TALLY_READY_NS];
    bool native = amounts[SIGHT_TALLY_NATIVE_NS] > amounts[SIGHT_TALLY_BLOCKED_NS];
    sight_ledger_spell(thread, SIGHT_ACTIVITY_HOLDING, wait->released_ns, (struct sight_named_stack){ 0 });
    sight_ledger_spell(thread, native ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED, ready_ns, named);
    sight_ledger_spell(thread, SIGHT_ACTIVITY_READY, wait->until_ns, named);
}

static void write_amounts(struct sight_ruby_thread *thread, const struct sight_wait *wait,
                          const uint64_t *amounts, struct sight_named_stack named,
                          struct sight_ruby_thread *holder)
{
    if (!named.stack && wait->released_ns == thread->started_ns && wait->ready_ns == thread->started_ns)
        named.stack = sight_intern_stack(&sight_stacks_catalog, 0,
                                         sight_intern_marker(&sight_stacks_catalog, "(thread starting)"));
    struct sight_event ready =
        time_event(SIGHT_ACTIVITY_READY, wait->until_ns, amounts[SIGHT_TALLY_READY_NS], named);
    struct sight_event blocked =
        time_event(SIGHT_ACTIVITY_BLOCKED, ready.time_ns, amounts[SIGHT_TALLY_BLOCKED_NS], named);
    struct sight_event native =
        time_event(SIGHT_ACTIVITY_NATIVE, blocked.time_ns, amounts[SIGHT_TALLY_NATIVE_NS], named);
    blocked.count = (uint32_t)amounts[SIGHT_TALLY_BLOCKS];
    ready.count = (uint32_t)amounts[SIGHT_TALLY_GVL_WAITS];
    if (!sight_shared.uses_signals)
        native.weight = sight_ledger_take_unsampled_cpu(thread, SIGHT_MIN(wait->cpu_ns, native.duration_ns));
    if (native.duration_ns)
        sight_sessions_write(thread, &native, 0, 0);
    if (blocked.duration_ns || blocked.count)
        sight_blame_block(thread, blocked, wait->mutex);
    if (ready.duration_ns || ready.count)
        sight_blame_gvl_wait(thread, ready, SIGHT_MAX(wait->ready_ns, wait->from_ns), wait->until_ns, holder);
}

void sight_ledger_wait(const struct sight_capture *capture, struct sight_named_stack named)
{
    struct sight_ruby_thread *thread = capture->thread;
    struct sight_thread_log *log = thread->log;
    const struct sight_wait_body *body = sight_capture_body(capture);
    uint64_t amounts[SIGHT_TALLIES];
    sight_wait_amounts(&body->wait, amounts);
    write_spells(thread, &body->wait, amounts, named);
    log->info.tid = body->tid;

    for (size_t i = 0; i < SIGHT_TALLIES && !body->whole; i++) {
        amounts[i] = take(&log->tallies[i], body->tallies[i]);
        if (body->tallies[i])
            log->places[SIGHT_PLACE_TALLIED + i] = named;
    }
    write_amounts(thread, &body->wait, amounts, named, body->holder);
}

// A long call that has burnt CPU and never blocked is native from end to end, however often it was preempted.
static enum sight_verdict verdict_so_far(struct sight_ruby_thread *thread, uint64_t cpu_ns)
{
    struct sight_carrier *carrier = thread->carrier;
    struct sight_task_status status;
    if (!cpu_ns)
        return SIGHT_VERDICT_BLOCKED;
    bool ran = carrier && sight_task_status(getpid(), carrier->tid, &status) &&
               status.blocks + 1 == thread->blocks_at_release;
    return ran ? SIGHT_VERDICT_RAN : SIGHT_VERDICT_OPEN;
}

void sight_ledger_settle_wait(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    uint64_t from_ns = thread->open_ns;
    int phase = thread->phase;
    if (!from_ns || from_ns >= now_ns || phase == SIGHT_PHASE_HOLDING)
        return;
    struct sight_wait wait = {
        .released_ns = thread->released_ns,
        .from_ns = from_ns,
        .ready_ns = phase == SIGHT_PHASE_READY ? thread->ready_ns : UINT64_MAX,
        .until_ns = now_ns,
        .mutex = thread->mutex,
    };
    struct sight_named_stack named = { 0 };
    if (phase != SIGHT_PHASE_ENDED)
        sight_waiting_stack(thread, &named);
    struct sight_carrier *carrier = thread->carrier;
    if (!sight_shared.uses_signals && thread->blocks_at_release && carrier && carrier->thread == thread)
        thread->wait_cpu_ns += sight_carrier_charge(carrier, thread, sight_carrier_cpu_ns(carrier));
    // If the thread has resumed meanwhile, its own record has the rest.
    if (!atomic_compare_exchange_strong(&thread->open_ns, &from_ns, now_ns))
        return;
    wait.cpu_ns = atomic_exchange(&thread->wait_cpu_ns, 0);
    wait.verdict = (uint8_t)(phase == SIGHT_PHASE_READY   ? thread->verdict
                             : phase == SIGHT_PHASE_ENDED ? SIGHT_VERDICT_RAN
                                                          : (int)verdict_so_far(thread, wait.cpu_ns));
    uint64_t amounts[SIGHT_TALLIES];
    sight_wait_amounts(&wait, amounts);
    write_spells(thread, &wait, amounts, named);
    write_amounts(thread, &wait, amounts, named, *sight_holder_of(thread->ractor));
}

static void forget_places(struct sight_thread_log *log)
{
    memset(log->places, 0, (SIGHT_PLACE_RAN + 1) * sizeof *log->places);
    log->ran_as = 0;
}

// These have no sample of their own. The last one is as likely a place as the next would have been.
static void write_remainders(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;

    struct sight_event events[] = {
        time_event(log->ran_as ? log->ran_as : SIGHT_ACTIVITY_HOLDING, now_ns, 0,
                   log->places[SIGHT_PLACE_RAN]),
        time_event(SIGHT_ACTIVITY_HOLDING, now_ns, take(&log->held_ns, sight_held_ns(thread, now_ns)),
                   log->places[SIGHT_PLACE_HELD]),
        time_event(SIGHT_ACTIVITY_HOLDING, now_ns, log->unplaced_stall_ns, (struct sight_named_stack){ 0 }),
    };
    events[0].weight = take(&log->cpu_ns, thread->cpu_ns);
    if (events[0].weight)
        write_where_it_ran(thread, events[0]);
    for (size_t i = 1; i < SIGHT_COUNT(events); i++) {
        if (events[i].duration_ns)
            sight_sessions_write(thread, &events[i], 0, 0);
    }
    for (size_t i = 0; i < SIGHT_TALLIES; i++) {
        uint64_t amounts[SIGHT_TALLIES] = { 0 };
        amounts[i] = take(&log->tallies[i], thread->tallies[i]);
        write_amounts(thread, &(struct sight_wait){ .from_ns = now_ns, .until_ns = now_ns }, amounts,
                      log->places[SIGHT_PLACE_TALLIED + i], *sight_holder_of(thread->ractor));
    }
    // No session may get a stack from before its start.
    forget_places(log);
    log->unplaced_stall_ns = 0;
}

// With neither hooks nor a layout, nothing tells one state from another.
static void write_unknown_time(struct sight_ruby_thread *thread, uint64_t now_ns)
{
    struct sight_event event =
        time_event(SIGHT_ACTIVITY_UNKNOWN, now_ns, take(&thread->log->polled_ns, now_ns),
                   (struct sight_named_stack){ 0 });
    sight_sessions_write(thread, &event, 0, 0);
}

void sight_ledger_settle(struct sight_ruby_thread *thread, uint64_t now_ns, bool boundary)
{
    if (thread->phase == SIGHT_PHASE_ENDED)
        now_ns = thread->ended_ns;
    if (!SIGHT_HAS_GVL_HOOKS && !sight_shared.knows_layout)
        write_unknown_time(thread, now_ns);
    // On a Ruby of unknown layout, a wait's stack is known only when it ends, or from a survey.
    if (SIGHT_HAS_GVL_HOOKS && (sight_shared.knows_layout || boundary))
        sight_ledger_settle_wait(thread, now_ns);
    else if (sight_shared.knows_layout)
        sight_gvl_poll_settle(thread, now_ns, boundary);
    // A hold's end is known from the next wait's record, so only one that has outlasted the ring is cut here.
    if (thread->phase == SIGHT_PHASE_HOLDING &&
        (boundary || thread->released_ns <= thread->log->spells_until_ns))
        sight_ledger_spell(thread, SIGHT_ACTIVITY_HOLDING, now_ns, (struct sight_named_stack){ 0 });
    // A thread that no sample reaches, as in another Ractor without signals, must not lose its time to a
    // kill.
    bool overdue = sight_held_ns(thread, now_ns) > thread->log->held_ns + SIGHT_SECOND;
    if (overdue) {
        sight_thread_charge(thread);
        forget_places(thread->log);
    }
    if (boundary || overdue)
        write_remainders(thread, now_ns);
}
