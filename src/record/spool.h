// A directory of bounded size with one recording for each period, which any number of processes share.
// A recording is locked while it is written or uploaded, so that of a killed process is simply finished.
// Context: any thread.
#pragma once

#include "base/array.h"
#include "record/appender.h"

#define SIGHT_SPOOL_DEFAULT_BYTES (UINT64_C(100) << 20)

// Whose recording it is. An upload prefers these to its own surroundings.
#define SIGHT_PROPERTY_SERVICE "service"
#define SIGHT_PROPERTY_RESOURCE "resource" // as in OTEL_RESOURCE_ATTRIBUTES

// Opens a new recording, named after the time, the host, this process and `tag`, which may be NULL.
// `directory` should be absolute, and is created if need be. os/directory.h says who may read them.
bool sight_spool_begin(const char *directory, const char *tag, struct sight_appender *file,
                       struct sight_error *err);
// Closes it, which makes it ready for upload. A forked child uses sight_appender_close on its parent's.
void sight_spool_end(struct sight_appender *file);
// Removes the oldest finished recordings until all fit in `max_bytes`. It touches only files that
// sight_spool_begin has named. Returns how many of them no upload had dealt with.
size_t sight_spool_trim(const char *directory, uint64_t max_bytes);
// What they take of that bound.
uint64_t sight_spool_bytes(const char *directory);
// Beyond this much of its bound, a spool's old periods are rolled up.
static inline uint64_t sight_roll_up_due_bytes(uint64_t max_bytes)
{
    return max_bytes / 4 * 3;
}
// How much of that bound a recording takes; 0 when it is gone.
uint64_t sight_spool_bytes_taken(const char *path);

struct sight_spool_names {
    char **items;
    size_t count, capacity;
};

// The recordings that sight_spool_begin has named, oldest first. Deinit is due either way.
bool sight_spool_list(const char *directory, struct sight_spool_names *names, struct sight_error *err);
void sight_spool_names_deinit(struct sight_spool_names *names);

// What the name of a recording says, to the millisecond.
struct sight_spool_name {
    uint64_t made_ns;  // since the epoch; for a roll-up, when its first period began
    uint64_t until_ns; // when a roll-up's last period ended; 0 for a period
    uint64_t writer;   // a hash that the periods of one process share
};

// False unless it is a name of a spool's own. Not for a sampler: the C library takes a lock.
bool sight_spool_read_name(const char *name, struct sight_spool_name *facts);
bool sight_spool_is_rolled(const char *name);
void sight_spool_name_rolled(struct sight_buffer *name, uint64_t from_ns, uint64_t until_ns, uint32_t random);

// Locks a finished recording. Returns the descriptor to release, or -1 when it is in use, gone or replaced.
int sight_spool_claim(const char *directory, const char *name);
void sight_spool_release(int claim);

// A hidden file beside a recording says how many of its parts each destination has had.
#define SIGHT_SPOOL_ALL_PARTS UINT32_MAX
uint32_t sight_spool_parts_sent(const char *directory, const char *name, uint64_t destination);
// Gives a number that recordings share if the same destinations have had them. False when one has had only a
// part.
bool sight_spool_receipts(const char *directory, const char *name, uint64_t *likeness);
bool sight_spool_note_sent(const char *directory, const char *name, uint64_t destination, uint32_t parts,
                           struct sight_error *err);
