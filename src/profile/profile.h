// A recording in memory. Times are nanoseconds since its start, and ids index its catalog and tables.
#pragma once

#include "base/array.h"
#include "profile/catalog.h"
#include "profile/event.h"
#include "profile/pulse.h"

// A process keeps its row through exec.
struct sight_process {
    uint64_t pid;
    uint64_t birth;      // tells processes with one pid apart
    uint64_t rival_host; // a string; 0 unless a process of another host came first with this pid and birth
    uint64_t started_ns, ended_ns;
    struct sight_usage usage;
    sight_id properties; // a label set, with the last value of each SIGHT_PROPERTY_*
    bool finished;       // its sampler stopped in good order
};

// What a process was from one exec to the next.
struct sight_image {
    uint64_t image;
    uint64_t process;
    uint64_t ended_ns; // since the epoch
};

struct sight_thread {
    uint64_t image; // changes at exec
    sight_id process;
    uint32_t serial;               // within the image
    uint64_t started_ns, ended_ns; // the part of its life that was recorded
    sight_id name;                 // a string; 0 when the program gave it none
    sight_id origin;               // the function that it started in, if known
    uint32_t ractor;               // 0 for the main Ractor, else Ruby's id for it
    sight_id ractor_name;
    uint32_t tid; // the native thread that it last ran on
    bool main;    // the main thread of the main Ractor
};

struct sight_loss {
    sight_id reason; // a string, such as "buffer full"
    uint64_t samples;
};

struct sight_profile {
    struct sight_catalog catalog;
    struct sight_table processes, images, threads, losses;
    struct sight_table chunks;         // which have been counted
    struct sight_table rolled_streams; // ids of the streams that a roll-up in the input stands for
    struct sight_table pulses;
    struct sight_table notes;               // of string ids: what a reader of the report should know
    SIGHT_ARRAY(struct sight_event) events; // only roughly in the order of time
    uint64_t start_epoch_ns, duration_ns;
    uint64_t input_from_ns,
        input_to_ns;        // since the epoch: what the input covers, with files that were not read
    uint64_t damaged_bytes; // of the input, skipped
};

// False when out of memory; deinit is then still due.
bool sight_profile_init(struct sight_profile *profile);
void sight_profile_deinit(struct sight_profile *profile);
// Whether any table has run out of memory.
bool sight_profile_failed(const struct sight_profile *profile);

// These find or add a row, and give 0 when out of memory.
sight_id sight_profile_add_process(struct sight_profile *profile, uint64_t pid, uint64_t birth);
// For a process whose `host`, a string, may be known. One of an unknown host is taken for any host's.
sight_id sight_profile_add_process_of(struct sight_profile *profile, sight_id host, uint64_t pid,
                                      uint64_t birth);
sight_id sight_profile_add_thread(struct sight_profile *profile, sight_id process, uint64_t image,
                                  uint32_t serial);
void sight_profile_add_note(struct sight_profile *profile, const char *note);
void sight_profile_add_loss(struct sight_profile *profile, const char *reason, uint64_t samples);

// True the first time that it is asked about a chunk, in whichever file that comes.
bool sight_profile_claim_chunk(struct sight_profile *profile, uint64_t stream, uint32_t sequence);

// The ids of the streams of which a chunk was counted, some more than once; 0 past the last.
uint64_t sight_profile_stream_at(const struct sight_profile *profile, size_t index);
bool sight_profile_has_stream(const struct sight_profile *profile, uint64_t stream);

// Loaders fill in times since the epoch. Call this once, after the last of them: it finds the start and the
// duration, and makes all times relative to the start.
void sight_profile_finish(struct sight_profile *profile);

// Empty when the process lacks it.
const char *sight_process_property(const struct sight_profile *profile, sight_id process, const char *key);
// Whether it is from another tool's file.
bool sight_process_is_imported(const struct sight_profile *profile, sight_id process);

// Ids run from 1 to the table's `last`.
static inline struct sight_process *sight_process_at(const struct sight_profile *profile, sight_id id)
{
    return sight_table_row(&profile->processes, id);
}

static inline struct sight_thread *sight_thread_at(const struct sight_profile *profile, sight_id id)
{
    return sight_table_row(&profile->threads, id);
}
