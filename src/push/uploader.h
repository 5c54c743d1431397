// Sends the finished recordings of a spool. A thread of its own looks for them, and has a helper process send
// them (push/pass.h). What cannot go now waits in the spool, also for a later process. Context: any thread.
#pragma once

#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>

#include "base/clock.h"
#include "base/error.h"

enum {
    SIGHT_UPLOADER_EXIT_SECONDS = 2
};

// Counts of recordings. Processes may share one, and then each trouble is logged by only one of them.
struct sight_push_tally {
    _Atomic uint64_t sent, dropped, retries;
    _Atomic uint32_t logged; // a bit for each kind of trouble, until a recording goes out again
};

struct sight_uploader_options {
    const char *destination; // KIND=URL, or KIND
    const char *service;     // overrides the recordings' and the environment's; may be NULL
    const char *directory;
    uint64_t scan_interval_ns;
    struct sight_push_tally *tally; // must stay valid until the process ends
    void (*log)(const char *line);  // called on any thread, with printable text
};

struct sight_uploader;

// Copies the options and reads the environment. It starts no thread.
struct sight_uploader *sight_uploader_create(const struct sight_uploader_options *options,
                                             struct sight_error *err);
// Starts the thread, unless this process has it already. One caller at a time.
void sight_uploader_start(struct sight_uploader *uploader);
// The same, and has it look for recordings now.
void sight_uploader_wake(struct sight_uploader *uploader);
// The CPU time of its thread in this process, and of that thread's helpers.
uint64_t sight_uploader_cpu_ns(const struct sight_uploader *uploader);
// Counts what sight_spool_trim has returned.
void sight_uploader_count_trimmed(struct sight_uploader *uploader, size_t count);
// If this process has started it, sends what it can, and returns within SIGHT_UPLOADER_EXIT_SECONDS. Then
// frees it.
void sight_uploader_finish(struct sight_uploader *uploader);
