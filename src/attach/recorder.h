// Records processes from outside: waits for each to become a Ruby, follows it through exec and into its
// children, lets an engine sample it, and gathers the chunks.
#pragma once

#include "attach/engine.h"

struct sight_recorder_options {
    const struct sight_engine *engine;
    struct sight_engine_options sampling;
    const char *forced_version; // may be NULL
    bool children;              // follow all descendants
    bool through_wrappers;      // for a command just started: follow the children of those that are no Ruby
    // A sentence for the user about one process: it has exited, exec'd, or cannot be read. May be NULL.
    void (*notify)(void *context, pid_t pid, const struct sight_error *what);
    void *context;
};

struct sight_recorder_counts {
    size_t followed, attached; // processes now
    size_t ever_attached;
    uint64_t samples;
};

struct sight_recorder;

// NULL on failure.
struct sight_recorder *sight_recorder_create(const struct sight_recorder_options *options,
                                             struct sight_error *err);
// Drops what was not flushed. Accepts NULL.
void sight_recorder_destroy(struct sight_recorder *recorder);
// Follows a process from now on, unless it does already. It need not be a Ruby yet.
bool sight_recorder_follow(struct sight_recorder *recorder, pid_t pid, struct sight_error *err);
// The same for one that is attached. Takes `target`, also on failure.
bool sight_recorder_adopt(struct sight_recorder *recorder, struct sight_target *target,
                          struct sight_error *err);

// Samples for a moment: 50 ms at most, and less when `deadline_ns` or a signal comes first.
bool sight_recorder_step(struct sight_recorder *recorder, uint64_t deadline_ns, struct sight_error *err);
struct sight_recorder_counts sight_recorder_counts(const struct sight_recorder *recorder);

enum sight_flush {
    SIGHT_FLUSH_CONTINUE,
    SIGHT_FLUSH_RESTART, // what comes after can be read by itself, as a new file
    SIGHT_FLUSH_END,     // stops following every process
};

// Appends the chunks of all that was sampled since the last flush to `out`. Due about once a second.
bool sight_recorder_flush(struct sight_recorder *recorder, enum sight_flush flush, struct sight_buffer *out,
                          struct sight_error *err);
