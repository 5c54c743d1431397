#include "profile/reader.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "profile/chunk.h"
#include "profile/step.h"
#include "profile/translation.h"

struct stream {
    uint64_t id;
    uint64_t image;
    uint64_t epoch_offset_ns;
    uint64_t next_sequence;
    uint64_t last_chunk; // by the reader's count
    bool ended;
    sight_id process;
    sight_id host;                                         // a string
    struct sight_translation ids[SIGHT_RECORD_THREAD + 1]; // by the type of record that defines them
};

enum {
    LOOKAHEAD = 16,
    // A stream that has ended or been succeeded, and is silent for so many chunks of others, will not go on.
    SILENT_CHUNKS = 1024,
};

struct sight_reader {
    struct sight_profile *profile;
    struct sight_catalog *catalog;
    struct sight_table streams;
    struct sight_chunk chunk;
    struct stream *stream;
    struct sight_buffer records;
    uint64_t chunks;
    uint64_t previous_end_ns, previous_stack;
    bool repeated; // the chunk has been counted, and only its ids are of use
    bool out_of_memory;
};

// Fields that a record leaves out at its end are zero.
static uint64_t field(struct sight_cursor *record)
{
    return record->left ? sight_cursor_varint(record) : 0;
}

static sight_id text(struct sight_reader *reader, struct sight_cursor bytes)
{
    return sight_intern_bytes(reader->catalog, bytes.at, bytes.left);
}

static void define(struct sight_reader *reader, enum sight_record_type type, uint64_t theirs, sight_id ours)
{
    reader->out_of_memory |= !sight_translation_define(&reader->stream->ids[type], (sight_id)theirs, ours);
}

// 0 when the chunk that defined it is missing.
static sight_id lookup(const struct sight_reader *reader, enum sight_record_type type, uint64_t theirs)
{
    return sight_translate(&reader->stream->ids[type], (sight_id)theirs);
}

static sight_id lookup_frame(struct sight_reader *reader, uint64_t theirs)
{
    sight_id frame = lookup(reader, SIGHT_RECORD_FRAME, theirs);
    return frame ? frame : sight_intern_marker(reader->catalog, SIGHT_MARKER_UNKNOWN);
}

static sight_id lookup_stack(struct sight_reader *reader, uint64_t theirs)
{
    sight_id stack = lookup(reader, SIGHT_RECORD_STACK, theirs);
    return stack || !theirs ? stack : sight_intern_stack(reader->catalog, 0, lookup_frame(reader, 0));
}

static sight_id lookup_thread(struct sight_reader *reader, uint64_t serial)
{
    sight_id thread = lookup(reader, SIGHT_RECORD_THREAD, serial);
    if (thread || !serial)
        return thread;
    thread = sight_profile_add_thread(reader->profile, reader->stream->process, reader->stream->image,
                                      (uint32_t)serial);
    define(reader, SIGHT_RECORD_THREAD, serial, thread);
    return thread;
}

static uint64_t epoch_ns(const struct sight_reader *reader, uint64_t monotonic_ns)
{
    return monotonic_ns + reader->stream->epoch_offset_ns;
}

static struct sight_process *current_process(const struct sight_reader *reader)
{
    return sight_process_at(reader->profile, reader->stream->process);
}

static void read_string(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t id = field(record);
    define(reader, SIGHT_RECORD_STRING, id, text(reader, *record));
}

static sight_id in_directory_of(struct sight_reader *reader, sight_id process, const char *file)
{
    const char *directory = sight_process_property(reader->profile, process, SIGHT_PROPERTY_DIRECTORY);
    char path[PATH_MAX];
    int size = snprintf(path, sizeof path, "%s/%s", strcmp(directory, "/") ? directory : "", file);
    return *directory && size < PATH_MAX ? sight_intern_string(reader->catalog, path) : 0;
}

// A path stays relative only if it is right from the first process's directory.
static void locate(struct sight_reader *reader, struct sight_function *function)
{
    const char *file = sight_string(reader->catalog, function->file);
    // Such as "(eval)", "<internal:kernel>" and "-e".
    if (function->kind != SIGHT_FRAME_RUBY || !*file || strchr("/(<-", *file)) {
        function->real_path = 0;
        return;
    }
    if (*sight_string(reader->catalog, function->real_path) != '/')
        function->real_path = in_directory_of(reader, reader->stream->process, file);
    if (function->real_path && function->real_path != in_directory_of(reader, 1, file)) {
        function->file = function->real_path;
        function->real_path = 0;
    }
}

static void read_function(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t id = field(record);
    struct sight_function function = { 0 };
    function.name = lookup(reader, SIGHT_RECORD_STRING, field(record));
    function.file = lookup(reader, SIGHT_RECORD_STRING, field(record));
    function.first_line = (uint32_t)field(record);
    uint64_t kind = field(record);
    function.kind = kind < SIGHT_FRAME_KINDS ? (uint32_t)kind : SIGHT_FRAME_MARKER;
    function.library = lookup(reader, SIGHT_RECORD_STRING, field(record));
    function.real_path = lookup(reader, SIGHT_RECORD_STRING, field(record));
    function.defined_name = lookup(reader, SIGHT_RECORD_STRING, field(record));
    locate(reader, &function);
    if (function.name)
        define(reader, SIGHT_RECORD_FUNCTION, id, sight_intern_function(reader->catalog, function));
}

static void read_frame(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t id = field(record);
    sight_id function = lookup(reader, SIGHT_RECORD_FUNCTION, field(record));
    if (function)
        define(reader, SIGHT_RECORD_FRAME, id,
               sight_intern_frame(reader->catalog, function, (uint32_t)field(record)));
}

static void read_stack(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t id = field(record);
    id = id || reader->chunk.version < SIGHT_FORMAT_ROLLED ? id : reader->previous_stack + 1;
    reader->previous_stack = id;
    sight_id parent = lookup_stack(reader, id - field(record));
    sight_id frame = lookup_frame(reader, field(record));
    define(reader, SIGHT_RECORD_STACK, id, sight_intern_stack(reader->catalog, parent, frame));
}

static void read_label(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t id = field(record);
    sight_id parent = lookup(reader, SIGHT_RECORD_LABEL, field(record));
    sight_id key = lookup(reader, SIGHT_RECORD_STRING, field(record));
    sight_id value = lookup(reader, SIGHT_RECORD_STRING, field(record));
    define(reader, SIGHT_RECORD_LABEL, id,
           key ? sight_intern_label(reader->catalog, parent, key, value) : parent);
}

static void read_process(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t pid = field(record);
    uint64_t birth = field(record);
    reader->stream->image = field(record);
    reader->previous_end_ns = field(record);
    reader->stream->process = sight_profile_add_process_of(reader->profile, reader->stream->host, pid, birth);
    if (!reader->stream->process || reader->repeated)
        return;
    struct sight_process *process = current_process(reader);
    uint64_t started_ns = epoch_ns(reader, reader->previous_end_ns);
    process->started_ns = process->ended_ns ? SIGHT_MIN(process->started_ns, started_ns) : started_ns;
    uint64_t written_ns = epoch_ns(reader, reader->chunk.monotonic_ns);
    process->ended_ns = SIGHT_MAX(process->ended_ns, written_ns);
    process->finished = false;
    struct sight_image key = { .image = reader->stream->image, .process = reader->stream->process };
    struct sight_image *image = sight_table_upsert(&reader->profile->images, &key);
    if (image)
        image->ended_ns = SIGHT_MAX(image->ended_ns, written_ns);
}

static void read_property(struct sight_reader *reader, struct sight_cursor *record)
{
    sight_id key = text(reader, sight_cursor_take(record, field(record)));
    struct sight_process *process = current_process(reader);
    process->properties =
        sight_intern_label(reader->catalog, process->properties, key, text(reader, *record));
}

static void read_thread(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t serial = field(record);
    bool main = field(record) != 0;
    // The main thread keeps its row through exec.
    if (main && !lookup(reader, SIGHT_RECORD_THREAD, serial))
        define(reader, SIGHT_RECORD_THREAD, serial,
               sight_profile_add_thread(reader->profile, reader->stream->process, 0, 0));
    sight_id id = lookup_thread(reader, serial);
    if (!id || reader->repeated)
        return;
    struct sight_thread *thread = sight_thread_at(reader->profile, id);
    thread->main = main;
    thread->tid = (uint32_t)field(record);
    thread->ractor = (uint32_t)field(record);
    uint64_t started_ns = field(record);
    uint64_t ended_ns = field(record);
    thread->started_ns = started_ns && !main ? epoch_ns(reader, started_ns) : 0;
    thread->ended_ns = ended_ns ? epoch_ns(reader, ended_ns) : 0;
    sight_id origin = lookup(reader, SIGHT_RECORD_FUNCTION, field(record));
    thread->origin = origin ? origin : thread->origin;
    thread->name = text(reader, sight_cursor_take(record, field(record)));
    thread->ractor_name = text(reader, *record);
}

static uint8_t step_of(uint64_t number)
{
    return (uint8_t)SIGHT_MIN(number, (uint64_t)SIGHT_STEP_LAST);
}

// Its stacks keep the stream's ids until the end of the chunk.
static void read_event(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t fields[SIGHT_FIELDS] = { 0 };
    for (size_t i = 0; i < SIGHT_FIELDS && record->left; i++)
        fields[i] = sight_cursor_varint(record);
    uint64_t time_ns =
        reader->previous_end_ns + (fields[SIGHT_FIELD_TIME] >> 1 ^ (0 - (fields[SIGHT_FIELD_TIME] & 1)));
    reader->previous_end_ns = time_ns + (fields[SIGHT_FIELD_STEP] ? 0 : fields[SIGHT_FIELD_DURATION]);
    if (fields[SIGHT_FIELD_KIND] >= SIGHT_EVENT_KINDS)
        return;

    uint64_t activity = fields[SIGHT_FIELD_ACTIVITY];
    struct sight_event event = {
        .kind = (uint8_t)fields[SIGHT_FIELD_KIND],
        .activity = activity < SIGHT_ACTIVITIES ? (uint8_t)activity : SIGHT_ACTIVITY_UNKNOWN,
        .time_ns = epoch_ns(reader, time_ns),
        .duration_ns = fields[SIGHT_FIELD_DURATION],
        .weight = fields[SIGHT_FIELD_WEIGHT],
        .count = (uint32_t)fields[SIGHT_FIELD_COUNT],
        .samples = (uint32_t)fields[SIGHT_FIELD_SAMPLES],
        .process = reader->stream->process,
        .fiber = (uint32_t)fields[SIGHT_FIELD_FIBER],
        .tid = (uint32_t)fields[SIGHT_FIELD_TID],
        .stack = (sight_id)fields[SIGHT_FIELD_STACK],
        .cause_stack = (sight_id)fields[SIGHT_FIELD_CAUSE_STACK],
        .labels = lookup(reader, SIGHT_RECORD_LABEL, fields[SIGHT_FIELD_LABELS]),
        .name = lookup(reader, SIGHT_RECORD_STRING, fields[SIGHT_FIELD_NAME]),
        .attributes = lookup(reader, SIGHT_RECORD_LABEL, fields[SIGHT_FIELD_ATTRIBUTES]),
        .lock = (uint32_t)fields[SIGHT_FIELD_LOCK],
        .longest_ns = fields[SIGHT_FIELD_LONGEST],
        .latency = (uint8_t)fields[SIGHT_FIELD_LATENCY],
        .repeats = (uint32_t)fields[SIGHT_FIELD_REPEATS],
        .requests = (uint32_t)fields[SIGHT_FIELD_REQUESTS],
        .step = step_of(fields[SIGHT_FIELD_STEP]),
        .drawn = fields[SIGHT_FIELD_DRAWN] != 0,
    };
    event.thread = lookup_thread(reader, fields[SIGHT_FIELD_THREAD]);
    event.cause_thread = lookup_thread(reader, fields[SIGHT_FIELD_CAUSE_THREAD]);
    if (event.thread || event.kind == SIGHT_EVENT_COUNTER || event.kind == SIGHT_EVENT_HOLDER ||
        event.kind == SIGHT_EVENT_HELD)
        reader->out_of_memory |= !SIGHT_PUSH(&reader->profile->events, event);
}

static void read_usage(struct sight_reader *reader, struct sight_cursor *record)
{
    struct sight_usage *usage = &current_process(reader)->usage;
    usage->cpu_ns += field(record);
    usage->overhead_cpu_ns += field(record);
    usage->ticks += field(record);
    usage->tick_span_ns += field(record);
}

static void read_loss(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t samples = field(record);
    sight_profile_add_loss(reader->profile, sight_string(reader->catalog, text(reader, *record)), samples);
}

static void read_note(struct sight_reader *reader, struct sight_cursor *record)
{
    sight_profile_add_note(reader->profile, sight_string(reader->catalog, text(reader, *record)));
}

static void read_end(struct sight_reader *reader, struct sight_cursor *record)
{
    (void)record;
    current_process(reader)->finished = true;
    reader->stream->ended = true;
}

static void read_holds(struct sight_reader *reader, struct sight_cursor *record)
{
    struct sight_profile *profile = reader->profile;
    while (record->left) {
        uint64_t stream = sight_cursor_fixed(record, sizeof stream);
        sight_id known = profile->rolled_streams.last;
        if (sight_table_intern(&profile->rolled_streams, &stream) > known &&
            sight_profile_has_stream(profile, stream))
            sight_profile_add_note(profile,
                                   "Some periods count twice: they came before the roll-up that holds "
                                   "them, in an input that cannot be read ahead.");
    }
}

static void read_thread_key(struct sight_reader *reader, struct sight_cursor *record)
{
    uint64_t id = field(record);
    struct sight_image key = { .image = field(record), .process = reader->stream->process };
    define(reader, SIGHT_RECORD_THREAD, id,
           sight_profile_add_thread(reader->profile, reader->stream->process, key.image,
                                    (uint32_t)field(record)));
    uint64_t ended_ns = field(record);
    struct sight_image *image = sight_table_upsert(&reader->profile->images, &key);
    if (image)
        image->ended_ns = SIGHT_MAX(image->ended_ns, ended_ns);
}

static void read_pulse(struct sight_reader *reader, struct sight_cursor *record)
{
    struct sight_pulse pulse = { .epoch_ns = field(record) * SIGHT_SECOND };
    pulse.step = step_of(field(record));
    pulse.endpoint = lookup(reader, SIGHT_RECORD_STRING, field(record));
    pulse.requests = field(record);
    pulse.cost_ns = field(record);
    if (pulse.endpoint && pulse.step)
        sight_pulses_add(&reader->profile->pulses, pulse);
}

static void (*const record_readers[])(struct sight_reader *, struct sight_cursor *) = {
    [SIGHT_RECORD_STRING] = read_string,
    [SIGHT_RECORD_FUNCTION] = read_function,
    [SIGHT_RECORD_FRAME] = read_frame,
    [SIGHT_RECORD_STACK] = read_stack,
    [SIGHT_RECORD_LABEL] = read_label,
    [SIGHT_RECORD_PROCESS] = read_process,
    [SIGHT_RECORD_PROPERTY] = read_property,
    [SIGHT_RECORD_THREAD] = read_thread,
    [SIGHT_RECORD_EVENT] = read_event,
    [SIGHT_RECORD_USAGE] = read_usage,
    [SIGHT_RECORD_LOSS] = read_loss,
    [SIGHT_RECORD_NOTE] = read_note,
    [SIGHT_RECORD_END] = read_end,
    [SIGHT_RECORD_HOLDS] = read_holds,
    [SIGHT_RECORD_THREAD_KEY] = read_thread_key,
    [SIGHT_RECORD_PULSE] = read_pulse,
};

// Events name their stacks in no order. In a loop of their own, the lookups wait for memory together.
static void translate_stacks(struct sight_reader *reader, size_t first_event)
{
    const struct sight_translation *stacks = &reader->stream->ids[SIGHT_RECORD_STACK];
    struct sight_event *events = reader->profile->events.items;
    size_t count = reader->profile->events.count;
    for (size_t i = first_event; i < count; i++) {
        if (i + LOOKAHEAD < count) {
            sight_translation_prefetch(stacks, events[i + LOOKAHEAD].stack);
            sight_translation_prefetch(stacks, events[i + LOOKAHEAD].cause_stack);
        }
        events[i].stack = lookup_stack(reader, events[i].stack);
        events[i].cause_stack = lookup_stack(reader, events[i].cause_stack);
    }
}

// The process record comes before the property that says whose process it is.
static sight_id find_host(struct sight_reader *reader, struct sight_cursor records)
{
    while (records.left) {
        uint64_t type = sight_cursor_varint(&records);
        struct sight_cursor record = sight_cursor_take(&records, sight_cursor_varint(&records));
        if (type != SIGHT_RECORD_PROPERTY)
            continue;
        struct sight_cursor key = sight_cursor_take(&record, field(&record));
        if (key.left == strlen(SIGHT_PROPERTY_HOST) && memcmp(key.at, SIGHT_PROPERTY_HOST, key.left) == 0)
            return text(reader, record);
    }
    return 0;
}

static bool defines_id(uint64_t type)
{
    return type <= SIGHT_RECORD_PROCESS || type == SIGHT_RECORD_THREAD;
}

static void read_chunk(struct sight_reader *reader, struct sight_cursor records)
{
    if (sight_table_find(&reader->profile->rolled_streams, &reader->chunk.stream))
        return;
    reader->stream = sight_table_upsert(&reader->streams, &reader->chunk.stream);
    if (!reader->stream)
        return;
    if (!reader->stream->next_sequence)
        reader->stream->epoch_offset_ns = reader->chunk.epoch_ns - reader->chunk.monotonic_ns;
    // A roll-up's stream goes from process to process.
    if (!reader->stream->next_sequence || reader->chunk.version >= SIGHT_FORMAT_ROLLED) {
        sight_id host = find_host(reader, records);
        reader->stream->host = host ? host : reader->stream->host;
    }
    reader->stream->last_chunk = reader->chunks;
    reader->stream->ended = false;
    reader->previous_stack = 0;
    reader->repeated =
        !sight_profile_claim_chunk(reader->profile, reader->chunk.stream, reader->chunk.sequence);
    if (!reader->repeated && reader->chunk.sequence > reader->stream->next_sequence)
        sight_profile_add_note(reader->profile,
                               "Parts of the recording are missing: their time is left out, and "
                               "frames that they defined show as " SIGHT_MARKER_UNKNOWN ".");
    reader->stream->next_sequence =
        SIGHT_MAX(reader->stream->next_sequence, (uint64_t)reader->chunk.sequence + 1);

    size_t first_event = reader->profile->events.count;
    while (records.left) {
        uint64_t type = sight_cursor_varint(&records);
        struct sight_cursor record = sight_cursor_take(&records, sight_cursor_varint(&records));
        bool known = type < SIGHT_COUNT(record_readers) && record_readers[type] &&
                     (!reader->repeated || defines_id(type));
        if (known && !records.failed && (reader->stream->process || type == SIGHT_RECORD_PROCESS))
            record_readers[type](reader, &record);
    }
    translate_stacks(reader, first_event);
}

static void forget_ids(struct stream *stream)
{
    for (size_t type = 0; type < SIGHT_COUNT(stream->ids); type++)
        sight_translation_deinit(&stream->ids[type]);
}

struct sight_reader *sight_reader_create(struct sight_profile *profile)
{
    struct sight_reader *reader = malloc(sizeof *reader);
    if (reader)
        *reader = (struct sight_reader){ .profile = profile,
                                         .catalog = &profile->catalog,
                                         .streams = SIGHT_TABLE(struct stream, sizeof(uint64_t)) };
    return reader;
}

bool sight_reader_next(struct sight_reader *reader, struct sight_cursor *input, bool more_follows)
{
    struct sight_chunk chunk;
    if (reader->chunk.version > SIGHT_FORMAT_VERSION)
        sight_cursor_take(input, input->left);
    if (!sight_chunk_next(input, more_follows ? SIGHT_READER_RESERVE_BYTES : 0, &chunk, &reader->records,
                          &reader->profile->damaged_bytes))
        return false;
    reader->chunk = chunk;
    reader->chunks++;
    read_chunk(reader, sight_cursor_over(reader->records.bytes, reader->records.size));
    return true;
}

static void copy_ids(struct sight_translation *ids, struct sight_copy *copy,
                     sight_id (*copy_row)(struct sight_copy *, sight_id))
{
    for (size_t i = 0; i < sight_translation_count(ids); i++) {
        sight_id *ours = sight_translation_at(ids, i);
        *ours = copy_row(copy, *ours);
    }
}

void sight_reader_copy_ids(struct sight_reader *reader, struct sight_copy *copy)
{
    struct sight_table succeeded = SIGHT_SET(sight_id); // processes, of the streams that began later
    for (sight_id id = reader->streams.last; id; id--) {
        struct stream *stream = sight_table_row(&reader->streams, id);
        if ((stream->ended || sight_table_find(&succeeded, &stream->process)) &&
            reader->chunks - stream->last_chunk > SILENT_CHUNKS)
            forget_ids(stream);
        sight_table_intern(&succeeded, &stream->process);
        stream->host = sight_copy_string(copy, stream->host);
        copy_ids(&stream->ids[SIGHT_RECORD_STRING], copy, sight_copy_string);
        copy_ids(&stream->ids[SIGHT_RECORD_FUNCTION], copy, sight_copy_function);
        copy_ids(&stream->ids[SIGHT_RECORD_FRAME], copy, sight_copy_frame);
        copy_ids(&stream->ids[SIGHT_RECORD_STACK], copy, sight_copy_stack);
        copy_ids(&stream->ids[SIGHT_RECORD_LABEL], copy, sight_copy_labels);
    }
    sight_table_deinit(&succeeded);
}

static bool check(const struct sight_reader *reader, struct sight_error *err)
{
    if (!reader || reader->out_of_memory || reader->records.failed || reader->streams.failed ||
        sight_profile_failed(reader->profile))
        return sight_fail_memory(err);
    if (reader->chunk.version > SIGHT_FORMAT_VERSION) {
        sight_fail(err, SIGHT_UNSUPPORTED,
                   "the recording has format version %u, and this rbsight reads up to %d",
                   reader->chunk.version, SIGHT_FORMAT_VERSION);
        return sight_advise(err, "Upgrade rbsight.");
    }
    return reader->chunks ||
           sight_fail(err, SIGHT_INVALID, "the recording is cut or damaged, and no chunk of it is whole");
}

bool sight_reader_finish(struct sight_reader *reader, struct sight_error *err)
{
    bool whole = check(reader, err);
    if (!reader)
        return false;
    for (sight_id id = 1; id <= reader->streams.last; id++)
        forget_ids(sight_table_row(&reader->streams, id));
    sight_table_deinit(&reader->streams);
    sight_buffer_deinit(&reader->records);
    free(reader);
    return whole;
}

bool sight_recording_read(struct sight_profile *profile, const void *bytes, size_t size,
                          struct sight_error *err)
{
    struct sight_reader *reader = sight_reader_create(profile);
    struct sight_cursor input = sight_cursor_over(bytes, size);
    while (reader && sight_reader_next(reader, &input, false))
        continue;
    return sight_reader_finish(reader, err);
}
