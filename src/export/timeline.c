#include "export/timeline.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"

enum {
    LINUX_PID_MAX = 1 << 22
};

// No kinds stands for the view's metric.
static bool next_slice(const struct sight_view *view, uint32_t kinds, struct sight_slice *slice)
{
    if (!kinds)
        return sight_view_next_value(view, view->options.metric, slice);
    while (sight_view_next(view, slice)) {
        if (kinds & 1U << slice->event->kind)
            return true;
    }
    return false;
}

static int compare_times(const void *left, const void *right)
{
    const struct sight_slice *a = left;
    const struct sight_slice *b = right;
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns ? -1 : 1;
    return (a->next > b->next) - (a->next < b->next);
}

static void sort_by_time(struct sight_slices slices)
{
    for (size_t i = 1; i < slices.count; i++) {
        if (slices.items[i].time_ns < slices.items[i - 1].time_ns) {
            qsort(slices.items, slices.count, sizeof *slices.items, compare_times);
            return;
        }
    }
}

bool sight_timeline_init(struct sight_timeline *timeline, const struct sight_view *view, uint32_t kinds)
{
    size_t threads = (size_t)view->profile->threads.last + 1;
    *timeline = (struct sight_timeline){ .starts = calloc(threads + 2, sizeof *timeline->starts) };
    size_t *starts = timeline->starts;
    if (!starts)
        return false;
    // Counted two places up: summing moves a thread's start to one place up, and filling to its own.
    for (struct sight_slice slice = { 0 }; next_slice(view, kinds, &slice);)
        starts[slice.thread + 2]++;
    for (size_t i = 2; i < threads + 2; i++)
        starts[i] += starts[i - 1];
    timeline->all.count = starts[threads + 1];
    timeline->all.items = calloc(timeline->all.count + 1, sizeof *timeline->all.items);
    if (!timeline->all.items)
        return false;
    for (struct sight_slice slice = { 0 }; next_slice(view, kinds, &slice);)
        timeline->all.items[starts[slice.thread + 1]++] = slice;
    for (sight_id thread = 0; thread < threads; thread++)
        sort_by_time(sight_timeline_thread(timeline, thread));
    return true;
}

bool sight_timeline_init_values(struct sight_timeline *timeline, const struct sight_view *view)
{
    return sight_timeline_init(timeline, view, 0);
}

void sight_timeline_deinit(struct sight_timeline *timeline)
{
    free(timeline->all.items);
    free(timeline->starts);
    *timeline = (struct sight_timeline){ 0 };
}

enum sight_event_kind sight_state_source(struct sight_slices slices)
{
    SIGHT_EACH (slice, &slices) {
        if (slice->event->kind == SIGHT_EVENT_SPELL)
            return SIGHT_EVENT_SPELL;
    }
    return SIGHT_EVENT_TIME;
}

struct sight_state_title sight_state_title(enum sight_state state, enum sight_reason reason)
{
    struct sight_state_title title;
    bool plain = !reason || strcmp(sight_reason_name(reason), sight_state_name(state)) == 0;
    snprintf(title.text, sizeof title.text, "%s%s%s", sight_state_name(state), plain ? "" : ": ",
             plain ? "" : sight_reason_name(reason));
    return title;
}

uint64_t sight_sampling_interval_ns(const struct sight_profile *profile)
{
    uint64_t highest = 0;
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        uint64_t rate = strtoull(sight_process_property(profile, id, SIGHT_PROPERTY_RATE), NULL, 10);
        highest = SIGHT_MAX(highest, rate);
    }
    return highest ? SIGHT_SECOND / highest : 0;
}

static uint32_t claim(struct sight_table *taken, uint64_t wanted, uint32_t *spare)
{
    sight_id before = taken->last;
    if (wanted && wanted <= LINUX_PID_MAX && sight_table_intern(taken, &wanted) > before)
        return (uint32_t)wanted;
    return ++*spare;
}

bool sight_task_ids_init(struct sight_task_ids *ids, const struct sight_profile *profile)
{
    ids->pids = calloc((size_t)profile->processes.last + 1, sizeof *ids->pids);
    ids->tids = calloc((size_t)profile->threads.last + 1, sizeof *ids->tids);
    if (!ids->pids || !ids->tids)
        return false;
    struct sight_table taken = SIGHT_SET(uint64_t);
    uint32_t spare = LINUX_PID_MAX;
    ids->pids[0] = ids->tids[0] = ++spare;
    for (sight_id id = 1; id <= profile->processes.last; id++)
        ids->pids[id] = claim(&taken, sight_process_at(profile, id)->pid, &spare);
    // A main thread has its process's id.
    struct sight_table led = SIGHT_SET(uint64_t);
    for (sight_id id = 1; id <= profile->threads.last; id++) {
        const struct sight_thread *thread = sight_thread_at(profile, id);
        ids->tids[id] =
            thread->main ? claim(&led, thread->process, &spare) : claim(&taken, thread->tid, &spare);
        if (thread->main && ids->tids[id] == thread->process)
            ids->tids[id] = ids->pids[thread->process];
    }
    sight_table_deinit(&taken);
    sight_table_deinit(&led);
    return true;
}

void sight_task_ids_deinit(struct sight_task_ids *ids)
{
    free(ids->pids);
    free(ids->tids);
    *ids = (struct sight_task_ids){ 0 };
}

const char *sight_process_caption(const struct sight_profile *profile, sight_id process)
{
    bool known = process && process <= profile->processes.last;
    const char *title = known ? sight_process_property(profile, process, SIGHT_PROPERTY_TITLE) : "";
    return *title ? title : "ruby";
}
