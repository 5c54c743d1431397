// The words of flags and reports: states, reasons and metrics.
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "profile/event.h"

enum sight_state {
    SIGHT_STATE_RUBY,
    SIGHT_STATE_NATIVE,
    SIGHT_STATE_GC,
    SIGHT_STATE_STARVED,
    SIGHT_STATE_GVL,
    SIGHT_STATE_LOCK,
    SIGHT_STATE_IO,
    SIGHT_STATE_IDLE,
    SIGHT_STATE_UNKNOWN,
    SIGHT_STATES,
};

// Why a thread is blocked.
enum sight_reason {
    SIGHT_REASON_NONE,
    SIGHT_REASON_SLEEP,
    SIGHT_REASON_QUEUE,
    SIGHT_REASON_JOIN,
    SIGHT_REASON_MUTEX,
    SIGHT_REASON_CONDVAR,
    SIGHT_REASON_IO,
    SIGHT_REASONS,
};

enum sight_metric {
    SIGHT_METRIC_CPU,
    SIGHT_METRIC_WALL,
    SIGHT_METRIC_GC,
    SIGHT_METRIC_GVL_WAIT,
    SIGHT_METRIC_GVL_CAUSED,
    SIGHT_METRIC_FIBER_WAIT,
    SIGHT_METRIC_WAITS,
    SIGHT_METRIC_ALLOC_OBJECTS,
    SIGHT_METRIC_ALLOC_BYTES,
    SIGHT_METRIC_HEAP_OBJECTS,
    SIGHT_METRIC_HEAP_BYTES,
    SIGHT_METRIC_RETAINED_BYTES, // its stacks are paths from the roots
    SIGHT_METRIC_SAMPLES,        // imported counts of unknown unit
    SIGHT_METRICS,
};

enum sight_unit {
    SIGHT_UNIT_NANOSECONDS,
    SIGHT_UNIT_COUNT,
    SIGHT_UNIT_BYTES,
};

struct sight_metric_info {
    const char *name;  // as in --metric
    const char *title; // for headings, such as "GVL wait"
    enum sight_unit unit;
    const char *flag;           // of `rbsight run`, without which it is not recorded; NULL when it always is
    enum sight_event_kind kind; // of the events that add to it
};

extern const struct sight_metric_info sight_metrics[SIGHT_METRICS];

// Each is NULL past its last, so it also serves as an option's `choice`. No reason is "".
const char *sight_state_name(size_t state);
const char *sight_reason_name(size_t reason);
const char *sight_metric_name(size_t metric);
const char *sight_unit_name(size_t unit); // nanoseconds, count, bytes

// An unknown name is a usage error that lists the known ones.
bool sight_state_parse(const char *name, enum sight_state *state, struct sight_error *err);
bool sight_metric_parse(const char *name, enum sight_metric *metric, struct sight_error *err);

// A value for people to read, such as "1.25 s", "12,345" or "3.4 MB". Use `.text` within the expression.
struct sight_amount {
    char text[32];
};
struct sight_amount sight_amount(enum sight_unit unit, double value);
struct sight_amount sight_amount_ns(double ns);
struct sight_amount sight_amount_count(double count);
// A count for each request: with tenths below 10.
struct sight_amount sight_amount_mean(double count);
struct sight_amount sight_amount_bytes(double bytes);
struct sight_amount sight_amount_percent(double part, double whole, bool tenths);

// How far an estimate from so many samples may be off, as a share of itself: two standard errors.
// 0 for no samples, which is how measured values come.
double sight_margin(uint64_t samples);
