// Instants for people and scripts to read, in the local zone. Not for a sampler: the C library takes a lock.
#pragma once

#include <stdint.h>

// Use `.text` within the expression.
struct sight_date {
    char text[96];
};

// "2026-12-25 14:05:30 to 14:10:00 CET". The end has its own date, and the start its own zone, if they
// differ.
struct sight_date sight_date_range(uint64_t from_epoch_ns, uint64_t to_epoch_ns);
// "2026-12-25T14:05:30+01:00", which --from, --to and --at take.
struct sight_date sight_date_iso(uint64_t epoch_ns);
// By a format of strftime.
__attribute__((format(strftime, 1, 0))) struct sight_date sight_date_as(const char *format,
                                                                        uint64_t epoch_ns);
