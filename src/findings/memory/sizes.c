#include "findings/memory/sizes.h"

#include <string.h>

static int compare_levels(const void *left, const void *right)
{
    const struct sight_rss_level *a = left;
    const struct sight_rss_level *b = right;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static int compare_slices(const void *left, const void *right)
{
    const struct sight_slice *a = left;
    const struct sight_slice *b = right;
    int order = (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
    return order ? order : (a->next > b->next) - (a->next < b->next);
}

static bool gather(const struct sight_view *view, struct sight_sizes *all)
{
    bool whole = true;
    for (struct sight_slice slice = { 0 }; whole && sight_view_next_of(view, SIGHT_EVENT_COUNTER, &slice);) {
        struct sight_sizes *sizes = &all[slice.event->process];
        const char *name = sight_string(&view->profile->catalog, slice.event->name);
        bool is_level = strcmp(name, SIGHT_COUNTER_RSS) == 0;
        if (is_level || strcmp(name, SIGHT_COUNTER_PEAK_RSS) == 0)
            sizes->peak_bytes = SIGHT_MAX(sizes->peak_bytes, slice.weight);
        whole =
            !is_level || SIGHT_PUSH(&sizes->levels, (struct sight_rss_level){ slice.time_ns, slice.weight });
    }
    for (struct sight_slice slice = { 0 }; whole && sight_view_next_of(view, SIGHT_EVENT_PAGING, &slice);)
        whole = SIGHT_PUSH(&all[slice.event->process].pagings, slice);
    return whole;
}

static uint64_t range_of(const struct sight_sizes *sizes)
{
    uint64_t least_bytes = sizes->peak_bytes;
    SIGHT_EACH (level, &sizes->levels)
        least_bytes = SIGHT_MIN(least_bytes, level->bytes);
    return sizes->peak_bytes - least_bytes;
}

bool sight_sizes_each(const struct sight_view *view, uint64_t least_range_bytes, sight_sizes_visitor *visit,
                      void *context)
{
    if (!view->kind_counts[SIGHT_EVENT_PAGING])
        return true;
    sight_id last = view->profile->processes.last;
    struct sight_rss_readings readings;
    struct sight_sizes *all = calloc((size_t)last + 1, sizeof *all);
    bool whole = sight_rss_readings_init(&readings, view) && all && gather(view, all);
    for (sight_id id = 0; all && id <= last; id++) {
        struct sight_sizes *sizes = &all[id];
        if (whole && id && sizes->pagings.count && range_of(sizes) >= least_range_bytes) {
            sizes->view = view;
            sizes->process = id;
            sizes->from_ns = SIGHT_MAX(sight_process_at(view->profile, id)->started_ns, view->from_ns);
            sizes->to_ns = sizes->from_ns + sight_view_process_ns(view, id);
            sizes->readings = sight_rss_readings_of(&readings, id);
            qsort(sizes->levels.items, sizes->levels.count, sizeof *sizes->levels.items, compare_levels);
            qsort(sizes->pagings.items, sizes->pagings.count, sizeof *sizes->pagings.items, compare_slices);
            whole = visit(sizes, context);
        }
        SIGHT_FREE(&sizes->levels);
        SIGHT_FREE(&sizes->pagings);
    }
    free(all);
    SIGHT_FREE(&readings);
    return whole;
}
