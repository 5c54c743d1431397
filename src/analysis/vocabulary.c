#include "analysis/vocabulary.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/array.h"

const struct sight_metric_info sight_metrics[SIGHT_METRICS] = {
    [SIGHT_METRIC_CPU] = { "cpu", "CPU time", SIGHT_UNIT_NANOSECONDS, NULL, SIGHT_EVENT_TIME },
    [SIGHT_METRIC_WALL] = { "wall", "wall time", SIGHT_UNIT_NANOSECONDS, NULL, SIGHT_EVENT_TIME },
    [SIGHT_METRIC_GC] = { "gc", "GC time", SIGHT_UNIT_NANOSECONDS, NULL, SIGHT_EVENT_TIME },
    [SIGHT_METRIC_GVL_WAIT] = { "gvl-wait", "GVL wait", SIGHT_UNIT_NANOSECONDS, NULL, SIGHT_EVENT_TIME },
    [SIGHT_METRIC_GVL_CAUSED] = { "gvl-caused", "GVL wait caused", SIGHT_UNIT_NANOSECONDS, NULL,
                                  SIGHT_EVENT_TIME },
    [SIGHT_METRIC_FIBER_WAIT] = { "fiber-wait", "fiber wait", SIGHT_UNIT_NANOSECONDS, "--fibers",
                                  SIGHT_EVENT_FIBER_WAIT },
    [SIGHT_METRIC_WAITS] = { "waits", "waits", SIGHT_UNIT_COUNT, NULL, SIGHT_EVENT_TIME },
    [SIGHT_METRIC_ALLOC_OBJECTS] = { "alloc-objects", "allocated objects", SIGHT_UNIT_COUNT, "--alloc",
                                     SIGHT_EVENT_ALLOCATION },
    [SIGHT_METRIC_ALLOC_BYTES] = { "alloc-bytes", "allocated bytes", SIGHT_UNIT_BYTES, "--alloc",
                                   SIGHT_EVENT_ALLOCATION },
    [SIGHT_METRIC_HEAP_OBJECTS] = { "heap-objects", "live objects", SIGHT_UNIT_COUNT, "--heap",
                                    SIGHT_EVENT_HEAP },
    [SIGHT_METRIC_HEAP_BYTES] = { "heap-bytes", "live bytes", SIGHT_UNIT_BYTES, "--heap", SIGHT_EVENT_HEAP },
    [SIGHT_METRIC_RETAINED_BYTES] = { "retained-bytes", "retained bytes", SIGHT_UNIT_BYTES, "--heap",
                                      SIGHT_EVENT_HOLDER },
    [SIGHT_METRIC_SAMPLES] = { "samples", "samples", SIGHT_UNIT_COUNT, NULL, SIGHT_EVENT_SAMPLES },
};

const char *sight_state_name(size_t state)
{
    static const char *const names[SIGHT_STATES] = { "ruby", "native", "gc",   "starved", "gvl",
                                                     "lock", "io",     "idle", "unknown" };
    return state < SIGHT_STATES ? names[state] : NULL;
}

const char *sight_reason_name(size_t reason)
{
    static const char *const names[SIGHT_REASONS] = {
        "", "sleep", "queue", "join", "mutex", "condvar", "io"
    };
    return reason < SIGHT_REASONS ? names[reason] : NULL;
}

const char *sight_metric_name(size_t metric)
{
    return metric < SIGHT_METRICS ? sight_metrics[metric].name : NULL;
}

const char *sight_unit_name(size_t unit)
{
    static const char *const names[] = { "nanoseconds", "count", "bytes" };
    return unit < SIGHT_COUNT(names) ? names[unit] : NULL;
}

static bool parse(const char *noun, const char *(*name_of)(size_t), const char *name, size_t *index,
                  struct sight_error *err)
{
    char known[256] = "";
    for (*index = 0; name_of(*index); ++*index) {
        if (strcmp(name_of(*index), name) == 0)
            return true;
        size_t size = strlen(known);
        snprintf(known + size, sizeof known - size, "%s%s", size ? ", " : "", name_of(*index));
    }
    sight_fail(err, SIGHT_USAGE, "unknown %s \"%s\"", noun, name);
    return sight_advise(err, "The %ss are %s.", noun, known);
}

bool sight_state_parse(const char *name, enum sight_state *state, struct sight_error *err)
{
    size_t index;
    if (!parse("state", sight_state_name, name, &index, err))
        return false;
    *state = (enum sight_state)index;
    return true;
}

bool sight_metric_parse(const char *name, enum sight_metric *metric, struct sight_error *err)
{
    size_t index;
    if (!parse("metric", sight_metric_name, name, &index, err))
        return false;
    *metric = (enum sight_metric)index;
    return true;
}

static uint64_t rounded(double value)
{
    return value >= 0x1p63 ? UINT64_C(1) << 63 : value > 0 ? (uint64_t)(value + 0.5) : 0;
}

// Three digits in the first unit that they fit. Printed as integers, whatever locale the program has set.
static struct sight_amount scaled(double value, double step, const char *const *units, size_t unit_count)
{
    size_t unit = 0;
    for (; unit + 1 < unit_count && value >= 999.5; unit++)
        value /= step;
    int decimals = !unit || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2;
    uint64_t scale = decimals == 2 ? 100 : decimals == 1 ? 10 : 1;
    uint64_t digits = rounded(value * (double)scale);
    struct sight_amount amount;
    if (decimals)
        snprintf(amount.text, sizeof amount.text, "%u.%0*u %s", (unsigned)(digits / scale), decimals,
                 (unsigned)(digits % scale), units[unit]);
    else
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 " %s", digits, units[unit]);
    return amount;
}

struct sight_amount sight_amount_ns(double ns)
{
    static const char *const units[] = { "ns", "us", "ms", "s" };
    return ns > 0 ? scaled(ns, 1000, units, SIGHT_COUNT(units)) : (struct sight_amount){ "0 s" };
}

struct sight_amount sight_amount_bytes(double bytes)
{
    static const char *const units[] = { "B", "kB", "MB", "GB", "TB" };
    return scaled(bytes, 1000, units, SIGHT_COUNT(units));
}

struct sight_amount sight_amount_count(double count)
{
    char digits[24];
    int size = snprintf(digits, sizeof digits, "%" PRIu64, rounded(count));
    struct sight_amount amount = { "" };
    for (int i = 0, at = 0; i < size; i++) {
        if (i && (size - i) % 3 == 0)
            amount.text[at++] = ',';
        amount.text[at++] = digits[i];
    }
    return amount;
}

struct sight_amount sight_amount_mean(double count)
{
    uint64_t tenths = rounded(count * 10);
    struct sight_amount amount = sight_amount_count(count);
    if (tenths < 100)
        snprintf(amount.text, sizeof amount.text, "%u.%u", (unsigned)(tenths / 10), (unsigned)(tenths % 10));
    return amount;
}

struct sight_amount sight_amount(enum sight_unit unit, double value)
{
    if (unit == SIGHT_UNIT_NANOSECONDS)
        return sight_amount_ns(value);
    return unit == SIGHT_UNIT_BYTES ? sight_amount_bytes(value) : sight_amount_count(value);
}

struct sight_amount sight_amount_percent(double part, double whole, bool tenths)
{
    uint64_t digits = whole > 0 ? rounded(part / whole * (tenths ? 1000 : 100)) : 0;
    struct sight_amount amount;
    if (tenths)
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 ".%u%%", digits / 10, (unsigned)(digits % 10));
    else
        snprintf(amount.text, sizeof amount.text, "%" PRIu64 "%%", digits);
    return amount;
}

double sight_margin(uint64_t samples)
{
    return samples ? 2 / sqrt((double)samples) : 0;
}
