#include "findings/memory/method_growth.h"

#include <string.h>

#include "base/clock.h"

// A session's last census also counts the garbage that no GC has seen, which those before it leave out. So
// the last step is believed only as far as the steepest other one in the second half.
static double believed_last_floor(struct sight_rise rise)
{
    size_t last = rise.count - 1;
    double steepest = 0;
    for (size_t i = last / 2; i + 1 < last; i++)
        steepest = SIGHT_MAX(steepest, sight_rise_slope(rise, i, i + 1));
    double seconds = (double)(rise.times[last].time_ns - rise.times[last - 1].time_ns) / (double)SIGHT_SECOND;
    return SIGHT_MIN(rise.bytes[last], rise.bytes[last - 1] + steepest * seconds);
}

// A last tooth of a sawtooth rises too, but no higher than those in the middle of the recording.
static bool ends_at_a_new_peak(const struct sight_level *first, const struct sight_level *last,
                               uint64_t start_ns)
{
    uint64_t quarter_ns = (last->time_ns - start_ns) / 4;
    for (const struct sight_level *at = first; at < last; at++) {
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
static size_t after_last_major_gc(const struct sight_view *view, const struct sight_level *censuses,
                                  size_t count)
{
    uint64_t gc_ns = last_major_gc_ns(view, censuses->process);
    size_t census = 0;
    while (census + 1 < count && censuses[census].time_ns < gc_ns)
        census++;
    return census;
}

// With no major GC just before the last census, a little growth in a short time is as likely to be old
// garbage. Ruby lets 16 MB of that pile up (RUBY_GC_OLDMALLOC_LIMIT).
static bool is_worth_a_guess(const struct sight_level *last, uint64_t start_ns)
{
    return last->bytes >= 16 << 20 || last->time_ns - start_ns >= 10 * SIGHT_SECOND;
}

// Old garbage, such as what a cache evicts, piles up until a major GC. So the rise must show before the last.
static bool outlasts_major_gc(struct sight_rise rise, size_t after_gc, double rate)
{
    return sight_rise_slope(rise, after_gc * 2 / 3, after_gc) > rate / 2.5;
}

// Its rate is 0 when there is none.
static struct sight_method_growth growth_of(struct sight_levels censuses, struct sight_levels levels,
                                            size_t after_gc, double *floors)
{
    const struct sight_level *last = &levels.items[levels.count - 1];
    struct sight_method_growth growth = { .last = last, .confirmed = after_gc >= censuses.count / 2 };
    uint64_t start_ns = censuses.items->time_ns;
    if (censuses.count < SIGHT_LEAST_CENSUSES ||
        last->time_ns != censuses.items[censuses.count - 1].time_ns ||
        last->time_ns - start_ns < SIGHT_LEAST_GROWTH_NS || last->bytes < SIGHT_LEAST_GROWTH_BYTES ||
        (last->samples && last->samples < SIGHT_LEAST_GROWTH_SAMPLES))
        return growth;
    struct sight_rise rise = { censuses.items, floors, censuses.count };
    sight_find_floors(censuses, levels, floors);
    floors[censuses.count - 1] = believed_last_floor(rise);
    double rate = sight_steady_rate(rise, censuses.count);
    if (ends_at_a_new_peak(levels.items, last, start_ns) &&
        (!growth.confirmed || outlasts_major_gc(rise, after_gc, rate)) &&
        (after_gc == censuses.count - 1 || is_worth_a_guess(last, start_ns)))
        growth.bytes_per_second = rate;
    return growth;
}

bool sight_find_method_growths(const struct sight_view *view, const struct sight_censuses *censuses,
                               sight_method_growths *growths)
{
    double *floors = calloc((size_t)censuses->levels.last + 1, sizeof *floors);
    bool whole = floors;
    struct sight_levels times = { 0 };
    size_t after_gc = 0;
    for (struct sight_levels levels = { 0 };
         whole && (levels = sight_levels_after(censuses, levels)).count;) {
        if (!levels.items->method) {
            times = levels;
            after_gc = after_last_major_gc(view, times.items, times.count);
        } else if (times.count) {
            struct sight_method_growth growth = growth_of(times, levels, after_gc, floors);
            whole = growth.bytes_per_second <= 0 || SIGHT_PUSH(growths, growth);
        }
    }
    free(floors);
    return whole;
}
