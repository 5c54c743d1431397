#include "export/format.h"

#include <inttypes.h>
#include <stdio.h>

#include "export/holders.h"
#include "export/perfetto_packets.h"

enum {
    LANES_TRIED = 4,
    // However long the waits, the stack samples number at most twice the events, or else this.
    SAMPLES_FLOOR = 200000,
};

// A track within a thread or a process. Slices of a track may not overlap, so spans that do get more lanes.
struct lane {
    uint64_t parent;
    const char *name; // interned or constant
    uint64_t number;
    uint64_t track, busy_until_ns;
    uint64_t count, next; // in lane 0: how many there are, and which to try first
};

struct writer {
    const struct sight_view *view;
    const struct sight_profile *profile;
    struct sight_trace trace;
    struct sight_timeline values, events;
    struct sight_holder *holders; // of the events
    struct sight_task_ids ids;
    uint64_t *process_tracks, *thread_tracks; // 0 for those that are left out
    struct sight_table lanes;
    uint64_t last_flow;
};

static const char *string_at(const struct writer *writer, sight_id id)
{
    return sight_string(&writer->profile->catalog, id);
}

static bool is_running(const struct sight_slice *slice)
{
    return slice->state == SIGHT_STATE_RUBY || slice->state == SIGHT_STATE_NATIVE ||
           slice->state == SIGHT_STATE_GC;
}

static void declare_tracks(struct writer *writer)
{
    const struct sight_profile *profile = writer->profile;
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        if (sight_view_has_process(writer->view, id))
            writer->process_tracks[id] =
                sight_trace_process(&writer->trace, writer->ids.pids[id], sight_process_caption(profile, id));
    }
    for (sight_id id = 0; id <= profile->threads.last; id++) {
        uint32_t pid = writer->ids.pids[id ? sight_thread_at(profile, id)->process : 0];
        if (id ? writer->view->threads[id].selected : sight_timeline_thread(&writer->values, 0).count != 0)
            writer->thread_tracks[id] =
                sight_trace_thread(&writer->trace, pid, writer->ids.tids[id], writer->view->threads[id].name);
    }
}

// Both ends stand in the middle of the wait, the holder's first.
static void write_arrow(struct writer *writer, const struct sight_slice *wait, uint64_t start_ns)
{
    struct sight_trace *trace = &writer->trace;
    struct sight_holder holder = writer->holders[wait - writer->events.all.items];
    if (!holder.thread || !writer->thread_tracks[holder.thread] || wait->duration_ns < 2)
        return;
    bool gvl = wait->state == SIGHT_STATE_GVL;
    uint64_t middle_ns = start_ns + wait->duration_ns / 2;
    sight_trace_open(trace, SIGHT_TRACE_INSTANT, writer->thread_tracks[holder.thread], middle_ns - 1,
                     gvl ? "holds the GVL" : "holds the lock");
    sight_trace_stack(trace, holder.stack);
    sight_trace_flow(trace, ++writer->last_flow, false);
    sight_trace_close(trace);
    sight_trace_open(trace, SIGHT_TRACE_INSTANT, writer->thread_tracks[wait->thread], middle_ns,
                     gvl ? "waits for the GVL" : "waits for the lock");
    sight_trace_text(trace, "holder", writer->view->threads[holder.thread].name);
    if (holder.stack)
        sight_trace_text(trace, "holder's code",
                         string_at(writer, writer->view->code.stacks[holder.stack].site_method));
    sight_trace_flow(trace, writer->last_flow, true);
    sight_trace_close(trace);
}

static void begin_state(struct writer *writer, const struct sight_slice *slice, uint64_t start_ns)
{
    struct sight_trace *trace = &writer->trace;
    sight_trace_open(trace, SIGHT_TRACE_BEGIN, writer->thread_tracks[slice->thread], start_ns,
                     sight_state_title(slice->state, slice->reason).text);
    if (!is_running(slice))
        sight_trace_stack(trace, slice->event->stack);
    sight_trace_labels(trace, slice->event->labels);
    sight_trace_close(trace);
}

static bool continues(const struct sight_slice *slice, const struct sight_slice *previous)
{
    return slice->event->kind == SIGHT_EVENT_TIME && slice->state == previous->state &&
           slice->event->labels == previous->event->labels &&
           (is_running(slice) || (slice->stack == previous->stack && !slice->count));
}

// An event of sampled time is only near its place, and may overlap another. It then follows that one, which
// keeps the total of each state right.
static void write_states(struct writer *writer, sight_id thread)
{
    struct sight_slices slices = sight_timeline_thread(&writer->events, thread);
    enum sight_event_kind source = sight_state_source(slices);
    const struct sight_slice *open = NULL;
    uint64_t end_ns = 0;
    SIGHT_EACH (slice, &slices) {
        const struct sight_event *ahead = sight_timeline_ahead(&writer->events, slice);
        sight_trace_prefetch(&writer->trace, ahead->stack);
        sight_trace_prefetch(&writer->trace, ahead->cause_stack);
        __builtin_prefetch(&writer->view->code.stacks[ahead->cause_stack].site_method);
        if (slice->event->kind != source || !slice->duration_ns)
            continue;
        uint64_t start_ns = SIGHT_MAX(slice->time_ns, end_ns);
        if (!open || start_ns > end_ns || !continues(slice, open)) {
            if (open)
                sight_trace_end_slice(&writer->trace, writer->thread_tracks[thread], end_ns);
            begin_state(writer, slice, start_ns);
            open = slice;
        }
        write_arrow(writer, slice, start_ns);
        end_ns = start_ns + slice->duration_ns;
    }
    if (open)
        sight_trace_end_slice(&writer->trace, writer->thread_tracks[thread], end_ns);
}

// Valid until the next call. NULL when out of memory.
static struct lane *lane_at(struct writer *writer, uint64_t parent, const char *name, uint64_t number)
{
    return sight_table_upsert(&writer->lanes,
                              &(struct lane){ .parent = parent, .name = name, .number = number });
}

// Tries only a few lanes, in turn, so that thousands of fibers do not make this quadratic.
static struct lane *free_lane(struct writer *writer, uint64_t parent, const char *name, uint64_t time_ns)
{
    struct lane *first = lane_at(writer, parent, name, 0);
    if (!first)
        return NULL;
    for (uint64_t tried = 0; tried < SIGHT_MIN(first->count, LANES_TRIED); tried++) {
        struct lane *lane = lane_at(writer, parent, name, first->next++ % first->count);
        if (lane->busy_until_ns <= time_ns)
            return lane;
    }
    struct lane *lane = lane_at(writer, parent, name, first->count++);
    if (lane)
        lane->track = sight_trace_track(&writer->trace, parent, name);
    return lane;
}

static void write_span(struct writer *writer, const struct sight_slice *slice, const char *name)
{
    struct sight_trace *trace = &writer->trace;
    struct lane *lane = free_lane(writer, writer->thread_tracks[slice->thread], name, slice->time_ns);
    if (!lane)
        return;
    lane->busy_until_ns = slice->time_ns + slice->duration_ns;
    sight_trace_open(trace, slice->duration_ns ? SIGHT_TRACE_BEGIN : SIGHT_TRACE_INSTANT, lane->track,
                     slice->time_ns, name);
    sight_trace_stack(trace, slice->event->stack);
    sight_trace_labels(trace, slice->event->attributes);
    sight_trace_labels(trace, slice->event->labels);
    if (slice->count > 1)
        sight_trace_number(trace, "count", slice->count);
    if (slice->event->fiber)
        sight_trace_number(trace, "fiber", slice->event->fiber);
    sight_trace_close(trace);
    if (slice->duration_ns)
        sight_trace_end_slice(trace, lane->track, lane->busy_until_ns);
}

static void write_counter(struct writer *writer, const struct sight_slice *slice)
{
    uint64_t parent = writer->process_tracks[slice->event->process];
    const char *name = string_at(writer, slice->event->name);
    struct lane *lane = lane_at(writer, parent, name, 0);
    if (!lane)
        return;
    if (!lane->track)
        lane->track = sight_trace_counter_track(&writer->trace, parent, name);
    sight_trace_open(&writer->trace, SIGHT_TRACE_COUNTER, lane->track, slice->time_ns, NULL);
    sight_trace_value(&writer->trace, slice->weight);
    sight_trace_close(&writer->trace);
}

static void write_spans_and_counters(struct writer *writer)
{
    SIGHT_EACH (slice, &writer->events.all) {
        if (slice->event->kind == SIGHT_EVENT_SPAN)
            write_span(writer, slice, string_at(writer, slice->event->name));
        else if (slice->event->kind == SIGHT_EVENT_FIBER_WAIT)
            write_span(writer, slice, "fiber wait");
        else if (slice->event->kind == SIGHT_EVENT_CRASH)
            write_span(writer, slice, "crash");
        else if (slice->event->kind == SIGHT_EVENT_COUNTER)
            write_counter(writer, slice);
    }
}

static int compare_os_threads(const struct sight_event *a, const struct sight_event *b)
{
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->tid > b->tid) - (a->tid < b->tid);
}

static int compare_spells(const void *left, const void *right)
{
    const struct sight_slice *a = left;
    const struct sight_slice *b = right;
    int order = compare_os_threads(a->event, b->event);
    return order ? order : (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

// Which Ruby thread each native thread ran. This uses up the events.
static void write_os_threads(struct writer *writer)
{
    struct sight_slices spells = { writer->events.all.items, 0 };
    SIGHT_EACH (slice, &writer->events.all) {
        if (slice->event->kind == SIGHT_EVENT_SPELL && slice->event->tid && slice->duration_ns &&
            is_running(slice))
            spells.items[spells.count++] = *slice;
    }
    if (spells.count)
        qsort(spells.items, spells.count, sizeof *spells.items, compare_spells);
    uint64_t track = 0;
    uint64_t end_ns = 0;
    SIGHT_EACH (spell, &spells) {
        if (!track || compare_os_threads(spell[-1].event, spell->event) != 0) {
            char name[32];
            snprintf(name, sizeof name, "OS thread %" PRIu32, spell->event->tid);
            track = sight_trace_track(&writer->trace, writer->process_tracks[spell->event->process], name);
            end_ns = 0;
        }
        uint64_t start_ns = SIGHT_MAX(spell->time_ns, end_ns);
        end_ns = SIGHT_MAX(spell->time_ns + spell->duration_ns, start_ns);
        sight_trace_open(&writer->trace, SIGHT_TRACE_BEGIN, track, start_ns,
                         writer->view->threads[spell->thread].name);
        sight_trace_close(&writer->trace);
        sight_trace_end_slice(&writer->trace, track, end_ns);
    }
}

// How much of the metric one stack sample stands for.
static uint64_t choose_period(const struct writer *writer)
{
    uint64_t total = 0;
    uint64_t observations = 0;
    SIGHT_EACH (slice, &writer->values.all) {
        total += SIGHT_MIN(slice->value, UINT64_MAX - total);
        observations += SIGHT_MAX(slice->samples, 1);
    }
    bool time = sight_metrics[writer->view->options.metric].unit == SIGHT_UNIT_NANOSECONDS;
    uint64_t period = time ? sight_sampling_interval_ns(writer->profile) : 0;
    if (!period && observations)
        period = total / observations;
    uint64_t most = SIGHT_MAX(2 * writer->values.all.count, (size_t)SAMPLES_FLOOR);
    return SIGHT_MAX(period, total / most + 1);
}

// Perfetto's samples have no weight, so a thread gets one each time that it has gathered `period`.
static void write_samples(struct writer *writer, sight_id thread, uint64_t period)
{
    struct sight_slices slices = sight_timeline_thread(&writer->values, thread);
    uint32_t pid = writer->ids.pids[thread ? sight_thread_at(writer->profile, thread)->process : 0];
    uint64_t gathered = period / 2;
    SIGHT_EACH (slice, &slices) {
        sight_trace_prefetch(&writer->trace, sight_timeline_ahead(&writer->values, slice)->stack);
        uint64_t count = (gathered + slice->value) / period;
        gathered = (gathered + slice->value) % period;
        uint64_t span_ns = slice->event->kind == SIGHT_EVENT_HEAP ? 0 : slice->duration_ns;
        for (uint64_t i = 0; i < count; i++)
            sight_trace_sample(&writer->trace, pid, writer->ids.tids[thread],
                               slice->time_ns + span_ns / count * i, slice->stack);
    }
}

static void write_about(struct writer *writer, uint64_t period)
{
    struct sight_trace *trace = &writer->trace;
    const struct sight_metric_info *metric = &sight_metrics[writer->view->options.metric];
    sight_trace_open(trace, SIGHT_TRACE_INSTANT, sight_trace_track(trace, 0, "rbsight"),
                     writer->view->from_ns, "stack samples");
    sight_trace_text(trace, "metric", metric->name);
    sight_trace_text(trace, "unit", sight_unit_name(metric->unit));
    sight_trace_number(trace, "each", period);
    sight_trace_close(trace);
}

static bool write_file(struct writer *writer, struct sight_buffer *out)
{
    const struct sight_profile *profile = writer->profile;
    writer->process_tracks = calloc((size_t)profile->processes.last + 1, sizeof(uint64_t));
    writer->thread_tracks = calloc((size_t)profile->threads.last + 1, sizeof(uint64_t));
    if (!writer->process_tracks || !writer->thread_tracks ||
        !sight_trace_init(&writer->trace, &writer->view->code) ||
        !sight_task_ids_init(&writer->ids, profile) ||
        !sight_timeline_init_values(&writer->values, writer->view))
        return false;
    declare_tracks(writer);
    uint64_t period = choose_period(writer);
    write_about(writer, period);
    for (sight_id thread = 0; thread <= profile->threads.last; thread++)
        write_samples(writer, thread, period);
    sight_timeline_deinit(&writer->values);

    if (!sight_timeline_init(&writer->events, writer->view, SIGHT_KINDS_IN_TIME))
        return false;
    writer->holders = sight_find_holders(&writer->events, writer->view);
    if (!writer->holders)
        return false;
    for (sight_id thread = 1; thread <= profile->threads.last; thread++)
        write_states(writer, thread);
    write_spans_and_counters(writer);
    write_os_threads(writer);
    sight_timeline_deinit(&writer->events);
    return !writer->lanes.failed && sight_trace_finish(&writer->trace, out);
}

static bool write_perfetto(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct writer writer = {
        .view = view,
        .profile = view->profile,
        .lanes = SIGHT_TABLE(struct lane, offsetof(struct lane, track)),
    };
    bool done = write_file(&writer, out);
    sight_trace_deinit(&writer.trace);
    sight_timeline_deinit(&writer.values);
    sight_timeline_deinit(&writer.events);
    sight_task_ids_deinit(&writer.ids);
    sight_table_deinit(&writer.lanes);
    free(writer.holders);
    free(writer.process_tracks);
    free(writer.thread_tracks);
    return done || sight_fail_memory(err);
}

const struct sight_format sight_format_perfetto = {
    .name = "perfetto",
    .suffixes = { ".pftrace", ".perfetto-trace", ".perfetto" },
    .media_type = "application/octet-stream",
    .binary = true,
    .write = write_perfetto,
};
