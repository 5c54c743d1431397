#include "attach/poll/sampler.h"

#include "attach/poll/observer.h"
#include "base/clock.h"

#define LOSS_LATE "the sampler was late"
#define LOSS_UNREADABLE "a stack could not be read"

enum {
    GAP_MAX_MS = 1000,     // one look says nothing about a longer time
    UNCLAIMED_TICKS = 5,   // this many intervals of CPU time are not left waiting for a sample,
    UNCLAIMED_MIN_MS = 50, // nor this much
};

struct sampled {
    struct sight_observed seen;
    struct sight_event held;                // grows while the thread stays as it is
    sight_id running_stack, running_labels; // where it was last seen to run
    uint64_t counted_blocks, counted_ticks;
};

struct sight_poll_sampler {
    struct sight_stream *stream;
    struct sight_observer observer;
    uint64_t interval_ns, last_ns, ticks;
    uint64_t late, unreadable; // samples lost since the last flush
    uint64_t failed_looks;     // in a row; they are no loss if the program turns out to have ended
    uint64_t running, torn;    // samples of running threads, and those of them that lack their leaf
    uint64_t first_cpu_ns;
    uint32_t generation;
    bool stalled; // since the last look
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

// Adds the ticks through which the thread has slept.
static void catch_up(const struct sight_poll_sampler *sampler, struct sampled *thread)
{
    if (thread->held.thread) {
        thread->held.duration_ns = sampler->last_ns - thread->held.time_ns;
        thread->held.samples += (uint32_t)(sampler->ticks - thread->counted_ticks);
    }
    thread->counted_ticks = sampler->ticks;
}

static void write_held(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    struct sight_event *held = &thread->held;
    catch_up(sampler, thread);
    struct sight_event event = *held;
    // Of these, only a gap has CPU time.
    if (sampler->on_cpu && !sight_activity_runs(event.activity))
        event.duration_ns = SIGHT_MIN(event.duration_ns, event.weight);
    if (event.duration_ns || event.weight) {
        sight_stream_thread(sampler->stream, &thread->seen.known);
        sight_writer_event(sampler->stream->writer, &event);
    }
    held->time_ns += held->duration_ns;
    held->duration_ns = held->weight = held->count = held->samples = 0;
}

static uint64_t take(uint64_t *amount, uint64_t limit)
{
    uint64_t taken = SIGHT_MIN(*amount, limit);
    *amount -= taken;
    return taken;
}

// For CPU time that no sample of a running thread has claimed.
static void write_unclaimed(struct sight_poll_sampler *sampler, struct sampled *thread, uint64_t cpu_ns)
{
    if (!cpu_ns)
        return;
    sight_stream_thread(sampler->stream, &thread->seen.known);
    sight_writer_event(sampler->stream->writer, &(struct sight_event){ .kind = SIGHT_EVENT_TIME,
                                                                       .activity = SIGHT_ACTIVITY_HOLDING,
                                                                       .thread = thread->seen.known.serial,
                                                                       .time_ns = sampler->last_ns,
                                                                       .weight = cpu_ns,
                                                                       .stack = thread->running_stack,
                                                                       .labels = thread->running_labels });
}

static uint64_t unclaimed_limit_ns(const struct sight_poll_sampler *sampler)
{
    return SIGHT_MAX(UNCLAIMED_TICKS * sampler->interval_ns, UNCLAIMED_MIN_MS * SIGHT_MS);
}

// CPU time goes only to stacks that were seen running, or a thread that works in short bursts would seem to
// burn it where it sleeps.
static uint64_t claim_cpu(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    struct sight_monitored_task *task = thread->seen.task;
    if (sight_activity_runs(thread->seen.activity)) {
        thread->running_stack = thread->seen.stack;
        thread->running_labels = thread->seen.labels;
        return task ? take(&task->unclaimed_ns, UINT64_MAX) : 0;
    }
    if (task && sight_activity_runs(thread->held.activity))
        thread->held.weight += take(&task->unclaimed_ns, sampler->interval_ns);
    else if (task && task->unclaimed_ns > unclaimed_limit_ns(sampler))
        write_unclaimed(sampler, thread, take(&task->unclaimed_ns, UINT64_MAX));
    return 0;
}

// The kernel counts every block, of which the samples see only some. One is spent on each wait for the GVL.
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
    return (uint32_t)SIGHT_MAX(unseen, began);
}

static void sample_thread(struct sight_poll_sampler *sampler, struct sampled *thread)
{
    struct sight_event *held = &thread->held;
    catch_up(sampler, thread);
    struct sight_event event = sight_observed_event(&thread->seen);
    bool changed = event.activity != held->activity || event.stack != held->stack || event.lock != held->lock;
    if (!held->thread && thread->seen.known.started_ns)
        thread->seen.known.started_ns = sampler->last_ns;
    uint64_t cpu_ns = claim_cpu(sampler, thread);
    uint32_t waits = claim_waits(thread, changed && (held->stack || held->activity != event.activity));
    if (changed || event.labels != held->labels || event.cause_thread != held->cause_thread ||
        event.cause_stack != held->cause_stack) {
        write_held(sampler, thread);
        *held = event;
        held->time_ns = sampler->last_ns;
    }
    thread->counted_ticks++;
    held->weight += cpu_ns;
    held->count += waits;
    held->samples += !thread->seen.unreadable;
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
        thread->held = (struct sight_event){
            .kind = SIGHT_EVENT_TIME,
            .thread = thread->seen.known.serial,
            .time_ns = sampler->last_ns,
            .weight = thread->seen.task ? take(&thread->seen.task->unclaimed_ns, UINT64_MAX) : 0,
        };
    }
    sampler->last_ns = until_ns;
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
        thread->running_stack = thread->running_labels = 0;
    }
}

void sight_poll_sampler_note_stall(struct sight_poll_sampler *sampler, uint64_t stall_ns)
{
    if (stall_ns <= unclaimed_limit_ns(sampler))
        return;
    sampler->stalled = true;
    SIGHT_EACH (entry, &sampler->observer.table.threads)
        sampled(*entry)->running_stack = sampled(*entry)->running_labels = 0;
}

bool sight_poll_sampler_tick(struct sight_poll_sampler *sampler, uint64_t missed, struct sight_error *err)
{
    struct sight_stream *stream = sampler->stream;
    uint64_t now_ns = sight_now_ns();
    follow_restart(sampler);
    sampler->late += SIGHT_MIN(missed, (now_ns - sampler->last_ns) / sampler->interval_ns);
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
    SIGHT_EACH (thread, &sampler->observer.awake)
        sample_thread(sampler, sampled(&(*thread)->known));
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
                      "microsecond count partly for their callers. --pause is exact.");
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
