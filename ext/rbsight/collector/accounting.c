#include "collector/accounting.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/threads.h"
#include "collector/causes.h"
#include "collector/off_cpu.h"
#include "collector/samples.h"
#include "collector/sessions.h"
#include "os/task.h"
#include "sources/sources.h"

static const struct sight_place nowhere;

uint64_t sight_take_unsampled_cpu(struct sight_ruby_thread *thread, uint64_t most_ns)
{
    return sight_take(&thread->log->cpu_ns, SIGHT_MIN(thread->cpu_ns, thread->log->cpu_ns + most_ns));
}

void sight_account_spell(struct sight_collector *collector, struct sight_ruby_thread *thread,
                         enum sight_activity activity, uint64_t until_ns, struct sight_place place)
{
    uint64_t duration_ns = sight_take(&thread->log->spells_until_ns, until_ns);
    if (!duration_ns || !(sight_shared.features & SIGHT_FEATURE_TIMELINE))
        return;
    struct sight_event event = sight_time_event(collector, activity, until_ns, duration_ns, place);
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

// Writes the part of a wait in which the thread could have run, and takes that off its amounts.
static void split_off_starved(struct sight_collector *collector, struct sight_ruby_thread *thread,
                              const struct sight_wait *wait, uint64_t *amounts, struct sight_place place)
{
    uint64_t preempted_ns = sight_claim_starved(thread, wait->until_ns,
                                                SIGHT_EXCESS(amounts[SIGHT_TALLY_NATIVE_NS], wait->cpu_ns));
    amounts[SIGHT_TALLY_NATIVE_NS] -= preempted_ns;
    enum sight_tally woken_from = amounts[SIGHT_TALLY_BLOCKS] ? SIGHT_TALLY_BLOCKED_NS : SIGHT_TALLY_READY_NS;
    uint64_t wakes = SIGHT_MAX(amounts[SIGHT_TALLY_BLOCKS], amounts[SIGHT_TALLY_GVL_WAITS]);
    uint64_t woken_ns =
        wakes ? sight_claim_starved_wakes(thread, wait->until_ns, wakes, amounts[woken_from]) : 0;
    amounts[woken_from] -= woken_ns;
    sight_write_time(collector, thread, SIGHT_ACTIVITY_STARVED, wait->until_ns, preempted_ns + woken_ns,
                     place);
}

static void write_amounts(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          const struct sight_wait *wait, uint64_t *amounts, struct sight_place place,
                          struct sight_ruby_thread *holder)
{
    if (!place.kept_stack && wait->released_ns == thread->started_ns && wait->ready_ns == thread->started_ns)
        place = sight_marker_place(collector->names, "(thread starting)");
    split_off_starved(collector, thread, wait, amounts, place);
    struct sight_event ready = sight_time_event(collector, SIGHT_ACTIVITY_READY, wait->until_ns,
                                                amounts[SIGHT_TALLY_READY_NS], place);
    struct sight_event blocked = sight_time_event(collector, SIGHT_ACTIVITY_BLOCKED, ready.time_ns,
                                                  amounts[SIGHT_TALLY_BLOCKED_NS], place);
    struct sight_event native = sight_time_event(collector, SIGHT_ACTIVITY_NATIVE, blocked.time_ns,
                                                 amounts[SIGHT_TALLY_NATIVE_NS], place);
    blocked.count = (uint32_t)amounts[SIGHT_TALLY_BLOCKS];
    ready.count = (uint32_t)amounts[SIGHT_TALLY_GVL_WAITS];
    native.weight = amounts[SIGHT_TALLY_NATIVE_CPU_NS];
    if (native.duration_ns || native.weight)
        sight_sessions_write(collector, thread, &native, 0, 0);
    if (blocked.duration_ns || blocked.count)
        sight_write_block(collector, thread, blocked, wait->mutex);
    if (ready.duration_ns || ready.count)
        sight_write_gvl_wait(collector, thread, ready, SIGHT_MAX(wait->ready_ns, wait->from_ns),
                             wait->until_ns, holder);
}

static bool has_tallies(const struct sight_wait_body *body)
{
    uint64_t any = 0;
    for (size_t i = 0; i < SIGHT_TALLIES; i++)
        any |= body->tallies[i];
    return any != 0;
}

void sight_account_wait(struct sight_collector *collector, const struct sight_capture *capture,
                        struct sight_place place)
{
    struct sight_ruby_thread *thread = capture->thread;
    struct sight_thread_log *log = thread->log;
    const struct sight_wait_body *body = sight_capture_body(capture);
    uint64_t amounts[SIGHT_TALLIES];
    sight_wait_amounts(&body->wait, amounts);
    // A survey may have seen where a thread waits that was there before the session.
    if (!capture->has_stack && !collector->names->vm && log->waiting_since_ns == body->wait.released_ns)
        place = log->waiting;
    write_spells(collector, thread, &body->wait, amounts, place);
    log->info.tid = body->tid;

    // Under --timeline, most records are there for their spells alone.
    if (!body->whole && !has_tallies(body))
        return;
    if (body->whole)
        amounts[SIGHT_TALLY_NATIVE_CPU_NS] =
            sight_take_unsampled_cpu(thread, amounts[SIGHT_TALLY_NATIVE_CPU_NS]);
    for (size_t i = 0; i < SIGHT_TALLIES && !body->whole; i++) {
        amounts[i] = sight_take(&log->tallies[i], body->tallies[i]);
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
        .ready_ns = phase == SIGHT_PHASE_READY && !sight_shared.exiting ? thread->ready_ns : UINT64_MAX,
        .until_ns = now_ns,
        .mutex = thread->mutex,
    };
    struct sight_place *waiting = phase == SIGHT_PHASE_ENDED ? NULL : sight_waiting_place(collector, thread);
    // Used in place, so that it lasts as long as the wait.
    if (waiting)
        sight_place_ids(collector->names, waiting);
    struct sight_place place = waiting ? *waiting : nowhere;
    struct sight_carrier *carrier = thread->carrier;
    if (!sight_shared.uses_signals && thread->releases && carrier && carrier->thread == thread)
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
    amounts[SIGHT_TALLY_NATIVE_CPU_NS] = sight_take_unsampled_cpu(thread, amounts[SIGHT_TALLY_NATIVE_CPU_NS]);
    write_spells(collector, thread, &wait, amounts, place);
    write_amounts(collector, thread, &wait, amounts, place, *sight_holder_of(thread->ractor));
}

static void write_remainders(struct sight_collector *collector, struct sight_ruby_thread *thread,
                             uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    sight_samples_finish(collector, thread, now_ns);
    for (size_t i = 0; i < SIGHT_TALLIES; i++) {
        uint64_t amounts[SIGHT_TALLIES] = { 0 };
        amounts[i] = sight_take(&log->tallies[i], thread->tallies[i]);
        write_amounts(collector, thread, &(struct sight_wait){ .from_ns = now_ns, .until_ns = now_ns },
                      amounts, log->last.tallied[i], *sight_holder_of(thread->ractor));
    }
    // No session may get a stack from before its start.
    log->last = (struct sight_last_places){ 0 };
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
    sight_samples_settle(collector, thread, now_ns);
    // A thread that no sample reaches, as in another Ractor without signals, must not lose its time to a
    // kill. In the main one, a safepoint's sample comes as a long C call returns, and is to have all of it.
    bool reached = !sight_shared.uses_signals && thread->ractor == sight_shared.main_ractor;
    bool overdue = !reached && sight_held_ns(thread, now_ns) > thread->log->held_ns + SIGHT_SECOND;
    if (overdue) {
        sight_samples_settle(collector, thread, UINT64_MAX);
        sight_thread_charge(thread);
        thread->log->last = (struct sight_last_places){ 0 };
    }
    if (boundary || overdue)
        write_remainders(collector, thread, now_ns);
}
