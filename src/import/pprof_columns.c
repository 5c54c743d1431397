// Maps the sample types of a pprof file to metrics.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "import/pprof_reader.h"

// The names of Go, which are ours too, and of Datadog.
static const struct {
    const char *names[3];
    bool time;
} roles[ROLES] = {
    [ROLE_SAMPLES] = { { "samples", "sample", "cpu-samples" }, false },
    [ROLE_UNITLESS] = { { "samples" }, false },
    [ROLE_CPU] = { { "cpu", "cpu-time" }, true },
    [ROLE_WALL] = { { "wall", "wall-time", "delay" }, true },
    [ROLE_WAITS] = { { "waits", "contentions" }, false },
    [ROLE_FIBER_WAIT] = { { "fiber_wait" }, true },
    [ROLE_ALLOC_OBJECTS] = { { "alloc_objects", "alloc-samples" }, false },
    [ROLE_ALLOC_BYTES] = { { "alloc_space", "alloc-size" }, false },
    [ROLE_HEAP_OBJECTS] = { { "inuse_objects", "heap-live-samples" }, false },
    [ROLE_HEAP_BYTES] = { { "inuse_space", "heap-live-size" }, false },
};

static void read_value_type(struct reader *reader, struct sight_cursor message, const char **type,
                            const char **unit)
{
    uint64_t numbers[FIELDS_MAX];
    sight_pprof_read_numbers(reader, message, numbers);
    *type = sight_pprof_string_at(reader, numbers[PPROF_VALUE_TYPE_TYPE]);
    *unit = sight_pprof_string_at(reader, numbers[PPROF_VALUE_TYPE_UNIT]);
}

static bool has_role(enum role role, const char *type)
{
    for (size_t i = 0; i < SIGHT_COUNT(roles[role].names) && roles[role].names[i]; i++) {
        if (strcmp(type, roles[role].names[i]) == 0)
            return true;
    }
    return false;
}

static void note(struct reader *reader, const char *before, const char *name, const char *after)
{
    char text[256];
    snprintf(text, sizeof text, "%s%.80s%s", before, name, after);
    sight_profile_add_note(reader->import->profile, text);
}

// For a file with no type that we know, or only a count of samples.
static void adopt_column(struct reader *reader, size_t index)
{
    const char *type, *unit, *period_type, *period_unit;
    read_value_type(reader, reader->types.items[index], &type, &unit);
    read_value_type(reader, reader->period_type, &period_type, &period_unit);
    uint64_t scale = sight_import_unit_ns(unit);
    if (strcmp(unit, "bytes") == 0) {
        reader->columns[ROLE_ALLOC_BYTES] = (struct column){ index, 1 };
        note(reader, "The pprof file's \"", type, "\" is shown as alloc-bytes.");
        return;
    }
    if (!scale && has_role(ROLE_SAMPLES, type) && reader->header[PPROF_PERIOD] <= UINT32_MAX)
        scale = reader->header[PPROF_PERIOD] * sight_import_unit_ns(period_unit);
    if (scale)
        reader->columns[ROLE_CPU] = reader->columns[ROLE_WALL] = (struct column){ index, scale };
    else
        reader->columns[ROLE_UNITLESS] = (struct column){ index, 1 };
    note(reader, "The pprof file's \"", type,
         scale ? "\" is shown as CPU and as wall time."
               : "\" is not a time, and is shown as the metric `samples`.");
}

void sight_pprof_choose_columns(struct reader *reader)
{
    struct column *columns = reader->columns;
    size_t fallback = reader->types.count - 1;
    bool known = false;
    for (size_t index = 0; index < reader->types.count; index++) {
        const char *type, *unit;
        read_value_type(reader, reader->types.items[index], &type, &unit);
        if (strcmp(type, sight_pprof_string_at(reader, reader->header[PPROF_DEFAULT_SAMPLE_TYPE])) == 0)
            fallback = index;
        for (enum role role = 0; role < ROLES; role++) {
            if (role != ROLE_UNITLESS && has_role(role, type) && !columns[role].scale)
                columns[role] = (struct column){ index, roles[role].time ? sight_import_unit_ns(unit) : 1 };
            known |= role != ROLE_SAMPLES && columns[role].scale;
        }
    }
    if (!known) {
        adopt_column(reader, fallback);
    } else if (!columns[ROLE_CPU].scale != !columns[ROLE_WALL].scale) {
        enum role present = columns[ROLE_CPU].scale ? ROLE_CPU : ROLE_WALL;
        columns[ROLE_CPU] = columns[ROLE_WALL] = columns[present];
        reader->cpu_is_wall = present == ROLE_WALL;
        note(reader, "The pprof file has only ", present == ROLE_CPU ? "CPU" : "wall",
             " time, which is shown as CPU and as wall time.");
    }
}

bool sight_pprof_read_values(struct reader *reader, uint64_t values[ROLES])
{
    if (reader->values.count != reader->types.count)
        return sight_fail(reader->err, SIGHT_INVALID,
                          "a sample of the pprof file has %zu values for %zu types", reader->values.count,
                          reader->types.count);
    for (enum role role = 0; role < ROLES; role++) {
        struct column column = reader->columns[role];
        uint64_t value = column.scale ? reader->values.items[column.index] : 0;
        if (value > INT64_MAX)
            return sight_fail(reader->err, SIGHT_UNSUPPORTED, "the pprof file has negative values") ||
                   sight_advise(reader->err, "Give `rbsight diff` the two profiles, not their difference.");
        // Events count in 32 bits, so a higher count takes several, and this bounds how many.
        bool counted = role == ROLE_WAITS || role == ROLE_ALLOC_OBJECTS || role == ROLE_HEAP_OBJECTS;
        uint64_t limit = counted ? UINT64_C(1) << 48 : SIGHT_INPUT_TOTAL_MAX;
        if (value && value > (limit - reader->totals[role]) / column.scale)
            return sight_fail(reader->err, SIGHT_INVALID,
                              "the pprof file's %s values add up to more than the limit of %" PRIu64,
                              roles[role].names[0], limit);
        values[role] = value * column.scale;
        reader->totals[role] += values[role];
    }
    return true;
}
