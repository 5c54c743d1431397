#include "attach/poll/sampler.h"

#include "attach/activity.h"
#include "attach/poll/observer.h"
#include "base/clock.h"

#define LOSS_LATE "the sampler was late"
#define LOSS_UNREADABLE "a stack could not be read"

enum {
    GAP_MAX_MS = 1000,     // one look says nothing about a longer time
    UNCLAIMED_TICKS = 5,   // this many intervals of CPU time are not left waiting for a sample,
    UNCLAIMED_MIN_MS = 50, // nor this much
    STARVED_KEPT_TICKS = 3,
    CROWDED_WAIT_US = 1000, // one such wait for a CPU makes a thread count as crowded,
    CROWDED_MS = 500,       // for this long
    ON_TIME_US = 150,
    UNFAIR_LIMITS = 4, // so many times the limit of unclaimed CPU time wait for a fair look
};

struct sampled {
    struct sight_observed seen;
    struct sight_event held;                // grows while the thread stays as it is
    sight_id running_stack, running_labels; // where it was last seen to run
    uint64_t counted_blocks, counted_ticks;
    uint64_t starved_ns;  // waited for a CPU, and not yet written
    uint64_t advanced_ns; // of a wait for a CPU that still lasts, so that the kernel has yet to count it
    uint64_t
        surplus_cpu_ns; // that events had beyond their wall time, so that later ones must leave room for it
    uint64_t crowded_until_ns;
    bool fair, running_stack_fair; // the last look, and the one that saw `running_stack`
    uint32_t unseen_waits;         // came before the last look's, and may or may not have been at its stack
};

struct sight_poll_sampler {
    struct sight_stream *stream;
    struct sight_observer observer;
    uint64_t interval_ns, began_ns, last_ns, ticks;
    uint64_t late, unreadable; // samples lost since the last flush
    uint64_t failed_looks;     // in a row; they are no loss if the program turns out to have ended
    uint64_t running, torn;    // samples of running threads, and those of them that lack their leaf
    uint64_t first_cpu_ns;
    uint32_t generation;
    bool on_time;        // this look
    bool stalled;        // since the last look
    bool quiet, stopped; // no thread has run since the last look, and none can
    bool on_cpu, noted_foreign_threads, noted_torn;
};

static struct sampled *sampled(struct sight_known_thread *thread)
{
    return (struct sampled *)thread;
}

struct sight_poll_sampler *sight_poll_sampler_create(struct sight_stream *stream,
                                                     const struct sight_engine_options *options,
                                                     struct sight_error *err)
{
    struct sight_poll_sampler *sampler = sight_allocate(sizeof *sampler, err);
    if (!sampler)
        return NULL;
    *sampler = (struct sight_poll_sampler){ .stream = stream,
                                            .interval_ns = SIGHT_SECOND / options->rate_hz,
                                            .began_ns = stream->process.started_ns,
                                            .last_ns = stream->process.started_ns,
                                            .first_cpu_ns = stream->usage.cpu_ns,
                                            .generation = stream->generation,
                                            .on_cpu = options->on_cpu };
    if (sight_observer_init(&sampler->observer, stream->target, &stream->catalog, sizeof(struct sampled),
                            options->stacks, err))
        return sampler;
    sight_observer_deinit(&sampler->observer);
    free(sampler);
    return NULL;
}

static uint64_t take(uint64_t *amount, uint64_t limit)
{
    uint64_t taken = SIGHT_MIN(*amount, limit);
    *amount -= taken;
    return taken;
}

static void write_event(struct sight_poll_sampler *sampler, struct sampled *thread, struct sight_event event)
{
    event.kind = SIGHT_EVENT_TIME;
    event.thread = thread->seen.known.serial;
    if (!event.duration_ns && !event.weight && !event.count)
        return;
    sight_stream_thread(sampler->stream, &thread->seen.known);
    sight_writer_event(sampler->stream->writer, &event);
}

// The kernel counts every block, of which the looks see only some. If the thread has moved on, its waits are
// short, and the one that was seen stands for the unseen. A long one does not.
static void settle_unseen_waits(struct sight_poll_sampler *sampler, struct sampled *thread, bool still_waits)
{
    if (!still_waits)
        thread->held.count += thread->unseen_waits;
    else if (!sampler->on_cpu)
        write_event(sampler, thread,
                    (struct sight_event){ .activity = SIGHT_ACTIVITY_BLOCKED,
                                          .time_ns = thread->held.time_ns,
                                          .count = thread->unseen_waits });
    thread->unseen_waits = 0;
}

// Adds the ticks through which the thread has slept.
static void catch_up(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    if (thread->held.thread) {
        thread->held.duration_ns = sampler->last_ns - thread->held.time_ns;
        thread->held.samples += (uint32_t)(sampler->ticks - thread->counted_ticks);
    }
    if (thread->counted_ticks != sampler->ticks)
        settle_unseen_waits(sampler, thread, true);
    thread->counted_ticks = sampler->ticks;
}

// The kernel says how long a thread waited for a CPU, and not where. First claim has the time in which it
// seemed to run and used none. The rest came after its wake-ups, while it still seemed to wait.
static uint64_t claim_starved(const struct sight_poll_sampler *sampler, struct sampled *thread)
{
    const struct sight_event *held = &thread->held;
    uint64_t room_ns = SIGHT_EXCESS(held->duration_ns, held->weight);
    if (held->activity == SIGHT_ACTIVITY_UNKNOWN)
        return 0;
    if (sight_activity_runs(held->activity)) {
        thread->surplus_cpu_ns += SIGHT_EXCESS(held->weight, held->duration_ns);
        room_ns -= take(&thread->surplus_cpu_ns, room_ns);
    } else if (!thread->seen.known.ended_ns) {
        room_ns =
            SIGHT_MIN(room_ns, SIGHT_EXCESS(thread->starved_ns, STARVED_KEPT_TICKS * sampler->interval_ns));
    }
    return take(&thread->starved_ns, room_ns);
}

static void write_held(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    struct sight_event *held = &thread->held;
    catch_up(sampler, thread);
    if (thread->seen.known.ended_ns)
        settle_unseen_waits(sampler, thread, false);
    struct sight_event event = *held;
    struct sight_event starved = sight_split_starved(&event, claim_starved(sampler, thread));
    // Of these, only a gap has CPU time.
    if (sampler->on_cpu && !sight_activity_runs(event.activity)) {
        event.duration_ns = SIGHT_MIN(event.duration_ns, event.weight);
        event.count = 0;
    }
    if (!sampler->on_cpu)
        write_event(sampler, thread, starved);
    write_event(sampler, thread, event);
    held->time_ns += held->duration_ns;
    held->duration_ns = held->weight = held->count = held->samples = 0;
}

// For CPU time that no sample of a running thread has claimed.
static void write_unclaimed(struct sight_poll_sampler *sampler, struct sampled *thread, uint64_t cpu_ns)
{
    write_event(sampler, thread,
                (struct sight_event){ .activity = SIGHT_ACTIVITY_HOLDING,
                                      .time_ns = sampler->last_ns,
                                      .weight = cpu_ns,
                                      .stack = thread->running_stack,
                                      .labels = thread->running_labels });
}

static uint64_t unclaimed_limit_ns(const struct sight_poll_sampler *sampler)
{
    return SIGHT_MAX(UNCLAIMED_TICKS * sampler->interval_ns, UNCLAIMED_MIN_MS * SIGHT_MS);
}

// Whether the look caught a running thread at a random instruction. One that waits for a CPU stands where it
// was switched out, and the kernel favours system calls for that, such as one that reads a CPU clock or wakes
// a peer.
static bool is_fair_look(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    struct sight_task_monitor *monitor = &sampler->observer.monitor;
    struct sight_monitored_task *task = thread->seen.task;
    if (!task || sampler->last_ns >= thread->crowded_until_ns || thread->seen.copy.paused_on_cpu)
        return true;
    // Asking the kernel costs more than the stack did.
    if (!thread->seen.unreadable && thread->seen.copy.raw.ran)
        return true;
    // An interrupt comes at a random instruction too. Such looks miss the time in system calls, so they count
    // only when better ones stay away.
    if (thread->seen.copy.switched_by_interrupt &&
        task->unclaimed_ns > UNCLAIMED_TICKS * sampler->interval_ns)
        return true;
    return sight_task_monitor_state(monitor, task, task->arrivals) == SIGHT_TASK_ON_CPU ||
           (task->moved && sampler->on_time && sight_task_monitor_displaced(monitor, task));
}

// CPU time goes only to stacks that were seen running, or a thread that works in short bursts would seem to
// burn it where it sleeps.
static uint64_t claim_cpu(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    struct sight_monitored_task *task = thread->seen.task;
    bool was_fair = thread->fair;
    thread->fair = true;
    if (sight_activity_runs(thread->seen.activity) && !sampler->stopped) {
        thread->fair = is_fair_look(sampler, thread);
        if (thread->fair || !thread->running_stack_fair) {
            thread->running_stack = thread->seen.stack;
            thread->running_labels = thread->seen.labels;
            thread->running_stack_fair = thread->fair;
        }
        if (task && !thread->fair && task->unclaimed_ns > UNFAIR_LIMITS * unclaimed_limit_ns(sampler))
            write_event(sampler, thread,
                        (struct sight_event){ .activity = SIGHT_ACTIVITY_HOLDING,
                                              .time_ns = sampler->last_ns,
                                              .weight = take(&task->unclaimed_ns, UINT64_MAX) });
        return task && thread->fair ? take(&task->unclaimed_ns, UINT64_MAX) : 0;
    }
    if (task && was_fair && sight_activity_runs(thread->held.activity))
        thread->held.weight += take(&task->unclaimed_ns, sampler->interval_ns);
    else if (task && task->unclaimed_ns > unclaimed_limit_ns(sampler))
        write_unclaimed(sampler, thread, take(&task->unclaimed_ns, UINT64_MAX));
    return 0;
}

// One of the kernel's blocks is spent on each wait for the GVL.
static uint32_t claim_waits(struct sampled *thread, bool changed)
{
    uint64_t blocks = thread->seen.blocks;
    // A wait that is found at the start, or after a gap, may be an old one.
    bool began = changed && (thread->held.thread ? thread->held.activity != SIGHT_ACTIVITY_UNKNOWN
                                                 : thread->seen.known.started_ns != 0);
    if (!blocks || !thread->counted_blocks)
        thread->counted_blocks = blocks;
    if (thread->seen.activity == SIGHT_ACTIVITY_READY) {
        began &= thread->held.activity != SIGHT_ACTIVITY_READY;
        thread->counted_blocks += began && blocks;
        return began;
    }
    if (thread->seen.activity != SIGHT_ACTIVITY_BLOCKED)
        return 0;
    uint64_t unseen = SIGHT_EXCESS(blocks, thread->counted_blocks);
    thread->counted_blocks = blocks;
    thread->unseen_waits = (uint32_t)SIGHT_EXCESS(unseen, 1);
    return unseen || began;
}

// A long wait for a CPU, as under a quota, would be counted only after its time has been written.
static void note_starvation(struct sight_poll_sampler *sampler, struct sampled *thread, uint64_t elapsed_ns)
{
    struct sight_monitored_task *task = thread->seen.task;
    if (!task)
        return;
    if (task->moved) {
        uint64_t counted_ns = take(&task->unclaimed_starved_ns, UINT64_MAX);
        thread->starved_ns += SIGHT_EXCESS(counted_ns, thread->advanced_ns);
        thread->advanced_ns = 0;
        if (counted_ns > CROWDED_WAIT_US * SIGHT_US)
            thread->crowded_until_ns = sampler->last_ns + CROWDED_MS * SIGHT_MS;
    } else if (sight_activity_runs(thread->seen.activity) && !sampler->stopped) {
        enum sight_task_state state =
            sight_task_monitor_state(&sampler->observer.monitor, task, task->arrivals);
        if (state == SIGHT_TASK_PREEMPTED || state == SIGHT_TASK_WOKEN) {
            thread->starved_ns += elapsed_ns;
            thread->advanced_ns += elapsed_ns;
        }
    }
}

static struct sight_event describe(struct sight_poll_sampler *sampler, const struct sampled *thread)
{
    struct sight_event event = sight_observed_event(&thread->seen);
    struct sight_catalog *catalog = &sampler->stream->catalog;
    // Whoever had the GVL then keeps no other thread waiting.
    if (sampler->stopped)
        event = (struct sight_event){ .thread = event.thread, .stack = event.stack, .labels = event.labels };
    if (thread->seen.torn && event.stack)
        event.stack =
            sight_intern_stack(catalog, event.stack, sight_intern_marker(catalog, SIGHT_MARKER_GAP));
    return event;
}

static void sample_thread(struct sight_poll_sampler *sampler, struct sampled *thread, uint64_t now_ns)
{
    struct sight_event *held = &thread->held;
    catch_up(sampler, thread);
    settle_unseen_waits(sampler, thread, thread->seen.task && !thread->seen.task->moved);
    note_starvation(sampler, thread, now_ns - sampler->last_ns);
    struct sight_event event = describe(sampler, thread);
    bool changed = event.activity != held->activity || event.stack != held->stack || event.lock != held->lock;
    if (!held->thread && thread->seen.known.started_ns)
        thread->seen.known.started_ns = sampler->last_ns;
    uint64_t cpu_ns = claim_cpu(sampler, thread);
    uint32_t waits = sampler->stopped
                         ? 0
                         : claim_waits(thread, changed && (held->stack || held->activity != event.activity));
    if (changed || event.labels != held->labels || event.cause_thread != held->cause_thread ||
        event.cause_stack != held->cause_stack) {
        write_held(sampler, thread);
        *held = event;
        held->time_ns = sampler->last_ns;
    }
    thread->counted_ticks++;
    held->weight += cpu_ns;
    held->count += waits;
    held->samples += !thread->seen.unreadable && thread->fair;
    sampler->unreadable += thread->seen.unreadable;
    sampler->running += sight_activity_runs(event.activity);
    sampler->torn += sight_activity_runs(event.activity) && thread->seen.torn;
}

// The kernel no longer says how much CPU time a thread had when it ended, only what all of them had.
static void write_ended(struct sight_poll_sampler *sampler)
{
    uint64_t *departed_ns = &sampler->observer.monitor.departed_ns;
    SIGHT_EACH (entry, &sampler->observer.table.ended) {
        struct sampled *thread = sampled(*entry);
        if (!thread->held.thread)
            continue;
        thread->seen.known.ended_ns = sampler->last_ns;
        if (thread->running_stack)
            write_unclaimed(sampler, thread, take(departed_ns, unclaimed_limit_ns(sampler)));
        write_held(sampler, thread);
        sight_stream_thread(sampler->stream, &thread->seen.known);
    }
    sight_thread_table_free_ended(&sampler->observer.table);
}

// After rbsight itself was stopped, say, nothing is known of the time between.
static void skip_gap(struct sight_poll_sampler *sampler, uint64_t until_ns)
{
    SIGHT_EACH (entry, &sampler->observer.table.threads) {
        struct sampled *thread = sampled(*entry);
        if (!thread->held.thread)
            continue;
        write_held(sampler, thread);
        thread->starved_ns = thread->advanced_ns = 0;
        if (thread->seen.task)
            thread->seen.task->unclaimed_starved_ns = 0;
        thread->held = (struct sight_event){
            .kind = SIGHT_EVENT_TIME,
            .thread = thread->seen.known.serial,
            .time_ns = sampler->last_ns,
            .weight = thread->seen.task ? take(&thread->seen.task->unclaimed_ns, UINT64_MAX) : 0,
        };
    }
    sampler->last_ns = until_ns;
}

static void forget_running_stack(struct sampled *thread)
{
    thread->running_stack = thread->running_labels = 0;
    thread->running_stack_fair = false;
}

static void follow_restart(struct sight_poll_sampler *sampler)
{
    if (sampler->generation == sampler->stream->generation)
        return;
    sampler->generation = sampler->stream->generation;
    sight_observer_forget(&sampler->observer);
    SIGHT_EACH (entry, &sampler->observer.table.threads) {
        struct sampled *thread = sampled(*entry);
        thread->held.stack = thread->held.labels = thread->held.cause_stack = 0;
        forget_running_stack(thread);
    }
}

void sight_poll_sampler_note_stall(struct sight_poll_sampler *sampler, uint64_t stall_ns)
{
    if (stall_ns <= unclaimed_limit_ns(sampler))
        return;
    sampler->stalled = true;
    SIGHT_EACH (entry, &sampler->observer.table.threads)
        forget_running_stack(sampled(*entry));
}

static void sample_threads(struct sight_poll_sampler *sampler, uint64_t now_ns)
{
    struct sight_observer *observer = &sampler->observer;
    bool was_stopped = sampler->stopped;
    bool quiet = !observer->monitor.moved_count;
    // Every thread runs as its process stops, and again as it goes on.
    if (quiet != sampler->quiet)
        sampler->stopped = quiet && sight_task_monitor_is_stopped(&observer->monitor, observer->awake.count);
    sampler->quiet = quiet;
    if (sampler->stopped != was_stopped) {
        SIGHT_EACH (thread, &observer->table.threads)
            sample_thread(sampler, sampled(*thread), now_ns);
    } else {
        SIGHT_EACH (thread, &observer->awake)
            sample_thread(sampler, sampled(&(*thread)->known), now_ns);
    }
}

bool sight_poll_sampler_tick(struct sight_poll_sampler *sampler, uint64_t late_ns, struct sight_error *err)
{
    struct sight_stream *stream = sampler->stream;
    uint64_t now_ns = sight_now_ns();
    follow_restart(sampler);
    sampler->late += SIGHT_MIN(late_ns, now_ns - sampler->began_ns) / sampler->interval_ns;
    sampler->on_time = late_ns < ON_TIME_US * SIGHT_US;
    bool after_gap =
        sampler->stalled || now_ns - sampler->last_ns > sampler->interval_ns + GAP_MAX_MS * SIGHT_MS;
    if (after_gap)
        sight_observer_wake_all(&sampler->observer);
    stream->unreadable = !sight_observer_look(&sampler->observer, now_ns, err);
    if (stream->unreadable) {
        sampler->failed_looks++;
        return err->code == SIGHT_INVALID;
    }
    sampler->unreadable += take(&sampler->failed_looks, UINT64_MAX);
    stream->usage.cpu_ns = SIGHT_MAX(stream->usage.cpu_ns, sampler->observer.monitor.cpu_ns);
    stream->usage.ticks++;
    stream->usage.tick_span_ns += now_ns - sampler->last_ns;
    stream->samples += sampler->observer.table.threads.count;

    write_ended(sampler);
    if (after_gap)
        skip_gap(sampler, now_ns - sampler->interval_ns);
    sample_threads(sampler, now_ns);
    sampler->ticks++;
    sampler->last_ns = now_ns;
    sampler->stalled = false;
    return true;
}

static void note_foreign_threads(struct sight_poll_sampler *sampler)
{
    enum {
        NOTABLE_MS = 100,
        NOTABLE_SHARE = 10 // one part in
    };
    uint64_t foreign_ns = 0;
    SIGHT_EACH (task, &sampler->observer.monitor.tasks)
        foreign_ns += (*task)->ever_owned ? 0 : (*task)->unclaimed_ns;
    if (sampler->noted_foreign_threads || foreign_ns < NOTABLE_MS * SIGHT_MS ||
        foreign_ns < (sampler->stream->usage.cpu_ns - sampler->first_cpu_ns) / NOTABLE_SHARE)
        return;
    sampler->noted_foreign_threads = true;
    sight_writer_note(
        sampler->stream->writer,
        "Threads that run no Ruby code used much CPU time. Only the process's total counts it.");
}

static void note_torn_stacks(struct sight_poll_sampler *sampler)
{
    enum {
        NOTABLE_SAMPLES = 20,
        NOTABLE_SHARE = 10 // one part in
    };
    if (sampler->noted_torn || sampler->torn < SIGHT_MAX(sampler->running / NOTABLE_SHARE, NOTABLE_SAMPLES))
        return;
    sampler->noted_torn = true;
    sight_writer_note(sampler->stream->writer,
                      "Over a tenth of the running stacks changed while they were read, so calls of about a "
                      "microsecond show as (frames omitted). --pause is exact.");
}

void sight_poll_sampler_flush(struct sight_poll_sampler *sampler)
{
    struct sight_writer *writer = sampler->stream->writer;
    follow_restart(sampler);
    SIGHT_EACH (thread, &sampler->observer.table.threads) {
        write_held(sampler, sampled(*thread));
        sight_stream_thread(sampler->stream, *thread);
    }
    sight_writer_loss(writer, LOSS_LATE, take(&sampler->late, UINT64_MAX));
    sight_writer_loss(writer, LOSS_UNREADABLE, take(&sampler->unreadable, UINT64_MAX));
    note_foreign_threads(sampler);
    note_torn_stacks(sampler);
}

static void finish(struct sight_poll_sampler *sampler)
{
    follow_restart(sampler);
    write_ended(sampler);
    SIGHT_EACH (entry, &sampler->observer.table.threads) {
        struct sampled *thread = sampled(*entry);
        if (thread->seen.task)
            write_unclaimed(sampler, thread, thread->seen.task->unclaimed_ns);
        sight_known_thread_end(*entry, sampler->last_ns);
    }
    if (sight_target_check(sampler->stream->target, NULL))
        sampler->unreadable += sampler->failed_looks;
    sight_poll_sampler_flush(sampler);
}

void sight_poll_sampler_destroy(struct sight_poll_sampler *sampler)
{
    if (sampler->stream->writer)
        finish(sampler);
    sight_observer_deinit(&sampler->observer);
    free(sampler);
}
