#include "findings/memory/censuses.h"

#include "base/clock.h"

enum {
    LEAST_RISES = 3,
    READINGS_FOR_A_LATE_START = 12,
};

static int compare_levels(const void *left, const void *right)
{
    const struct sight_level *a = left;
    const struct sight_level *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->method != b->method)
        return a->method < b->method ? -1 : 1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

static void gather(const struct sight_view *view, struct sight_table *levels)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_HEAP, &slice);) {
        struct sight_level key = { .time_ns = slice.time_ns, .process = slice.event->process };
        sight_table_intern(levels, &key);
        key.method = sight_site_method(view, slice.stack);
        struct sight_level *level = key.method ? sight_table_upsert(levels, &key) : NULL;
        if (!level)
            continue;
        level->bytes += slice.weight;
        level->objects += slice.count;
        level->samples += slice.samples;
        sight_squares_add(&level->squares, sight_slice_squares(&slice));
        if (slice.weight >= level->largest) {
            level->largest = slice.weight;
            level->stack = slice.stack;
            level->thread = slice.thread;
            level->class = slice.event->name;
        }
    }
}

bool sight_censuses_init(struct sight_censuses *censuses, const struct sight_view *view)
{
    struct sight_table *levels = &censuses->levels;
    *levels = SIGHT_TABLE(struct sight_level, offsetof(struct sight_level, bytes));
    gather(view, levels);
    if (levels->last)
        qsort(sight_table_row(levels, 1), levels->last, sizeof(struct sight_level), compare_levels);
    return !levels->failed;
}

void sight_censuses_deinit(struct sight_censuses *censuses)
{
    sight_table_deinit(&censuses->levels);
}

// The id of the first level that does not come before `key`.
static sight_id first_from(const struct sight_table *levels, struct sight_level key)
{
    sight_id low = 1;
    for (sight_id high = levels->last + 1; low < high;) {
        sight_id middle = low + (high - low) / 2;
        if (compare_levels(sight_table_row(levels, middle), &key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct sight_levels sight_levels_of(const struct sight_censuses *censuses, sight_id process, sight_id method)
{
    sight_id first =
        first_from(&censuses->levels, (struct sight_level){ .process = process, .method = method });
    sight_id end =
        first_from(&censuses->levels, (struct sight_level){ .process = process, .method = method + 1 });
    return (struct sight_levels){ end > first ? sight_table_row(&censuses->levels, first) : NULL,
                                  end - first };
}

struct sight_levels sight_levels_after(const struct sight_censuses *censuses, struct sight_levels levels)
{
    if (!censuses->levels.last)
        return (struct sight_levels){ 0 };
    const struct sight_level *first = sight_table_row(&censuses->levels, 1);
    const struct sight_level *next = levels.items ? levels.items + levels.count : first;
    return next < first + censuses->levels.last ? sight_levels_of(censuses, next->process, next->method)
                                                : (struct sight_levels){ 0 };
}

void sight_find_floors(struct sight_levels censuses, struct sight_levels levels, double *floors)
{
    for (size_t i = censuses.count; i--;) {
        while (levels.count && levels.items[levels.count - 1].time_ns > censuses.items[i].time_ns)
            levels.count--;
        bool present = levels.count && levels.items[levels.count - 1].time_ns == censuses.items[i].time_ns;
        double bytes = present ? (double)levels.items[levels.count - 1].bytes : 0;
        floors[i] = i + 1 < censuses.count ? SIGHT_MIN(bytes, floors[i + 1]) : bytes;
    }
}

double sight_rise_slope(struct sight_rise rise, size_t from, size_t to)
{
    return to > from ? (rise.bytes[to] - rise.bytes[from]) * (double)SIGHT_SECOND /
                           (double)(rise.times[to].time_ns - rise.times[from].time_ns)
                     : 0;
}

double sight_steady_rate(struct sight_rise rise, size_t readings)
{
    size_t last = rise.count - 1;
    size_t quarter = last / 4;
    size_t half = last / 2;
    size_t three_quarters = last * 3 / 4;
    bool late = sight_rise_slope(rise, quarter, half) <= 0;
    size_t from = late ? half : quarter;
    size_t rises = 0;
    for (size_t i = from; i < last; i++)
        rises += rise.bytes[i + 1] > rise.bytes[i];
    double rate = sight_rise_slope(rise, from, last);
    double growth = rise.bytes[last] - rise.bytes[from];
    bool steady = (!late || readings >= READINGS_FOR_A_LATE_START) && rises >= LEAST_RISES &&
                  sight_rise_slope(rise, half, three_quarters) > rate / 10 &&
                  sight_rise_slope(rise, three_quarters, last) > rate / 2.5;
    return steady && growth >= SIGHT_LEAST_GROWTH_BYTES && growth >= rise.bytes[last] / 20 ? rate : 0;
}
