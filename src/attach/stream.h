// One program's part of a recording that is made from outside, whichever engine samples it.
#pragma once

#include "attach/target.h"
#include "attach/threads.h"
#include "os/peak_watch.h"
#include "record/process_log.h"

struct sight_stream {
    struct sight_target *target;
    struct sight_catalog catalog;
    struct sight_writer *writer;
    // Grows whenever the stream starts afresh. All ids of the catalog are void then.
    uint32_t generation;
    // Totals, for the engine to add to. Each flush reads the CPU time; an engine that does so anyway may
    // advance it.
    struct sight_usage usage;
    uint64_t samples; // the engine's count, for showing progress
    bool unreadable;  // the engine's word that the program may be gone, so that the recorder looks at once
    void *engine_state;

    struct sight_process_info process;
    struct sight_process_log log;
    struct sight_rss_gauge rss;
    struct sight_peak_watch peak;
};

// Takes `target`, also on failure, and borrows the strings. NULL when out of memory.
struct sight_stream *sight_stream_create(struct sight_target *target, const char *engine, uint32_t rate_hz,
                                         const char *features);
// Accepts NULL.
void sight_stream_destroy(struct sight_stream *stream);
// Writes the thread, unless this generation has it as it is.
void sight_stream_thread(struct sight_stream *stream, struct sight_known_thread *thread);
// The peak RSS goes with the process, which may end before the next flush. This reads it whenever the process
// has worked for a moment.
void sight_stream_note_peak(struct sight_stream *stream, uint64_t now_ns);
// Adds the usage, the RSS and a changed title, and appends all that was written to `out`, as chunks.
bool sight_stream_flush(struct sight_stream *stream, uint64_t now_ns, struct sight_buffer *out);
// Whether the catalog has grown so large that it is time to restart.
bool sight_stream_is_full(const struct sight_stream *stream);
// After a flush: starts afresh with an empty catalog, so that what follows can be read by itself.
// `now_ns` is that of the flush.
bool sight_stream_restart(struct sight_stream *stream, uint64_t now_ns);
