// Writes a recording for each period into a spool, and keeps that within its size. The caller says when a
// period ends. These calls wait for the disk. Context: any one thread at a time.
#pragma once

#include "record/spool.h"

// Start with { .directory, .max_bytes }.
struct sight_rotation {
    const char *directory; // borrowed; it should be absolute
    uint64_t max_bytes;
    struct sight_appender file;
    enum {
        SIGHT_PERIOD_EMPTY, // it has no file yet
        SIGHT_PERIOD_WRITTEN,
        SIGHT_PERIOD_LOST,
    } period;
    bool has_tags; // so its recordings are of single requests, which are not rolled up
};

// Whether a period that has taken so many bytes should end early, so that the spool holds several.
bool sight_period_is_full(uint64_t bytes, uint64_t max_bytes);

// Creates the directory if need be, and fails unless recordings can be written there.
bool sight_rotation_check(const struct sight_rotation *rotation, struct sight_error *err);
// A period's first chunks begin its file, whose name has `tag` unless that is NULL. A failure, as on a full
// disk, costs the rest of the period, whose chunks would lack their definitions: they are dropped, and `err`
// is left alone.
bool sight_rotation_write(struct sight_rotation *rotation, const char *tag, struct sight_buffer *chunks,
                          struct sight_error *err);
// Finishes the period's file, if it has one, and makes room for the next, as record/upkeep.h does. Returns
// how many recordings went that no upload had dealt with.
size_t sight_rotation_end_period(struct sight_rotation *rotation);
// How much of the spool stays then.
uint64_t sight_rotation_kept_bytes(const struct sight_rotation *rotation);
// In a forked child. The period's file stays the parent's, which may have been in any of these calls.
void sight_rotation_forked(struct sight_rotation *rotation);
