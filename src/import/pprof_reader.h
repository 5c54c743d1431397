// What the two files of the pprof importer share.
#pragma once

#include <string.h>

#include "base/protobuf.h"
#include "import/import.h"
#include "profile/pprof_schema.h"

enum {
    FIELDS_MAX = 16, // the highest field number that is read, and one
    TYPES_MAX = 64,
    INLINED_MAX = 1024,
};

// What a sample's values can mean here.
enum role {
    ROLE_SAMPLES,
    ROLE_UNITLESS, // the file's only amount, of no unit that we know
    ROLE_CPU,
    ROLE_WALL,
    ROLE_WAITS,
    ROLE_FIBER_WAIT,
    ROLE_ALLOC_OBJECTS,
    ROLE_ALLOC_BYTES,
    ROLE_HEAP_OBJECTS,
    ROLE_HEAP_BYTES,
    ROLES,
};

struct column {
    size_t index;
    uint64_t scale; // to nanoseconds, objects or bytes; 0 when the file lacks it
};

// A mapping, a location or a function, under the file's id for it.
struct definition {
    uint64_t type, id;
    struct sight_cursor bytes;
    size_t first_frame, frame_count; // of a location, once it has been used
};

struct thread_clock {
    sight_id thread;
    uint64_t elapsed_ns;
};

struct reader {
    const struct sight_import *import;
    struct sight_catalog *catalog;
    struct sight_error *err;
    struct sight_cursor file;
    uint64_t header[FIELDS_MAX];
    SIGHT_ARRAY(sight_id) strings;
    SIGHT_ARRAY(struct sight_cursor) types;
    struct sight_cursor period_type;
    struct sight_table definitions, clocks;
    SIGHT_ARRAY(sight_id) frames; // of all locations, each leaf first
    SIGHT_ARRAY(uint64_t) locations;
    SIGHT_ARRAY(uint64_t) values;
    struct column columns[ROLES];
    bool cpu_is_wall; // the file has only wall time
    uint64_t totals[ROLES];
    bool malformed, out_of_memory;
};

// The numbers of a message, by field. These three mark the reader as malformed instead of failing.
static inline void sight_pprof_read_numbers(struct reader *reader, struct sight_cursor message,
                                            uint64_t numbers[FIELDS_MAX])
{
    memset(numbers, 0, FIELDS_MAX * sizeof *numbers);
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);) {
        if (field.number < FIELDS_MAX)
            numbers[field.number] = field.value;
    }
    reader->malformed |= message.failed;
}

static inline sight_id sight_pprof_string_id(struct reader *reader, uint64_t index)
{
    reader->malformed |= index >= reader->strings.count;
    return index < reader->strings.count ? reader->strings.items[index] : 0;
}

static inline const char *sight_pprof_string_at(struct reader *reader, uint64_t index)
{
    return sight_string(reader->catalog, sight_pprof_string_id(reader, index));
}

// Gives the file's sample types their roles.
void sight_pprof_choose_columns(struct reader *reader);
// The current sample's values by role, in nanoseconds, objects or bytes.
bool sight_pprof_read_values(struct reader *reader, uint64_t values[ROLES]);
