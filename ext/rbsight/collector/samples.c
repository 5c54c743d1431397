#include "collector/samples.h"

#include "collector/causes.h"
#include "collector/off_cpu.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/routines.h"
#include "sources/sources.h"

enum {
    HELD_MAX = 64 // beyond so many samples, the two ends are under one percent of the time
};
static const uint64_t hold_ns = SIGHT_SECOND;
static const int64_t imbalance_max_ns = 30 * SIGHT_MS;

// Its native frames go to the sessions that ask for them.
static void write_sample(struct sight_collector *collector, struct sight_ruby_thread *thread,
                         struct sight_weighted_sample sample)
{
    struct sight_event event =
        sight_time_event(collector, sample.activity, sample.time_ns, sample.wall_ns, sample.place);
    event.weight = sample.cpu_ns;
    event.samples = sample.observations;
    event.name = sample.routine ? sight_intern_string(&collector->names->catalog, sample.routine) : 0;
    sight_id mixed = sight_place_ids(collector->names, &sample.with_native).stack;
    sight_sessions_write(collector, thread, &event, 0, mixed ? SIGHT_FEATURE_NATIVE : 0);
    event.stack = mixed;
    if (mixed)
        sight_sessions_write(collector, thread, &event, SIGHT_FEATURE_NATIVE, 0);
}

// Shares `total_ns` in proportion to the amounts that `pick` gives. False when all of those are 0.
static bool scale(struct sight_thread_log *log, uint64_t *(*pick)(struct sight_weighted_sample *),
                  uint64_t total_ns)
{
    uint64_t sum_ns = 0;
    SIGHT_EACH (sample, &log->first_samples)
        sum_ns += *pick(sample);
    bool any = sum_ns != 0;
    SIGHT_EACH (sample, &log->first_samples) {
        uint64_t own_ns = *pick(sample);
        *pick(sample) = own_ns == sum_ns ? (own_ns ? total_ns : 0)
                                         : (uint64_t)((double)total_ns * (double)own_ns / (double)sum_ns);
        total_ns -= *pick(sample);
        sum_ns -= own_ns;
    }
    return any;
}

static uint64_t *cpu_of(struct sight_weighted_sample *sample)
{
    return &sample->cpu_ns;
}

static uint64_t *wall_of(struct sight_weighted_sample *sample)
{
    return &sample->wall_ns;
}

// The held samples also take `rest`, the time since the last of them, as far as they can.
static void write_first_samples(struct sight_collector *collector, struct sight_ruby_thread *thread,
                                struct sight_weighted_sample *rest)
{
    struct sight_thread_log *log = thread->log;
    if (!log->first_samples.count)
        return;
    SIGHT_EACH (sample, &log->first_samples) {
        rest->cpu_ns += sample->cpu_ns;
        rest->wall_ns += sample->wall_ns;
    }
    struct sight_weighted_sample *first = log->first_samples.items;
    uint64_t began_ns = first->time_ns - first->wall_ns;
    uint64_t interval_ns = SIGHT_SECOND / SIGHT_MAX(collector->rate_hz, 1U);
    // Each stands for one interval. The first has had only a part of it, and the kernel's tick makes the
    // others' longer or shorter, of which the shorter more often fit into a short life.
    SIGHT_EACH (sample, &log->first_samples) {
        if (sample->cpu_ns > interval_ns * 3 / 2 || (sample != first && sample->cpu_ns < interval_ns / 2))
            continue;
        if (sample->activity != SIGHT_ACTIVITY_NATIVE)
            sample->wall_ns = SIGHT_EXCESS(sample->wall_ns + interval_ns, sample->cpu_ns);
        sample->cpu_ns = interval_ns;
    }
    rest->cpu_ns = scale(log, cpu_of, rest->cpu_ns) ? 0 : rest->cpu_ns;
    rest->wall_ns = scale(log, wall_of, rest->wall_ns) ? 0 : rest->wall_ns;
    SIGHT_EACH (sample, &log->first_samples) {
        sample->time_ns = SIGHT_MAX(sample->time_ns, began_ns + sample->wall_ns);
        write_sample(collector, thread, *sample);
    }
    SIGHT_FREE(&log->first_samples);
    log->past_first_samples = true;
}

static struct sight_place with_native_frames(struct sight_collector *collector,
                                             const struct sight_capture *capture, struct sight_place place)
{
    const struct sight_cpu_body *body = sight_capture_body(capture);
    size_t size = capture->body_size - sizeof *body;
    const struct sight_feature *native =
        size && place.kept_stack ? sight_shared.features_on[SIGHT_ROW_NATIVE] : NULL;
    sight_id mixed =
        native ? native->sample_stack(collector->names, collector->feature_states[SIGHT_ROW_NATIVE],
                                      &capture->thread->log->stack.memo.builder.landmarks, body + 1, size)
               : 0;
    return sight_place_of(collector->names, mixed, 0);
}

// No safepoint lies inside a GC, so without signals its measured time is split off.
static void split_off_gc(struct sight_collector *collector, const struct sight_capture *capture,
                         struct sight_weighted_sample *sample)
{
    struct sight_thread_log *log = capture->thread->log;
    const struct sight_cpu_body *body = sight_capture_body(capture);
    if (!body->has_unseen_gc)
        log->gc_ns = body->gc_ns;
    uint64_t gc_ns = sight_take(&log->gc_ns, SIGHT_MIN(body->gc_ns, log->gc_ns + sample->cpu_ns));
    uint64_t wall_ns = SIGHT_MIN(gc_ns, sample->wall_ns);
    sample->cpu_ns -= gc_ns;
    sample->wall_ns -= wall_ns;
    if (gc_ns)
        write_sample(collector, capture->thread,
                     (struct sight_weighted_sample){ sample->time_ns - sample->wall_ns, gc_ns, wall_ns,
                                                     sample->place, .activity = SIGHT_ACTIVITY_GC });
}

static void balance_wall(struct sight_thread_log *log, const struct sight_weighted_sample *sample)
{
    int64_t balance_ns = log->wall_balance_ns + (int64_t)sample->wall_ns - (int64_t)sample->cpu_ns;
    log->wall_balance_ns = SIGHT_MAX(SIGHT_MIN(balance_ns, imbalance_max_ns), -imbalance_max_ns);
}

void sight_account_sample(struct sight_collector *collector, const struct sight_capture *capture,
                          struct sight_place place)
{
    struct sight_ruby_thread *thread = capture->thread;
    struct sight_thread_log *log = thread->log;
    const struct sight_cpu_body *body = sight_capture_body(capture);
    if (capture->has_stack && !capture->kept && !capture->fresh)
        place = sight_marker_place(collector->names, "(no Ruby code)");
    struct sight_weighted_sample sample = { .time_ns = capture->time_ns,
                                            .cpu_ns = sight_take(&log->cpu_ns, body->cpu_ns),
                                            .place = place,
                                            .with_native = with_native_frames(collector, capture, place),
                                            .activity = body->activity,
                                            .observations = 1 };
    if (body->activity == SIGHT_ACTIVITY_HOLDING)
        sample.routine = sight_routine_at(body->pc);
    if (!sample.routine && capture->has_leaf)
        sample.routine = SIGHT_ROUTINE_COMPILED;
    collector->sampled.ticks++;
    collector->sampled.tick_span_ns += sample.cpu_ns;
    // Without the GVL, the wall time comes with the wait.
    if (body->activity != SIGHT_ACTIVITY_NATIVE) {
        sample.wall_ns = sight_take(&log->held_ns, body->held_ns);
        uint64_t gap_ns = SIGHT_EXCESS(sample.wall_ns, sample.cpu_ns + sight_wall_owed_ns(log));
        sample.wall_ns -= sight_account_gap(collector, capture, place, gap_ns);
        if (collector->states->catch_up)
            balance_wall(log, &sample);
        log->last.held = place;
        log->sampled_ns = capture->time_ns;
        sight_causes_note_holder(collector, thread, capture->time_ns, place);
    }
    split_off_gc(collector, capture, &sample);
    log->last.ran = sample;
    if (log->past_first_samples || !SIGHT_PUSH(&log->first_samples, sample))
        write_sample(collector, thread, sample);
    else if (log->first_samples.count == HELD_MAX)
        write_first_samples(collector, thread, &(struct sight_weighted_sample){ 0 });
}

void sight_samples_settle(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns)
{
    if (thread->log->first_samples.count && now_ns >= thread->log->first_samples.items[0].time_ns + hold_ns)
        write_first_samples(collector, thread, &(struct sight_weighted_sample){ 0 });
}

static sight_addr block_of(const struct sight_collector *collector, const struct sight_ruby_thread *thread)
{
    struct sight_vm *vm = collector->names->vm;
    return vm && thread->address
               ? sight_vm_thread_block(vm, &(struct sight_vm_thread){ .address = thread->address })
               : 0;
}

// For a thread that has ended, and has `rest` left to write.
static void lend_or_borrow(struct sight_collector *collector, struct sight_ruby_thread *thread,
                           struct sight_weighted_sample *rest)
{
    struct sight_thread_log *log = thread->log;
    struct sight_spare_samples *spare = &collector->spare;
    uint64_t interval_ns = SIGHT_SECOND / SIGHT_MAX(collector->rate_hz, 1U);
    bool lends = log->first_samples.count == 1;
    uint64_t cpu_ns = rest->cpu_ns + (lends ? log->first_samples.items->cpu_ns : 0);
    bool borrows = !log->last.ran.observations && spare->count;
    // A helper may start threads of any role with one block, and those that last are no run of like jobs.
    bool brief = cpu_ns < 4 * interval_ns && thread->ended_ns < thread->started_ns + SIGHT_SECOND;
    sight_addr block = (lends || borrows) && brief ? block_of(collector, thread) : 0;
    if (block && lends)
        spare->latest[spare->count++ % SIGHT_COUNT(spare->latest)] =
            (struct sight_spare_sample){ block, rest->place, (int64_t)interval_ns - (int64_t)cpu_ns };
    struct sight_spare_sample *most = NULL;
    for (size_t i = 0; block && borrows && i < SIGHT_MIN(spare->count, SIGHT_COUNT(spare->latest)); i++) {
        if (spare->latest[i].block == block && (!most || spare->latest[i].spare_ns > most->spare_ns))
            most = &spare->latest[i];
    }
    if (most) {
        most->spare_ns -= (int64_t)cpu_ns;
        rest->place = log->last.held = most->place;
    }
}

void sight_samples_finish(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns)
{
    struct sight_thread_log *log = thread->log;
    struct sight_carrier *carrier = thread->carrier;
    if (log->stall.seen_ns)
        sight_account_stall(collector, thread, now_ns, carrier ? carrier->charged_cpu_ns : 0, NULL);
    // The time since the last sample has none of its own. That one's place is as likely as the next would be.
    struct sight_weighted_sample rest = log->last.ran;
    rest.activity = rest.activity ? rest.activity : SIGHT_ACTIVITY_HOLDING;
    rest.time_ns = now_ns;
    rest.observations = 0;
    rest.cpu_ns = sight_take(&log->cpu_ns, thread->cpu_ns);
    rest.wall_ns = sight_take(&log->held_ns, sight_held_ns(thread, now_ns));
    uint64_t starved_ns = sight_claim_starved(thread, now_ns, SIGHT_EXCESS(rest.wall_ns, rest.cpu_ns));
    sight_write_time(collector, thread, SIGHT_ACTIVITY_STARVED, now_ns, starved_ns, log->last.held);
    rest.wall_ns -= starved_ns;
    // No sample is evidence of where the thread slept.
    uint64_t unseen_ns = SIGHT_EXCESS(rest.wall_ns, rest.cpu_ns + 3 * SIGHT_WATCHDOG_NS);
    sight_write_time(collector, thread, SIGHT_ACTIVITY_HOLDING, now_ns, unseen_ns + log->stall.unseen_ns,
                     (struct sight_place){ 0 });
    rest.wall_ns -= unseen_ns;

    if (thread->phase == SIGHT_PHASE_ENDED)
        lend_or_borrow(collector, thread, &rest);
    write_first_samples(collector, thread, &rest);
    sight_write_time(collector, thread, SIGHT_ACTIVITY_HOLDING, now_ns, rest.wall_ns, log->last.held);
    rest.wall_ns = 0;
    if (rest.cpu_ns)
        write_sample(collector, thread, rest);
    log->stall.unseen_ns = 0;
    log->past_first_samples = false;
}
