#include "findings/heap_growth.h"

#include <string.h>

#include "base/clock.h"
#include "findings/blame.h"

enum {
    LEAST_CENSUSES = 4,
    LEAST_RISES = 3,
    LEAST_SAMPLES = 5,
    LEAST_GROWTH_BYTES = 1000000,
    CENSUSES_FOR_A_LATE_START = 12,
};

static const uint64_t LEAST_SPAN_NS = 2 * SIGHT_SECOND;

// What one method had alive at one census.
struct level {
    uint64_t time_ns;
    sight_id process, method;
    uint64_t bytes, objects, samples;
    struct sight_squares squares;
    uint64_t largest;
    sight_id stack, thread, class;
};

struct growth {
    sight_id method;
    struct level last; // summed over the processes in which it grows
    double bytes_per_second;
    size_t processes;
    bool unconfirmed; // by a major GC
};

static int compare_levels(const void *left, const void *right)
{
    const struct level *a = left;
    const struct level *b = right;
    if (a->process != b->process)
        return a->process < b->process ? -1 : 1;
    if (a->method != b->method)
        return a->method < b->method ? -1 : 1;
    return (a->time_ns > b->time_ns) - (a->time_ns < b->time_ns);
}

// Method 0 has a level at each census of a process, and sorts first.
static void gather(const struct sight_view *view, struct sight_table *levels)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_HEAP, &slice);) {
        struct level key = { .time_ns = slice.time_ns, .process = slice.event->process };
        sight_table_intern(levels, &key);
        key.method = sight_site_method(view, slice.stack);
        struct level *level = key.method ? sight_table_upsert(levels, &key) : NULL;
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

// The floor at a census is the least that is alive from then on: it ignores garbage that awaits collection.
static void find_floors(const struct level *censuses, size_t count, const struct level *first,
                        const struct level *end, double *floors)
{
    for (size_t i = count; i--;) {
        bool present = end > first && end[-1].time_ns == censuses[i].time_ns;
        double bytes = present ? (double)(--end)->bytes : 0;
        floors[i] = i + 1 < count ? SIGHT_MIN(bytes, floors[i + 1]) : bytes;
    }
}

static double slope(const struct level *censuses, const double *floors, size_t from, size_t to)
{
    return to > from ? (floors[to] - floors[from]) * (double)SIGHT_SECOND /
                           (double)(censuses[to].time_ns - censuses[from].time_ns)
                     : 0;
}

// A session's last census also counts the garbage that no GC has seen, which those before it leave out. So
// the last step is believed only as far as the steepest other one in the second half.
static void limit_last_floor(const struct level *censuses, double *floors, size_t count)
{
    size_t last = count - 1;
    double steepest = 0;
    for (size_t i = last / 2; i + 1 < last; i++)
        steepest = SIGHT_MAX(steepest, slope(censuses, floors, i, i + 1));
    double seconds = (double)(censuses[last].time_ns - censuses[last - 1].time_ns) / (double)SIGHT_SECOND;
    floors[last] = SIGHT_MIN(floors[last], floors[last - 1] + steepest * seconds);
}

// In bytes a second; 0 unless it rises in each of the last three quarters, and has not slowed much at the
// end. The first quarter may be the program's boot.
static double steady_rate(const struct level *censuses, const double *floors, size_t count)
{
    size_t last = count - 1;
    size_t quarter = last / 4;
    size_t half = last / 2;
    size_t three_quarters = last * 3 / 4;
    bool late = slope(censuses, floors, quarter, half) <= 0;
    size_t from = late ? half : quarter;
    size_t rises = 0;
    for (size_t i = from; i < last; i++)
        rises += floors[i + 1] > floors[i];
    double rate = slope(censuses, floors, from, last);
    double growth = floors[last] - floors[from];
    bool steady = (!late || count >= CENSUSES_FOR_A_LATE_START) && rises >= LEAST_RISES &&
                  slope(censuses, floors, half, three_quarters) > rate / 10 &&
                  slope(censuses, floors, three_quarters, last) > rate / 2.5;
    return steady && growth >= LEAST_GROWTH_BYTES && growth >= floors[last] / 20 ? rate : 0;
}

// A last tooth of a sawtooth rises too, but no higher than those in the middle of the recording.
static bool ends_at_a_new_peak(const struct level *first, const struct level *last, uint64_t start_ns)
{
    uint64_t quarter_ns = (last->time_ns - start_ns) / 4;
    for (const struct level *at = first; at < last; at++) {
        if (at->time_ns >= start_ns + quarter_ns && at->time_ns <= last->time_ns - quarter_ns &&
            at->bytes >= last->bytes - last->bytes / 50)
            return false;
    }
    return true;
}

static bool is_gc_of(const struct sight_catalog *catalog, const struct sight_event *span, sight_id process)
{
    return span->process == process && strcmp(sight_string(catalog, span->name), SIGHT_SPAN_GC) == 0;
}

static bool has(const struct sight_catalog *catalog, const struct sight_event *span, const char *key,
                const char *value)
{
    return strcmp(sight_string(catalog, sight_label_value(catalog, span->attributes, key)), value) == 0;
}

static bool is_major_marking(const struct sight_catalog *catalog, const struct sight_event *span)
{
    return has(catalog, span, "kind", "major") && has(catalog, span, "phase", "mark");
}

// A major GC marks in steps and frees nothing until the last, so it counts only once other GC work has
// followed. GC.start takes one step.
static uint64_t last_major_gc_ns(const struct sight_view *view, sight_id process)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint64_t other_work_ns = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (is_gc_of(catalog, slice.event, process) && !is_major_marking(catalog, slice.event))
            other_work_ns = SIGHT_MAX(other_work_ns, slice.time_ns);
    }
    uint64_t gc_ns = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (is_gc_of(catalog, slice.event, process) && is_major_marking(catalog, slice.event) &&
            (slice.time_ns <= other_work_ns || has(catalog, slice.event, "cause", "method")))
            gc_ns = SIGHT_MAX(gc_ns, slice.time_ns);
    }
    return gc_ns;
}

// The first census after the process's last major GC; 0 when it has had none.
static size_t after_last_major_gc(const struct sight_view *view, const struct level *censuses, size_t count)
{
    uint64_t gc_ns = last_major_gc_ns(view, censuses->process);
    size_t census = 0;
    while (census + 1 < count && censuses[census].time_ns < gc_ns)
        census++;
    return census;
}

// Old garbage, such as what a cache evicts, piles up until a major GC. So the rise must show before the last.
static bool outlasts_major_gc(const struct level *censuses, const double *floors, size_t after_gc,
                              double rate)
{
    return slope(censuses, floors, after_gc * 2 / 3, after_gc) > rate / 2.5;
}

// With no major GC just before the last census, a little growth in a short time is as likely to be old
// garbage. Ruby lets 16 MB of that pile up (RUBY_GC_OLDMALLOC_LIMIT).
static bool is_worth_a_guess(const struct level *last, uint64_t start_ns)
{
    return last->bytes >= 16 << 20 || last->time_ns - start_ns >= 10 * SIGHT_SECOND;
}

static void add_growth(struct sight_table *growths, const struct level *last, double rate, bool confirmed)
{
    struct growth *growth = sight_table_upsert(growths, &last->method);
    if (!growth)
        return;
    if (!growth->processes++) {
        growth->last = *last;
    } else {
        growth->last.bytes += last->bytes;
        growth->last.objects += last->objects;
        growth->last.samples += last->samples;
        sight_squares_add(&growth->last.squares, last->squares);
    }
    growth->bytes_per_second += rate;
    growth->unconfirmed |= !confirmed;
}

static void search(const struct sight_view *view, const struct level *levels, size_t level_count,
                   double *floors, struct sight_table *growths)
{
    const struct level *censuses = levels;
    size_t count = 0;
    size_t after_gc = 0;
    for (const struct level *first = levels, *end = levels; first < levels + level_count; first = end) {
        while (end < levels + level_count && end->process == first->process && end->method == first->method)
            end++;
        if (!first->method) {
            censuses = first;
            count = (size_t)(end - first);
            after_gc = after_last_major_gc(view, censuses, count);
            continue;
        }
        const struct level *last = end - 1;
        if (count < LEAST_CENSUSES || last->time_ns != censuses[count - 1].time_ns ||
            last->time_ns - censuses[0].time_ns < LEAST_SPAN_NS || last->bytes < LEAST_GROWTH_BYTES ||
            (last->samples && last->samples < LEAST_SAMPLES))
            continue;
        find_floors(censuses, count, first, end, floors);
        limit_last_floor(censuses, floors, count);
        double rate = steady_rate(censuses, floors, count);
        bool checked_by_gc = after_gc >= count / 2;
        if (rate > 0 && ends_at_a_new_peak(first, last, censuses[0].time_ns) &&
            (!checked_by_gc || outlasts_major_gc(censuses, floors, after_gc, rate)) &&
            (after_gc == count - 1 || is_worth_a_guess(last, censuses[0].time_ns)))
            add_growth(growths, last, rate, checked_by_gc);
    }
}

static bool report(const struct sight_view *view, const struct growth *growth,
                   struct sight_findings *findings)
{
    const struct level *last = &growth->last;
    struct sight_finding finding = {
        .kind = SIGHT_FINDING_HEAP_GROWTH,
        .count = last->objects,
        .bytes = last->bytes,
        .bytes_per_second = (uint64_t)SIGHT_MIN(growth->bytes_per_second, 0x1p63),
        .metric = SIGHT_METRIC_HEAP_BYTES,
        .thread = last->thread,
        .stack = last->stack,
    };
    struct sight_heap_growth facts = {
        .class_name = last->class,
        .processes = growth->processes,
        .unconfirmed = growth->unconfirmed,
        .samples = last->samples,
        .margin = sight_margin(sight_even_samples(last->objects, last->bytes, last->samples, last->squares)),
    };
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

bool sight_find_heap_growth(const struct sight_view *view, struct sight_findings *findings)
{
    struct sight_table levels = SIGHT_TABLE(struct level, offsetof(struct level, bytes));
    struct sight_table growths = SIGHT_TABLE(struct growth, sizeof(sight_id));
    gather(view, &levels);
    double *floors = calloc((size_t)levels.last + 1, sizeof *floors);
    if (floors && levels.last) {
        // No more is looked up in the table, so its rows may move.
        qsort(sight_table_row(&levels, 1), levels.last, sizeof(struct level), compare_levels);
        search(view, sight_table_row(&levels, 1), levels.last, floors, &growths);
    }
    bool whole = floors && !levels.failed && !growths.failed;
    for (sight_id id = 1; whole && id <= growths.last; id++)
        whole = report(view, sight_table_row(&growths, id), findings);
    free(floors);
    sight_table_deinit(&levels);
    sight_table_deinit(&growths);
    return whole;
}
