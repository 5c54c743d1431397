#include "analysis/memory/readings.h"

#include <string.h>

static int compare_readings(const void *left, const void *right)
{
    const struct sight_rss_reading *a = left;
    const struct sight_rss_reading *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void add_counter(const struct sight_view *view, const struct sight_event *event,
                        struct sight_table *gathered)
{
    const char *name = sight_string(&view->profile->catalog, event->name);
    enum sight_rss_figure figure = 0;
    while (figure < SIGHT_RSS_FIGURES && strcmp(name, sight_rss_counter_name(figure)) != 0)
        figure++;
    struct sight_rss_reading *reading =
        sight_table_upsert(gathered, (uint64_t[]){ event->process, event->time_ns });
    if (!reading)
        return;
    // A later release may write figures that this one does not know.
    if (figure < SIGHT_RSS_FIGURES)
        sight_rss_set(&reading->figures, figure, event->weight);
    reading->attributes = event->attributes ? event->attributes : reading->attributes;
    reading->counters = event->count;
    reading->counters_seen++;
}

bool sight_rss_readings_init(struct sight_rss_readings *readings, const struct sight_view *view)
{
    *readings = (struct sight_rss_readings){ 0 };
    struct sight_table gathered =
        SIGHT_TABLE(struct sight_rss_reading, offsetof(struct sight_rss_reading, figures));
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_COUNTER, &slice);) {
        if (slice.event->count)
            add_counter(view, slice.event, &gathered);
    }
    bool whole = !gathered.failed;
    for (sight_id id = 1; whole && id <= gathered.last; id++) {
        const struct sight_rss_reading *reading = sight_table_row(&gathered, id);
        // Of a long input, a counter's highest values are kept without the rest of their readings.
        whole = reading->counters_seen < reading->counters || SIGHT_PUSH(readings, *reading);
    }
    sight_table_deinit(&gathered);
    if (readings->count)
        qsort(readings->items, readings->count, sizeof *readings->items, compare_readings);
    return whole;
}

static size_t count_before(const struct sight_rss_readings *readings, uint64_t process)
{
    size_t low = 0;
    for (size_t high = readings->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (readings->items[middle].process < process)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct sight_rss_readings sight_rss_readings_of(const struct sight_rss_readings *readings, sight_id process)
{
    size_t first = count_before(readings, process);
    size_t count = count_before(readings, (uint64_t)process + 1) - first;
    return (struct sight_rss_readings){ count ? readings->items + first : NULL, count, 0 };
}

const struct sight_rss_reading *sight_rss_last_reading(const struct sight_rss_readings *readings,
                                                       sight_id process)
{
    struct sight_rss_readings own = sight_rss_readings_of(readings, process);
    return own.count ? &own.items[own.count - 1] : NULL;
}
