#include "collector/off_cpu.h"

#include "collector/sessions.h"
#include "os/task.h"
#include "os/thread.h"

// Less than this is not worth an event of its own.
static const uint64_t least_starved_ns = 200 * SIGHT_US;
// Asking the kernel costs about as much as a sample.
static const uint64_t gap_reading_interval_ns = 20 * SIGHT_MS, wake_reading_interval_ns = 200 * SIGHT_MS;
// Stalls that fell between polls belong with those that polls find, but only as much as could have.
static const uint64_t unseen_stalls_max_ns = 3 * SIGHT_WATCHDOG_NS;
static const uint64_t shortest_pause_ns = 30 * SIGHT_MS;

// How long the thread had held the GVL off its CPU at its last sample, which may still be in the ring.
static uint64_t unwritten_gap_ns(const struct sight_ruby_thread *thread)
{
    return SIGHT_EXCESS(SIGHT_EXCESS(thread->held_at_sample_ns, thread->log->held_ns),
                        SIGHT_EXCESS(thread->cpu_ns, thread->log->cpu_ns));
}

static void read_starved(struct sight_ruby_thread *thread, uint64_t time_ns, uint64_t interval_ns)
{
    struct sight_starvation *starved = &thread->log->starved;
    const struct sight_carrier *carrier = thread->carrier;
    if (!carrier || time_ns <= starved->read_ns)
        return;
    uint64_t now_ns = sight_now_ns();
    if (now_ns < starved->read_ns + interval_ns)
        return;
    uint64_t total_ns = sight_task_starved_ns(carrier->tid);
    // The kernel counts for a native thread, which has a past, and under M:N others to run.
    bool known = starved->tid == carrier->tid;
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, SIGHT_MAX(starved->read_ns, thread->started_ns));
    starved->unclaimed_ns =
        (starved->exact ? starved->unclaimed_ns : SIGHT_MIN(starved->unclaimed_ns, 0)) +
        (int64_t)SIGHT_MIN(SIGHT_EXCESS(total_ns, known ? starved->total_ns : 0), elapsed_ns);
    starved->unclaimed_ns = SIGHT_MAX(starved->unclaimed_ns, 0);
    uint32_t wakes = thread->releases - starved->releases;
    starved->per_wake_ns =
        known && wakes ? SIGHT_EXCESS((uint64_t)starved->unclaimed_ns, unwritten_gap_ns(thread)) / wakes : 0;
    // On an idle machine, wakes would add up to something that the next gap could take for its own.
    starved->exact = known && (!wakes || starved->per_wake_ns >= least_starved_ns);
    starved->releases = thread->releases;
    starved->total_ns = total_ns;
    starved->read_ns = now_ns;
    starved->tid = carrier->tid;
}

void sight_forget_starved(struct sight_ruby_thread *thread)
{
    const struct sight_carrier *carrier = thread->carrier;
    if (carrier)
        thread->log->starved =
            (struct sight_starvation){ .tid = carrier->tid, .total_ns = sight_task_starved_ns(carrier->tid) };
}

static uint64_t claim(struct sight_starvation *starved, uint64_t most_ns)
{
    uint64_t claimed_ns = SIGHT_MIN(most_ns, (uint64_t)SIGHT_MAX(starved->unclaimed_ns, 0));
    if (claimed_ns < least_starved_ns)
        return 0;
    starved->unclaimed_ns -= (int64_t)claimed_ns;
    return claimed_ns;
}

uint64_t sight_claim_starved(struct sight_ruby_thread *thread, uint64_t time_ns, uint64_t most_ns)
{
    if (most_ns >= least_starved_ns && thread->log->starved.unclaimed_ns < (int64_t)most_ns)
        read_starved(thread, time_ns, most_ns >= gap_reading_interval_ns / 4 ? 0 : gap_reading_interval_ns);
    return claim(&thread->log->starved, most_ns);
}

uint64_t sight_claim_starved_wakes(struct sight_ruby_thread *thread, uint64_t time_ns, uint64_t wakes,
                                   uint64_t most_ns)
{
    // A thread that hardly ever wakes is not worth asking about.
    if (thread->releases - thread->log->starved.releases > 1)
        read_starved(thread, time_ns, wake_reading_interval_ns);
    uint64_t per_wake_ns = thread->log->starved.per_wake_ns;
    return per_wake_ns < least_starved_ns
               ? 0
               : claim(&thread->log->starved, SIGHT_MIN(per_wake_ns * wakes, most_ns));
}

// A stall may go on after the poll that has last seen it. Returns how much of `gap_ns` it has taken.
static uint64_t end_stall(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns, uint64_t gap_ns)
{
    struct sight_stall *stall = &thread->log->stall;
    uint64_t tail_ns = stall->seen_ns ? SIGHT_MIN(gap_ns, SIGHT_EXCESS(now_ns, stall->seen_ns)) : 0;
    sight_write_time(collector, thread, SIGHT_ACTIVITY_HOLDING, stall->seen_ns + tail_ns, tail_ns,
                     stall->place);
    stall->seen_ns = 0;
    return tail_ns;
}

// True when no frequent polls can have seen a stall that a sample has found behind it, and they now begin.
static bool suspect_stalls(struct sight_stall_polls *polls, uint64_t now_ns)
{
    // Samples from before the frequent polls began are still arriving for a while.
    if (now_ns < polls->suspected_ns || now_ns < polls->stalls_until_ns)
        return true;
    // A suspicion that came to nothing is not followed up again at once.
    if (polls->stalls_until_ns && now_ns < polls->stalls_until_ns + SIGHT_ALERT_NS)
        return false;
    polls->suspected_ns = sight_now_ns();
    polls->stalls_until_ns = polls->suspected_ns + SIGHT_SUSPICION_NS;
    return true;
}

static void add_unseen_stall(struct sight_collector *collector, struct sight_ruby_thread *thread,
                             uint64_t now_ns, uint64_t gap_ns)
{
    struct sight_stall *stall = &thread->log->stall;
    uint64_t excess_ns = SIGHT_EXCESS(stall->unseen_ns + gap_ns, unseen_stalls_max_ns);
    stall->unseen_ns += gap_ns - excess_ns;
    sight_write_time(collector, thread, SIGHT_ACTIVITY_HOLDING, now_ns, excess_ns, (struct sight_place){ 0 });
}

uint64_t sight_account_gap(struct sight_collector *collector, const struct sight_capture *sample,
                           struct sight_place place, uint64_t gap_ns)
{
    struct sight_ruby_thread *thread = sample->thread;
    const struct sight_cpu_body *body = sight_capture_body(sample);
    uint64_t now_ns = sample->time_ns;
    uint64_t starved_ns = gap_ns >= least_starved_ns ? gap_ns : 0;
    if (body->since_last == SIGHT_SINCE_RUNNABLE)
        thread->log->starved.unclaimed_ns -= (int64_t)starved_ns;
    else
        starved_ns = sight_claim_starved(thread, now_ns, gap_ns);
    sight_write_time(collector, thread, SIGHT_ACTIVITY_STARVED, now_ns, starved_ns, place);
    uint64_t paused_ns =
        SIGHT_MIN(gap_ns - starved_ns, sight_paused_ns(collector, thread->log->sampled_ns, now_ns));
    sight_write_time(collector, thread, SIGHT_ACTIVITY_UNKNOWN, now_ns, paused_ns, place);

    uint64_t left_ns = gap_ns - starved_ns - paused_ns;
    left_ns -= end_stall(collector, thread, now_ns, left_ns);
    // Without a layout no poll can find a stall, but the sample comes right after it.
    bool slept = body->since_last == SIGHT_SINCE_SLEPT && left_ns > SIGHT_MS && collector->names->vm &&
                 sight_shared.uses_signals;
    if (!slept || (!suspect_stalls(&collector->stalls, now_ns) && left_ns < SIGHT_WATCHDOG_NS))
        return gap_ns - left_ns;
    add_unseen_stall(collector, thread, now_ns, left_ns);
    return gap_ns;
}

// The time is the thread's own total, so polls only say where it went, however late they are.
void sight_account_stall(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns,
                         uint64_t cpu_ns, const struct sight_place *place)
{
    struct sight_thread_log *log = thread->log;
    struct sight_stall *stall = &log->stall;
    const struct sight_carrier *carrier = thread->carrier;
    uint64_t used_ns = SIGHT_EXCESS(thread->cpu_ns, log->cpu_ns) + sight_wall_owed_ns(log) +
                       (carrier ? SIGHT_EXCESS(cpu_ns, carrier->charged_cpu_ns) : 0);
    uint64_t gap_ns = SIGHT_EXCESS(sight_held_ns(thread, now_ns), log->held_ns + used_ns);
    uint64_t taken_ns = 0;
    if (!place || !stall->seen_ns || cpu_ns != stall->cpu_ns) {
        taken_ns = sight_claim_starved(thread, now_ns, gap_ns);
        sight_write_time(collector, thread, SIGHT_ACTIVITY_STARVED, now_ns, taken_ns,
                         stall->seen_ns ? stall->place : log->last.held);
        // Of two stalls in a row, either is as likely to have had the time between the polls.
        taken_ns += end_stall(collector, thread, now_ns, (gap_ns - taken_ns) / (place ? 2 : 1));
    }
    if (place) {
        sight_write_time(collector, thread, SIGHT_ACTIVITY_HOLDING, now_ns,
                         gap_ns - taken_ns + stall->unseen_ns, *place);
        *stall = (struct sight_stall){ *place, cpu_ns, now_ns, 0 };
    }
    log->held_ns += place ? gap_ns : taken_ns;
}

void sight_notice_pause(struct sight_collector *collector, uint64_t due_ns, uint64_t now_ns)
{
    struct sight_pauses *pauses = &collector->pauses;
    // Where nothing counts a thread's waits for a CPU, any late wake would pass for a stop.
    if (!sight_task_counts_starved)
        return;
    uint64_t sampled_ns = atomic_exchange(&sight_shared.sampled_ns, now_ns);
    uint64_t silence_ns = atomic_exchange(&sight_shared.longest_silence_ns, 0);
    silence_ns = SIGHT_MAX(silence_ns, SIGHT_EXCESS(now_ns, sampled_ns));
    due_ns = pauses->slept_ns ? SIGHT_MAX(due_ns, pauses->slept_ns) : now_ns;
    if (now_ns < due_ns + shortest_pause_ns && now_ns < pauses->read_ns + SIGHT_SECOND)
        return;
    uint64_t starved_ns = sight_take(&pauses->starved_ns, sight_task_starved_ns(sight_thread_id()));
    pauses->read_ns = now_ns;
    if (now_ns < due_ns + shortest_pause_ns + starved_ns)
        return;
    // Samples went on, so it was this thread alone, as when a hypervisor takes its CPU.
    if (silence_ns < (now_ns - due_ns - starved_ns) / 2)
        return;
    // It began at some time before the wake was due, which the watchdog keeps short.
    pauses->latest[pauses->count++ % SIGHT_COUNT(pauses->latest)] = (struct sight_pause){ due_ns, now_ns };
    pauses->total_ns += now_ns - due_ns;
    sight_sessions_note(collector,
                        "The process was stopped for a while, as by a signal or a debugger. Threads that "
                        "could have run are in no known state for that time.",
                        0);
}

uint64_t sight_paused_ns(const struct sight_collector *collector, uint64_t from_ns, uint64_t until_ns)
{
    uint64_t paused_ns = 0;
    for (size_t i = 0; i < SIGHT_MIN(collector->pauses.count, SIGHT_COUNT(collector->pauses.latest)); i++) {
        struct sight_pause pause = collector->pauses.latest[i];
        paused_ns += SIGHT_EXCESS(SIGHT_MIN(until_ns, pause.until_ns), SIGHT_MAX(from_ns, pause.from_ns));
    }
    return paused_ns;
}
