// What a recording says of a process as a whole: its properties, its usage and its RSS. The process may be
// this one. Context: any one thread at a time.
#pragma once

#include <sys/types.h>

#include "profile/writer.h"

enum {
    SIGHT_TITLE_BYTES = 1024,
    SIGHT_RSS_EVENTS_MAX = 2,
};

// One for each writer, and kept when its stream starts afresh. The strings are borrowed, and may be NULL.
struct sight_process_log {
    pid_t pid;
    const char *ruby, *engine, *features;
    uint32_t rate_hz;
    struct sight_usage counted; // the totals that were written, or that count as before the recording
    char title[SIGHT_TITLE_BYTES];
};

// Writes the properties with which each stream begins.
void sight_process_log_begin(const struct sight_process_log *log, struct sight_writer *writer);
// Writes the title if it has changed. An empty one, as of a process that has ended, is no change.
void sight_process_log_title(struct sight_process_log *log, struct sight_writer *writer, const char *title);
// Writes by how much `totals` exceed those of the last call.
void sight_process_log_usage(struct sight_process_log *log, struct sight_writer *writer,
                             const struct sight_usage *totals);

// One for each process. Start with { .pid }.
struct sight_rss_gauge {
    pid_t pid;
    uint64_t peak_bytes; // as last written
};

// Fills `events` with the counters that the caller is to write, and gives their number: 0 when the process is
// gone.
size_t sight_rss_gauge_read(struct sight_rss_gauge *gauge, struct sight_catalog *catalog, uint64_t now_ns,
                            struct sight_event events[static SIGHT_RSS_EVENTS_MAX]);
// The same for the kernel's high-water mark alone, which the caller has read. False unless it has risen.
bool sight_rss_gauge_raise_peak(struct sight_rss_gauge *gauge, struct sight_catalog *catalog, uint64_t now_ns,
                                uint64_t peak_bytes, struct sight_event *event);
