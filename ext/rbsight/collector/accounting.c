#include "collector/accounting.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/causes.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "os/task.h"
#include "sources/sources.h"

static const struct sight_place nowhere;

// What `total` has gained on `*written`, which catches up.
static uint64_t take(uint64_t *written, uint64_t total)
{
    uint64_t gain = SIGHT_EXCESS(total, *written);
    *written += gain;
    return gain;
}

static struct sight_event time_event(struct sight_collector *collector, enum sight_activity activity,
                                     uint64_t until_ns, uint64_t duration_ns, struct sight_place place)
{
    struct sight_named_stack ids = sight_place_ids(collector->names, &place);
    return (struct sight_event){
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)activity,
        .time_ns = until_ns - duration_ns,
        .duration_ns = duration_ns,
        .stack = ids.stack,
        .labels = ids.labels,
    };
}

// `event` is at the thread's last CPU sample, whose native frames go to the sessions that ask for them.
static void write_where_it_ran(struct sight_collector *collector, struct sight_ruby_thread *thread,
                               struct sight_event event)
{
    sight_id mixed = sight_place_ids(collector->names, &thread->log->last.ran_with_native).stack;
    sight_sessions_write(collector, thread, &event, 0, mixed ? SIGHT_FEATURE_NATIVE : 0);
    event.stack = mixed;
    if (mixed)
        sight_sessions_write(collector, thread, &event, SIGHT_FEATURE_NATIVE, 0);
}

static void write_sample(struct sight_collector *collector, const struct sight_capture *capture,
                         struct sight_event event)
{
    struct sight_thread_log *log = capture->thread->log;
    const struct sight_cpu_body *body = sight_capture_body(capture);
    size_t native_size = capture->body_size - sizeof *body;
    const struct sight_feature *native =
        native_size && event.stack ? sight_shared.features_on[SIGHT_ROW_NATIVE] : NULL;
    sight_id mixed = native
                         ? native->sample_stack(collector->names, collector->feature_states[SIGHT_ROW_NATIVE],
                                                &log->stack.memo.builder.landmarks, body + 1, native_size)
                         : 0;
    log->last.ran_with_native = sight_place_of(collector->names, mixed, 0);
    write_where_it_ran(collector, capture->thread, event);
}

// A sample has found a stall behind it. True when no frequent polls can have seen it, and they now begin.
static bool suspect_stalls(struct sight_stall_polls *polls, uint64_t now_ns)
{
    // Samples from before the frequent polls began are still arriving for a while.
    if (now_ns < polls->suspected_ns)
        return true;
    // A suspicion that came to nothing is not followed up again at once.
    if (polls->stalls_until_ns && now_ns < polls->stalls_until_ns + SIGHT_ALERT_NS)
        return false;
    polls->suspected_ns = sight_now_ns();
    polls->stalls_until_ns = polls->suspected_ns + SIGHT_SUSPICION_NS;
    return true;
}

void sight_account_sample(struct sight_collector *collector, const struct sight_capture *capture,
                          struct sight_place place)
{
    struct sight_thread_log *log = capture->thread->log;
    const struct sight_cpu_body *body = sight_capture_body(capture);
    bool holding = body->activity != SIGHT_ACTIVITY_NATIVE;
    uint64_t cpu_ns = take(&log->cpu_ns, body->cpu_ns);
    // Without the GVL, the wall time comes with the wait.
    uint64_t wall_ns = holding ? take(&log->held_ns, body->held_ns) : 0;
    if (body->slept && collector->names->vm && wall_ns > cpu_ns + SIGHT_MS &&
        suspect_stalls(&collector->stalls, capture->time_ns)) {
        log->unplaced_stall_ns += wall_ns - cpu_ns;
        wall_ns = cpu_ns;
    }
    log->sampled_ns = capture->time_ns;
    log->last.ran = place;
    log->last.ran_as = body->activity;
    if (holding) {
        log->last.held = place;
        sight_causes_note_holder(collector, capture->thread, capture->time_ns, place);
    }
    collector->sampled.ticks++;
    collector->sampled.tick_span_ns += cpu_ns;

    // No safepoint lies inside a GC, so there its measured time is split off.
    if (!body->has_unseen_gc)
        log->gc_ns = body->gc_ns;
    uint64_t gc_ns = take(&log->gc_ns, SIGHT_MIN(body->gc_ns, log->gc_ns + SIGHT_MIN(cpu_ns, wall_ns)));
    struct sight_event gc =
        time_event(collector, SIGHT_ACTIVITY_GC, capture->time_ns - wall_ns + gc_ns, gc_ns, place);
    gc.weight = gc_ns;
    if (gc_ns)
        sight_sessions_write(collector, capture->thread, &gc, 0, 0);

    struct sight_event event =
        time_event(collector, body->activity, capture->time_ns, wall_ns - gc_ns, place);
    event.weight = cpu_ns - gc_ns;
    event.samples = 1;
    write_sample(collector, capture, event);
}

uint64_t sight_take_unsampled_cpu(struct sight_ruby_thread *thread, uint64_t most_ns)
{
    return take(&thread->log->cpu_ns, SIGHT_MIN(thread->cpu_ns, thread->log->cpu_ns + most_ns));
}

void sight_account_stall(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns,
                         uint64_t duration_ns, struct sight_place place)
{
    struct sight_thread_log *log = thread->log;
    // This may run ahead of the thread's total; its next samples then get that much less.
    log->held_ns += duration_ns;
    struct sight_event event =
        time_event(collector, SIGHT_ACTIVITY_HOLDING, now_ns, duration_ns + log->unplaced_stall_ns, place);
    log->unplaced_stall_ns = 0;
    sight_causes_note_holder(collector, thread, now_ns, place);
    sight_sessions_write(collector, thread, &event, 0, 0);
}

void sight_account_spell(struct sight_collector *collector, struct sight_ruby_thread *thread,
                         enum sight_activity activity, uint64_t until_ns, struct sight_place place)
{
    uint64_t duration_ns = take(&thread->log->spells_until_ns, until_ns);
    if (!duration_ns || !(sight_shared.features & SIGHT_FEATURE_TIMELINE))
        return;
    struct sight_event event = time_event(collector, activity, until_ns, duration_ns, place);
    event.kind = SIGHT_EVENT_SPELL;
    struct sight_carrier *carrier = thread->carrier;
    event.tid = thread->log->info.tid || !carrier ? thread->log->info.tid : (uint32_t)carrier->tid;
    sight_sessions_write(collector, thread, &event, SIGHT_FEATURE_TIMELINE, 0);
}

static void write_spells(struct sight_collector *collector, struct sight_ruby_thread *thread,
                         const struct sight_wait *wait, const uint64_t *amounts, struct sight_place place)
{
    uint64_t ready_ns = wait->until_ns - amounts[SIGHT_TALLY_READY_NS];
    bool native = amounts[SIGHT_TALLY_NATIVE_NS] > amounts[SIGHT_TALLY_BLOCKED_NS];
    sight_account_spell(collector, thread, SIGHT_ACTIVITY_HOLDING, wait->released_ns, nowhere);
    sight_account_spell(collector, thread, native ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED, ready_ns,
                        place);
    sight_account_spell(collector, thread, SIGHT_ACTIVITY_READY, wait->until_ns, place);
}

static void write_amounts(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          const struct sight_wait *wait, const uint64_t *amounts, struct sight_place place,
                          struct sight_ruby_thread *holder)
{
    struct sight_catalog *catalog = &collector->names->catalog;
    if (!place.kept_stack && wait->released_ns == thread->started_ns && wait->ready_ns == thread->started_ns)
        place = sight_place_of(
            collector->names,
            sight_intern_stack(catalog, 0, sight_intern_marker(catalog, "(thread starting)")), 0);
    struct sight_event ready =
        time_event(collector, SIGHT_ACTIVITY_READY, wait->until_ns, amounts[SIGHT_TALLY_READY_NS], place);
    struct sight_event blocked =
        time_event(collector, SIGHT_ACTIVITY_BLOCKED, ready.time_ns, amounts[SIGHT_TALLY_BLOCKED_NS], place);
    struct sight_event native =
        time_event(collector, SIGHT_ACTIVITY_NATIVE, blocked.time_ns, amounts[SIGHT_TALLY_NATIVE_NS], place);
    blocked.count = (uint32_t)amounts[SIGHT_TALLY_BLOCKS];
    ready.count = (uint32_t)amounts[SIGHT_TALLY_GVL_WAITS];
    if (!sight_shared.uses_signals)
        native.weight = sight_take_unsampled_cpu(thread, SIGHT_MIN(wait->cpu_ns, native.duration_ns));
    if (native.duration_ns)
        sight_sessions_write(collector, thread, &native, 0, 0);
    if (blocked.duration_ns || blocked.count)
        sight_write_block(collector, thread, blocked, wait->mutex);
    if (ready.duration_ns || ready.count)
        sight_write_gvl_wait(collector, thread, ready, SIGHT_MAX(wait->ready_ns, wait->from_ns),
                             wait->until_ns, holder);
}

void sight_account_wait(struct sight_collector *collector, const struct sight_capture *capture,
                        struct sight_place place)
{
    struct sight_ruby_thread *thread = capture->thread;
    struct sight_thread_log *log = thread->log;
    const struct sight_wait_body *body = sight_capture_body(capture);
    uint64_t amounts[SIGHT_TALLIES];
    sight_wait_amounts(&body->wait, amounts);
    write_spells(collector, thread, &body->wait, amounts, place);
    log->info.tid = body->tid;

    for (size_t i = 0; i < SIGHT_TALLIES && !body->whole; i++) {
        amounts[i] = take(&log->tallies[i], body->tallies[i]);
        if (body->tallies[i])
            log->last.tallied[i] = place;
    }
    write_amounts(collector, thread, &body->wait, amounts, place, body->holder);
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

void sight_account_open_wait(struct sight_collector *collector, struct sight_ruby_thread *thread,
                             uint64_t now_ns)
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
    struct sight_place *waiting = phase == SIGHT_PHASE_ENDED ? NULL : sight_waiting_place(collector, thread);
    if (waiting)
        sight_place_ids(collector->names, waiting);
    struct sight_place place = waiting ? *waiting : nowhere;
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
    write_spells(collector, thread, &wait, amounts, place);
    write_amounts(collector, thread, &wait, amounts, place, *sight_holder_of(thread->ractor));
}

// The time since the last samples has none of its own. Their place is as likely as the next one would have
// been.
static void write_remainders(struct sight_collector *collector, struct sight_ruby_thread *thread,
                             uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;

    struct sight_event events[] = {
        time_event(collector, log->last.ran_as ? log->last.ran_as : SIGHT_ACTIVITY_HOLDING, now_ns, 0,
                   log->last.ran),
        time_event(collector, SIGHT_ACTIVITY_HOLDING, now_ns,
                   take(&log->held_ns, sight_held_ns(thread, now_ns)), log->last.held),
        time_event(collector, SIGHT_ACTIVITY_HOLDING, now_ns, log->unplaced_stall_ns, nowhere),
    };
    events[0].weight = take(&log->cpu_ns, thread->cpu_ns);
    if (events[0].weight)
        write_where_it_ran(collector, thread, events[0]);
    for (size_t i = 1; i < SIGHT_COUNT(events); i++) {
        if (events[i].duration_ns)
            sight_sessions_write(collector, thread, &events[i], 0, 0);
    }
    for (size_t i = 0; i < SIGHT_TALLIES; i++) {
        uint64_t amounts[SIGHT_TALLIES] = { 0 };
        amounts[i] = take(&log->tallies[i], thread->tallies[i]);
        write_amounts(collector, thread, &(struct sight_wait){ .from_ns = now_ns, .until_ns = now_ns },
                      amounts, log->last.tallied[i], *sight_holder_of(thread->ractor));
    }
    // No session may get a stack from before its start.
    log->last = (struct sight_last_places){ 0 };
    log->unplaced_stall_ns = 0;
}

void sight_account_settle(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns, bool boundary)
{
    if (thread->phase == SIGHT_PHASE_ENDED)
        now_ns = thread->ended_ns;
    collector->states->settle(collector, thread, now_ns, boundary);
    // A hold's end is known from the next wait's record, so only one that has outlasted the ring is cut here.
    if (thread->phase == SIGHT_PHASE_HOLDING &&
        (boundary || thread->released_ns <= thread->log->spells_until_ns))
        sight_account_spell(collector, thread, SIGHT_ACTIVITY_HOLDING, now_ns, nowhere);
    // A thread that no sample reaches, as in another Ractor without signals, must not lose its time to a
    // kill.
    bool overdue = sight_held_ns(thread, now_ns) > thread->log->held_ns + SIGHT_SECOND;
    if (overdue) {
        sight_thread_charge(thread);
        thread->log->last = (struct sight_last_places){ 0 };
    }
    if (boundary || overdue)
        write_remainders(collector, thread, now_ns);
}
