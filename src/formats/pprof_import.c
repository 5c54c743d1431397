#include "formats/import.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/protobuf.h"
#include "formats/pprof_schema.h"

enum {
    FIELDS_MAX = 16, // the highest field number that is read, and one
    TYPES_MAX = 64,
    INLINED_MAX = 1024,
};

// What a sample's values can mean here.
enum role {
    ROLE_SAMPLES,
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

// The names of Go, which are ours too, and of Datadog.
static const struct {
    const char *names[3];
    bool time;
} roles[ROLES] = {
    [ROLE_SAMPLES] = { { "samples", "sample", "cpu-samples" }, false },
    [ROLE_CPU] = { { "cpu", "cpu-time" }, true },
    [ROLE_WALL] = { { "wall", "wall-time", "delay" }, true },
    [ROLE_WAITS] = { { "waits", "contentions" }, false },
    [ROLE_FIBER_WAIT] = { { "fiber_wait" }, true },
    [ROLE_ALLOC_OBJECTS] = { { "alloc_objects", "alloc-samples" }, false },
    [ROLE_ALLOC_BYTES] = { { "alloc_space", "alloc-size" }, false },
    [ROLE_HEAP_OBJECTS] = { { "inuse_objects", "heap-live-samples" }, false },
    [ROLE_HEAP_BYTES] = { { "inuse_space", "heap-live-size" }, false },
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
    uint64_t totals[ROLES];
    bool malformed, out_of_memory;
};

// The numbers of a message, by field.
static void read_numbers(struct reader *reader, struct sight_cursor message, uint64_t numbers[FIELDS_MAX])
{
    memset(numbers, 0, FIELDS_MAX * sizeof *numbers);
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);) {
        if (field.number < FIELDS_MAX)
            numbers[field.number] = field.value;
    }
    reader->malformed |= message.failed;
}

static sight_id string_id(struct reader *reader, uint64_t index)
{
    reader->malformed |= index >= reader->strings.count;
    return index < reader->strings.count ? reader->strings.items[index] : 0;
}

static const char *string_at(struct reader *reader, uint64_t index)
{
    return sight_string(reader->catalog, string_id(reader, index));
}

static struct definition *find(struct reader *reader, uint64_t type, uint64_t id)
{
    sight_id row = sight_table_find(&reader->definitions, &(struct definition){ .type = type, .id = id });
    return row ? sight_table_row(&reader->definitions, row) : NULL;
}

static bool index_field(struct reader *reader, const struct sight_protobuf_field *field)
{
    if (field->number == PPROF_STRING)
        return SIGHT_PUSH(&reader->strings,
                          sight_intern_bytes(reader->catalog, field->bytes.at, field->bytes.left));
    if (field->number == PPROF_SAMPLE_TYPE)
        return SIGHT_PUSH(&reader->types, field->bytes);
    if (field->number == PPROF_PERIOD_TYPE)
        reader->period_type = field->bytes;
    if (field->number < PPROF_MAPPING || field->number > PPROF_FUNCTION)
        return true;
    uint64_t numbers[FIELDS_MAX];
    read_numbers(reader, field->bytes, numbers);
    struct definition key = { .type = field->number, .id = numbers[PPROF_ID] };
    struct definition *row = sight_table_upsert(&reader->definitions, &key);
    if (row)
        row->bytes = field->bytes;
    return row != NULL;
}

// 0 for a unit that is not one of time.
static uint64_t nanoseconds_in(const char *unit)
{
    static const struct {
        const char *name, *symbol;
        uint64_t ns;
    } units[] = { { "nanosecond", "ns", 1 },
                  { "microsecond", "us", SIGHT_US },
                  { "millisecond", "ms", SIGHT_MS },
                  { "second", "s", SIGHT_SECOND } };
    for (size_t i = 0; i < SIGHT_COUNT(units); i++) {
        if (strncmp(unit, units[i].name, strlen(units[i].name)) == 0 || strcmp(unit, units[i].symbol) == 0)
            return units[i].ns;
    }
    return 0;
}

static void read_value_type(struct reader *reader, struct sight_cursor message, const char **type,
                            const char **unit)
{
    uint64_t numbers[FIELDS_MAX];
    read_numbers(reader, message, numbers);
    *type = string_at(reader, numbers[PPROF_VALUE_TYPE_TYPE]);
    *unit = string_at(reader, numbers[PPROF_VALUE_TYPE_UNIT]);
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
    uint64_t scale = nanoseconds_in(unit);
    if (strcmp(unit, "bytes") == 0) {
        reader->columns[ROLE_ALLOC_BYTES] = (struct column){ index, 1 };
        note(reader, "The pprof file's \"", type, "\" is shown as alloc-bytes.");
        return;
    }
    if (!scale && has_role(ROLE_SAMPLES, type) && reader->header[PPROF_PERIOD] <= UINT32_MAX)
        scale = reader->header[PPROF_PERIOD] * nanoseconds_in(period_unit);
    reader->columns[ROLE_CPU] = reader->columns[ROLE_WALL] =
        (struct column){ index, scale ? scale : SIGHT_US };
    note(reader, "The pprof file's \"", type,
         scale ? "\" is shown as CPU and as wall time."
               : "\" is not a time: each count is shown as one microsecond, as CPU and as wall time.");
}

static void choose_columns(struct reader *reader)
{
    struct column *columns = reader->columns;
    size_t fallback = reader->types.count - 1;
    bool known = false;
    for (size_t index = 0; index < reader->types.count; index++) {
        const char *type, *unit;
        read_value_type(reader, reader->types.items[index], &type, &unit);
        if (strcmp(type, string_at(reader, reader->header[PPROF_DEFAULT_SAMPLE_TYPE])) == 0)
            fallback = index;
        for (enum role role = 0; role < ROLES; role++) {
            if (has_role(role, type) && !columns[role].scale)
                columns[role] = (struct column){ index, roles[role].time ? nanoseconds_in(unit) : 1 };
            known |= role != ROLE_SAMPLES && columns[role].scale;
        }
    }
    if (!known) {
        adopt_column(reader, fallback);
    } else if (!columns[ROLE_CPU].scale != !columns[ROLE_WALL].scale) {
        enum role present = columns[ROLE_CPU].scale ? ROLE_CPU : ROLE_WALL;
        columns[ROLE_CPU] = columns[ROLE_WALL] = columns[present];
        note(reader, "The pprof file has only ", present == ROLE_CPU ? "CPU" : "wall",
             " time, which is shown as CPU and as wall time.");
    }
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

// pprof has no kinds of frame. Ruby's have no library, and its C methods no file either.
static sight_id read_line(struct reader *reader, struct sight_cursor message, sight_id library,
                          bool addressed)
{
    uint64_t line[FIELDS_MAX];
    uint64_t fields[FIELDS_MAX];
    read_numbers(reader, message, line);
    const struct definition *definition = find(reader, PPROF_FUNCTION, line[PPROF_LINE_FUNCTION]);
    reader->malformed |= !definition && line[PPROF_LINE_FUNCTION];
    read_numbers(reader, definition ? definition->bytes : (struct sight_cursor){ 0 }, fields);

    const char *text = string_at(
        reader, fields[fields[PPROF_FUNCTION_NAME] ? PPROF_FUNCTION_NAME : PPROF_FUNCTION_SYSTEM_NAME]);
    struct sight_cursor name = sight_cursor_over(text, strlen(text));
    struct sight_function function = {
        .file = sight_import_strip_c_suffix(&name) ? 0 : string_id(reader, fields[PPROF_FUNCTION_FILE]),
        .first_line = fields[PPROF_FUNCTION_FIRST_LINE] <= INT32_MAX ? fields[PPROF_FUNCTION_FIRST_LINE] : 0,
    };
    function.name = sight_intern_bytes(reader->catalog, name.at, name.left);
    const char *library_name = sight_string(reader->catalog, library);
    if (!library || (!addressed && strcmp(library_name, PPROF_RUBY_MAPPING_NAME) == 0) ||
        ends_with(sight_string(reader->catalog, function.file), ".rb")) {
        function.kind = function.file ? SIGHT_FRAME_RUBY : SIGHT_FRAME_C_METHOD;
    } else {
        bool kernel = strncmp(library_name, "[kernel", strlen("[kernel")) == 0;
        function.kind = kernel ? SIGHT_FRAME_KERNEL : SIGHT_FRAME_NATIVE;
        function.library = library;
    }
    return sight_import_frame(reader->import, function, function.file ? line[PPROF_LINE_NUMBER] : 0);
}

static sight_id address_frame(struct reader *reader, uint64_t address, sight_id library)
{
    char name[sizeof "0x" + 16];
    snprintf(name, sizeof name, "0x%" PRIx64, address);
    struct sight_function function = { .name = address ? sight_intern_string(reader->catalog, name) : 0,
                                       .library = library,
                                       .kind = SIGHT_FRAME_NATIVE };
    return sight_import_frame(reader->import, function, 0);
}

static void read_location(struct reader *reader, struct definition *location)
{
    uint64_t fields[FIELDS_MAX];
    uint64_t mapping_fields[FIELDS_MAX];
    read_numbers(reader, location->bytes, fields);
    const struct definition *mapping = find(reader, PPROF_MAPPING, fields[PPROF_LOCATION_MAPPING]);
    read_numbers(reader, mapping ? mapping->bytes : (struct sight_cursor){ 0 }, mapping_fields);
    sight_id library = string_id(reader, mapping_fields[PPROF_MAPPING_FILE]);
    uint64_t address = fields[PPROF_LOCATION_ADDRESS];

    location->first_frame = reader->frames.count;
    struct sight_cursor message = location->bytes;
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);) {
        if (field.number == PPROF_LOCATION_LINE)
            reader->out_of_memory |=
                !SIGHT_PUSH(&reader->frames, read_line(reader, field.bytes, library, address != 0));
    }
    if (reader->frames.count == location->first_frame)
        reader->out_of_memory |= !SIGHT_PUSH(&reader->frames, address_frame(reader, address, library));
    location->frame_count = reader->frames.count - location->first_frame;
}

static bool read_stack(struct reader *reader, sight_id *stack)
{
    size_t depth = 0;
    for (size_t i = reader->locations.count; i--;) {
        struct definition *location = find(reader, PPROF_LOCATION, reader->locations.items[i]);
        if (!location)
            return sight_fail(reader->err, SIGHT_INVALID,
                              "a sample of the pprof file has an unknown location");
        if (!location->frame_count)
            read_location(reader, location);
        depth += location->frame_count;
        if (depth > SIGHT_INPUT_DEPTH_MAX || location->frame_count > INLINED_MAX)
            return sight_fail(reader->err, SIGHT_INVALID,
                              "a stack has more frames than the limit of %d, or %d at one address",
                              SIGHT_INPUT_DEPTH_MAX, INLINED_MAX);
        for (size_t j = location->frame_count; j--;)
            *stack =
                sight_intern_stack(reader->catalog, *stack, reader->frames.items[location->first_frame + j]);
    }
    return true;
}

// What a sample's labels say.
struct origin {
    uint64_t pid, thread_number;
    sight_id thread_name, class_name, labels;
    enum sight_activity activity;
};

static bool activity_of(const char *state, enum sight_activity *activity)
{
    static const struct {
        const char *state;
        enum sight_activity activity;
    } rows[] = { { "ruby", SIGHT_ACTIVITY_HOLDING }, { "native", SIGHT_ACTIVITY_NATIVE },
                 { "gc", SIGHT_ACTIVITY_GC },        { "gvl", SIGHT_ACTIVITY_READY },
                 { "lock", SIGHT_ACTIVITY_BLOCKED }, { "io", SIGHT_ACTIVITY_BLOCKED },
                 { "idle", SIGHT_ACTIVITY_BLOCKED }, { "unknown", SIGHT_ACTIVITY_UNKNOWN } };
    for (size_t i = 0; i < SIGHT_COUNT(rows); i++) {
        if (strcmp(state, rows[i].state) == 0) {
            *activity = rows[i].activity;
            return true;
        }
    }
    return false;
}

static void read_label(struct reader *reader, struct sight_cursor message, struct origin *origin)
{
    uint64_t fields[FIELDS_MAX];
    read_numbers(reader, message, fields);
    const char *key = string_at(reader, fields[PPROF_LABEL_KEY]);
    sight_id text = string_id(reader, fields[PPROF_LABEL_TEXT]);
    if (!text && strcmp(key, "pid") == 0)
        origin->pid = fields[PPROF_LABEL_NUMBER];
    else if (!text && strcmp(key, "thread_id") == 0)
        origin->thread_number = fields[PPROF_LABEL_NUMBER];
    else if (strcmp(key, "thread") == 0 || strcmp(key, "thread name") == 0 || strcmp(key, "thread_name") == 0)
        origin->thread_name = text;
    else if (strcmp(key, "class") == 0 || strcmp(key, "allocation class") == 0)
        origin->class_name = text;
    else if (text && *key &&
             (strcmp(key, "state") != 0 ||
              !activity_of(sight_string(reader->catalog, text), &origin->activity)))
        origin->labels = sight_intern_label(reader->catalog, origin->labels,
                                            string_id(reader, fields[PPROF_LABEL_KEY]), text);
}

static sight_id add_thread(struct reader *reader, const struct origin *origin, uint64_t started_ns)
{
    struct sight_profile *profile = reader->import->profile;
    sight_id process = sight_import_process(reader->import, origin->pid, started_ns);
    sight_id id =
        process ? sight_profile_add_thread(profile, process, origin->thread_number, origin->thread_name) : 0;
    if (id) {
        struct sight_thread *thread = sight_thread_at(profile, id);
        thread->name = origin->thread_name;
        thread->main = origin->thread_name ? strcmp(sight_string(reader->catalog, thread->name), "main") == 0
                                           : !origin->thread_number;
    }
    return id;
}

static bool read_values(struct reader *reader, uint64_t values[ROLES])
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

static void add_event(struct reader *reader, struct sight_event event, uint64_t count)
{
    while (count || event.weight || event.duration_ns) {
        event.count = (uint32_t)SIGHT_MIN(count, UINT32_MAX);
        reader->out_of_memory |= !sight_import_event(reader->import, event);
        count -= event.count;
        event.weight = event.duration_ns = event.samples = 0;
    }
}

// Samples have no time, so a thread's are laid end to end.
static void add_events(struct reader *reader, const struct origin *origin, sight_id stack,
                       const uint64_t values[ROLES])
{
    uint64_t started_ns = reader->header[PPROF_TIME];
    sight_id thread = add_thread(reader, origin, started_ns);
    struct thread_clock *clock = thread ? sight_table_upsert(&reader->clocks, &thread) : NULL;
    reader->out_of_memory |= !clock;
    if (!clock)
        return;
    struct sight_event base = {
        .time_ns = started_ns, .thread = thread, .stack = stack, .labels = origin->labels
    };

    struct sight_event event = base;
    event.kind = SIGHT_EVENT_TIME;
    event.time_ns += clock->elapsed_ns;
    event.activity = values[ROLE_WAITS] && !origin->activity ? SIGHT_ACTIVITY_BLOCKED : origin->activity;
    event.weight = values[ROLE_CPU];
    event.duration_ns = values[ROLE_WALL];
    event.samples = (uint32_t)SIGHT_MIN(values[ROLE_SAMPLES], UINT32_MAX);
    clock->elapsed_ns += event.duration_ns;
    add_event(reader, event, values[ROLE_WAITS]);

    event = base;
    event.kind = SIGHT_EVENT_FIBER_WAIT;
    event.duration_ns = values[ROLE_FIBER_WAIT];
    add_event(reader, event, 0);

    base.name = origin->class_name;
    base.kind = SIGHT_EVENT_ALLOCATION;
    base.weight = values[ROLE_ALLOC_BYTES];
    add_event(reader, base, values[ROLE_ALLOC_OBJECTS]);
    base.kind = SIGHT_EVENT_HEAP;
    base.weight = values[ROLE_HEAP_BYTES];
    add_event(reader, base, values[ROLE_HEAP_OBJECTS]);
}

// Repeated numbers come packed or one to a field.
static void read_repeated(struct reader *reader, struct sight_protobuf_field field)
{
    do {
        if (field.type == SIGHT_WIRE_BYTES && !field.bytes.left)
            return;
        uint64_t number = field.type == SIGHT_WIRE_BYTES ? sight_cursor_varint(&field.bytes) : field.value;
        if (field.number == PPROF_SAMPLE_VALUES)
            reader->out_of_memory |=
                reader->values.count <= TYPES_MAX && !SIGHT_PUSH(&reader->values, number);
        else if (reader->locations.count <= SIGHT_INPUT_DEPTH_MAX)
            reader->out_of_memory |= !SIGHT_PUSH(&reader->locations, number);
        reader->malformed |= field.bytes.failed;
    } while (field.bytes.left);
}

static bool read_sample(struct reader *reader, struct sight_cursor message)
{
    struct origin origin = { 0 };
    reader->locations.count = reader->values.count = 0;
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);) {
        if (field.number == PPROF_SAMPLE_LOCATIONS || field.number == PPROF_SAMPLE_VALUES)
            read_repeated(reader, field);
        else if (field.number == PPROF_SAMPLE_LABEL)
            read_label(reader, field.bytes, &origin);
    }
    reader->malformed |= message.failed;
    uint64_t values[ROLES] = { 0 };
    sight_id stack = 0;
    if (!read_values(reader, values) || !read_stack(reader, &stack))
        return false;
    add_events(reader, &origin, stack, values);
    return true;
}

static bool read_profile(struct reader *reader)
{
    read_numbers(reader, reader->file, reader->header);
    struct sight_cursor message = reader->file;
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);)
        reader->out_of_memory |= !index_field(reader, &field);
    if (!reader->malformed && (!reader->types.count || reader->types.count > TYPES_MAX))
        return sight_fail(reader->err, SIGHT_INVALID, "the pprof file has %zu sample types, not 1 to %d",
                          reader->types.count, TYPES_MAX);
    if (reader->header[PPROF_TIME] > SIGHT_INPUT_TOTAL_MAX)
        reader->header[PPROF_TIME] = 0;
    if (!reader->malformed)
        choose_columns(reader);

    message = reader->file;
    for (struct sight_protobuf_field field;
         !reader->malformed && !reader->out_of_memory && sight_protobuf_next(&message, &field);) {
        if (field.number == PPROF_SAMPLE && !read_sample(reader, field.bytes))
            return false;
    }
    if (reader->out_of_memory)
        return sight_fail_memory(reader->err);
    return !reader->malformed || sight_fail(reader->err, SIGHT_INVALID, "the pprof file is cut or damaged");
}

// Only pprof has an empty first string in this field, and no text does, since that takes a NUL.
bool sight_pprof_recognize(struct sight_cursor bytes)
{
    for (struct sight_protobuf_field field; sight_protobuf_next(&bytes, &field);) {
        if (field.number == PPROF_STRING)
            return field.type == SIGHT_WIRE_BYTES && !field.bytes.left;
    }
    return false;
}

bool sight_pprof_read(const struct sight_import *import, struct sight_cursor bytes, struct sight_error *err)
{
    struct reader reader = {
        .import = import,
        .catalog = &import->profile->catalog,
        .err = err,
        .file = bytes,
        .definitions = SIGHT_TABLE(struct definition, offsetof(struct definition, bytes)),
        .clocks = SIGHT_TABLE(struct thread_clock, sizeof(sight_id)),
    };
    bool done = read_profile(&reader);
    SIGHT_FREE(&reader.strings);
    SIGHT_FREE(&reader.types);
    SIGHT_FREE(&reader.frames);
    SIGHT_FREE(&reader.locations);
    SIGHT_FREE(&reader.values);
    sight_table_deinit(&reader.definitions);
    sight_table_deinit(&reader.clocks);
    return done;
}
