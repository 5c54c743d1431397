// The times that users give: seconds from the start, "-10m" from the end, a time of day, or ISO 8601.
#pragma once

#include <stdint.h>

#include "base/error.h"

// Nanoseconds since the epoch. An input without dates starts at 0.
struct sight_span {
    uint64_t from_ns, to_ns;
};

#define SIGHT_ALL_TIME ((struct sight_span){ 0, UINT64_MAX })

// The values of --from, --to and --at. Each may be NULL.
struct sight_times_asked {
    const char *from, *to, *at;
};

struct sight_window {
    struct sight_span span; // 0 and UINT64_MAX for ends that were not given
    uint64_t at_ns;         // 0 when it was not given
};

// `covered` is what the input covers, which an error names. A time of day is its last occurrence there, or
// else the nearest; for --to, it is the first after --from. A window may lie outside the input; --at may not.
bool sight_window_resolve(struct sight_window *window, const struct sight_times_asked *asked,
                          struct sight_span covered, struct sight_error *err);
