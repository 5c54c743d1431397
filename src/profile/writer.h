// Turns one process's events into chunks. Events hold ids of the writer's catalog, and it writes each
// definition when an event first needs it, so several writers can share a catalog. Times are monotonic.
// Context: any one thread at a time.
#pragma once

#include "base/buffer.h"
#include "profile/catalog.h"
#include "profile/event.h"
#include "profile/pulse.h"

struct sight_process_info {
    uint64_t pid;
    uint64_t birth;      // the same in all streams of a process; the kernel's start time will do
    uint64_t image;      // thread serials are unique within it; a new value after exec
    uint64_t started_ns; // when its recording began
};

// May be written any number of times; the last name counts.
struct sight_thread_info {
    uint32_t serial; // what events give as `thread`; not 0
    uint32_t tid;
    uint32_t ractor; // 0 for the main Ractor
    bool main;
    uint64_t started_ns, ended_ns;  // 0: before the recording, and not yet
    const char *name, *ractor_name; // may be NULL
    sight_id origin;                // a function
};

struct sight_writer;

// Starts a stream. `catalog` must outlive the writer. NULL when out of memory.
struct sight_writer *sight_writer_create(const struct sight_catalog *catalog,
                                         const struct sight_process_info *process);
// Drops whatever was not flushed. Accepts NULL.
void sight_writer_destroy(struct sight_writer *writer);

void sight_writer_property(struct sight_writer *writer, const char *key, const char *value);
// Writes SIGHT_PROPERTY_HOST with this machine's name. Every sampler does, before its first flush.
void sight_writer_this_host(struct sight_writer *writer);
void sight_writer_thread(struct sight_writer *writer, const struct sight_thread_info *thread);
void sight_writer_event(struct sight_writer *writer, const struct sight_event *event);
void sight_writer_usage(struct sight_writer *writer, const struct sight_usage *usage);
void sight_writer_loss(struct sight_writer *writer, const char *reason, uint64_t samples);
// A sentence for the reader of the report.
void sight_writer_note(struct sight_writer *writer, const char *note);
// Says that the process's recording stops here in good order.
void sight_writer_end(struct sight_writer *writer);

// For times that are not this machine's: what makes them nanoseconds since the epoch.
void sight_writer_set_clock(struct sight_writer *writer, uint64_t epoch_offset_ns);

// A roll-up is one stream for many processes, whose times count from the epoch.
struct sight_rolled_info {
    uint64_t from_ns, to_ns;
    unsigned step, exactness; // the coarsest that its events were summed with
};

// Comes before all else.
void sight_writer_begin_rolled(struct sight_writer *writer, const struct sight_rolled_info *rolled);
// Says that the roll-up stands for that stream.
void sight_writer_holds(struct sight_writer *writer, uint64_t stream);
// Comes right after a flush.
void sight_writer_next_process(struct sight_writer *writer, const struct sight_process_info *process);
// Says which of the process's threads is meant by the serial `id` from now on.
void sight_writer_thread_key(struct sight_writer *writer, sight_id id, uint64_t image, uint32_t serial,
                             uint64_t image_ended_ns);
void sight_writer_pulse(struct sight_writer *writer, const struct sight_pulse *pulse);

// Appends what was written since the last flush to `out`, as whole chunks. The process counts as recorded
// up to `now_ns`. False when memory ran out, after which the stream is of no more use.
bool sight_writer_flush(struct sight_writer *writer, uint64_t now_ns, struct sight_buffer *out);
