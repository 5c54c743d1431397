#include "import/import.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/protobuf.h"
#include "import/pprof_reader.h"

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
    sight_pprof_read_numbers(reader, field->bytes, numbers);
    struct definition key = { .type = field->number, .id = numbers[PPROF_ID] };
    struct definition *row = sight_table_upsert(&reader->definitions, &key);
    if (row)
        row->bytes = field->bytes;
    return row != NULL;
}

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

// Such as "Array#each" or "Kernel#require [built in]", which has the library that defines it.
static bool is_method_name(const char *name)
{
    const char *rest = name + strcspn(name, " (");
    return *name >= 'A' && *name <= 'Z' && strpbrk(name, "#.") && !strstr(name, "+0x") &&
           (!*rest || strcmp(rest, " [built in]") == 0);
}

// pprof has no kinds of frame. Ruby's have no library, and its C methods no file either.
static sight_id read_line(struct reader *reader, struct sight_cursor message, sight_id library,
                          bool addressed)
{
    uint64_t line[FIELDS_MAX];
    uint64_t fields[FIELDS_MAX];
    sight_pprof_read_numbers(reader, message, line);
    const struct definition *definition = find(reader, PPROF_FUNCTION, line[PPROF_LINE_FUNCTION]);
    reader->malformed |= !definition && line[PPROF_LINE_FUNCTION];
    sight_pprof_read_numbers(reader, definition ? definition->bytes : (struct sight_cursor){ 0 }, fields);

    const char *text = sight_pprof_string_at(
        reader, fields[fields[PPROF_FUNCTION_NAME] ? PPROF_FUNCTION_NAME : PPROF_FUNCTION_SYSTEM_NAME]);
    struct sight_cursor name = sight_cursor_over(text, strlen(text));
    struct sight_function function = {
        .file = sight_import_strip_c_suffix(&name) ||
                        strcmp(sight_pprof_string_at(reader, fields[PPROF_FUNCTION_FILE]), "<C method>") == 0
                    ? 0
                    : sight_pprof_string_id(reader, fields[PPROF_FUNCTION_FILE]),
        .first_line = fields[PPROF_FUNCTION_FIRST_LINE] <= INT32_MAX ? fields[PPROF_FUNCTION_FIRST_LINE] : 0,
    };
    function.name = sight_intern_bytes(reader->catalog, name.at, name.left);
    const char *library_name = sight_string(reader->catalog, library);
    if (!library || (!addressed && strcmp(library_name, PPROF_RUBY_MAPPING_NAME) == 0) ||
        ends_with(sight_string(reader->catalog, function.file), ".rb")) {
        function.kind = function.file ? SIGHT_FRAME_RUBY : SIGHT_FRAME_C_METHOD;
    } else {
        bool kernel = strncmp(library_name, "[kernel", strlen("[kernel")) == 0;
        bool method = !addressed && !function.file && is_method_name(text);
        function.kind = kernel ? SIGHT_FRAME_KERNEL : method ? SIGHT_FRAME_C_METHOD : SIGHT_FRAME_NATIVE;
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
    sight_pprof_read_numbers(reader, location->bytes, fields);
    const struct definition *mapping = find(reader, PPROF_MAPPING, fields[PPROF_LOCATION_MAPPING]);
    sight_pprof_read_numbers(reader, mapping ? mapping->bytes : (struct sight_cursor){ 0 }, mapping_fields);
    sight_id library = sight_pprof_string_id(reader, mapping_fields[PPROF_MAPPING_FILE]);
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
    } rows[] = { { "ruby", SIGHT_ACTIVITY_HOLDING },   { "native", SIGHT_ACTIVITY_NATIVE },
                 { "gc", SIGHT_ACTIVITY_GC },          { "gvl", SIGHT_ACTIVITY_READY },
                 { "lock", SIGHT_ACTIVITY_BLOCKED },   { "io", SIGHT_ACTIVITY_BLOCKED },
                 { "idle", SIGHT_ACTIVITY_BLOCKED },   { "starved", SIGHT_ACTIVITY_STARVED },
                 { "unknown", SIGHT_ACTIVITY_UNKNOWN } };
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
    sight_pprof_read_numbers(reader, message, fields);
    const char *key = sight_pprof_string_at(reader, fields[PPROF_LABEL_KEY]);
    sight_id text = sight_pprof_string_id(reader, fields[PPROF_LABEL_TEXT]);
    // rperf, whose label this is, gives a state to all samples but those that ran Ruby.
    if (!origin->activity && strcmp(key, "thread_seq") == 0)
        origin->activity = SIGHT_ACTIVITY_HOLDING;
    if (!text && strcmp(key, "pid") == 0)
        origin->pid = fields[PPROF_LABEL_NUMBER];
    else if (!text && (strcmp(key, "thread_id") == 0 || strcmp(key, "thread_seq") == 0))
        origin->thread_number = fields[PPROF_LABEL_NUMBER];
    else if (strcmp(key, "thread") == 0 || strcmp(key, "thread name") == 0 || strcmp(key, "thread_name") == 0)
        origin->thread_name = text;
    else if (strcmp(key, "class") == 0 || strcmp(key, "allocation class") == 0)
        origin->class_name = text;
    else if (text && *key &&
             !sight_import_rperf_state(key, sight_string(reader->catalog, text), &origin->activity) &&
             (strcmp(key, "state") != 0 ||
              !activity_of(sight_string(reader->catalog, text), &origin->activity)))
        origin->labels = sight_intern_label(reader->catalog, origin->labels,
                                            sight_pprof_string_id(reader, fields[PPROF_LABEL_KEY]), text);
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
    // Wall time stands in for a missing CPU time, but not where the file says that the thread waited.
    bool waited = origin->activity == SIGHT_ACTIVITY_BLOCKED || origin->activity == SIGHT_ACTIVITY_READY;
    event.weight = waited && reader->cpu_is_wall ? 0 : values[ROLE_CPU];
    event.duration_ns = values[ROLE_WALL];
    event.samples = (uint32_t)SIGHT_MIN(values[ROLE_SAMPLES], UINT32_MAX);
    clock->elapsed_ns += event.duration_ns;
    add_event(reader, event, values[ROLE_WAITS]);

    event = base;
    event.kind = SIGHT_EVENT_FIBER_WAIT;
    event.duration_ns = values[ROLE_FIBER_WAIT];
    add_event(reader, event, 0);

    event = base;
    event.kind = SIGHT_EVENT_SAMPLES;
    event.weight = values[ROLE_UNITLESS];
    event.samples = (uint32_t)SIGHT_MIN(event.weight, UINT32_MAX);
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
    if (!sight_pprof_read_values(reader, values) || !read_stack(reader, &stack))
        return false;
    add_events(reader, &origin, stack, values);
    return true;
}

static bool read_profile(struct reader *reader)
{
    sight_pprof_read_numbers(reader, reader->file, reader->header);
    struct sight_cursor message = reader->file;
    for (struct sight_protobuf_field field; sight_protobuf_next(&message, &field);)
        reader->out_of_memory |= !index_field(reader, &field);
    if (!reader->malformed && (!reader->types.count || reader->types.count > TYPES_MAX))
        return sight_fail(reader->err, SIGHT_INVALID, "the pprof file has %zu sample types, not 1 to %d",
                          reader->types.count, TYPES_MAX);
    if (reader->header[PPROF_TIME] > SIGHT_INPUT_TOTAL_MAX)
        reader->header[PPROF_TIME] = 0;
    if (!reader->malformed)
        sight_pprof_choose_columns(reader);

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
