#include "profile/writer.h"

#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "profile/chunk.h"

enum {
    CHUNK_TARGET_BYTES = 1 << 20
};

struct sight_writer {
    const struct sight_catalog *catalog;
    struct sight_process_info process;
    struct sight_chunk chunk;
    uint64_t epoch_offset_ns;
    struct sight_buffer records;                         // of the open chunk
    struct sight_buffer closed;                          // chunks that filled up before the flush
    struct sight_buffer written[SIGHT_RECORD_LABEL + 1]; // a bit per id, by record type
    SIGHT_ARRAY(sight_id) unwritten_stacks;
    uint64_t previous_end_ns;
    sight_id previous_stack; // that the open chunk defined
};

// Most records' sizes take one byte, so the fields are written in place, and moved only if theirs does not.
static void put_record(struct sight_writer *writer, enum sight_record_type type, const uint64_t *fields,
                       size_t count, const char *text)
{
    while (!text && count && !fields[count - 1])
        count--;
    size_t text_size = text ? strnlen(text, SIGHT_STRING_MAX) : 0;
    uint8_t *start = sight_buffer_room(&writer->records, 1 + (1 + count) * SIGHT_VARINT_MAX + text_size);
    if (!start)
        return;
    uint8_t *body = start + 2;
    uint8_t *end = body;
    for (size_t i = 0; i < count; i++)
        end = sight_varint_put(end, fields[i]);
    if (text)
        memcpy(end, text, text_size);
    size_t size = (size_t)(end - body) + text_size;
    size_t shift = 0;
    for (size_t rest = size >> 7; rest; rest >>= 7)
        shift++;
    if (shift)
        memmove(body + shift, body, size);
    start[0] = (uint8_t)type;
    writer->records.size = (size_t)(sight_varint_put(start + 1, size) - writer->records.bytes) + size;
}

#define PUT(writer, type, text, ...)                            \
    put_record(writer, type, (const uint64_t[]){ __VA_ARGS__ }, \
               SIGHT_COUNT(((const uint64_t[]){ __VA_ARGS__ })), text)

// Each chunk says whose it is, so that it survives the loss of the first.
static void open_chunk(struct sight_writer *writer)
{
    const struct sight_process_info *process = &writer->process;
    writer->records.size = 0;
    writer->previous_stack = 0;
    writer->previous_end_ns = process->started_ns;
    PUT(writer, SIGHT_RECORD_PROCESS, NULL, process->pid, process->birth, process->image,
        process->started_ns);
}

static void close_chunk(struct sight_writer *writer, uint64_t now_ns, struct sight_buffer *out)
{
    writer->chunk.monotonic_ns = now_ns;
    writer->chunk.epoch_ns = now_ns + writer->epoch_offset_ns;
    sight_chunk_encode(&writer->chunk, &writer->records, out);
    writer->chunk.sequence++;
    open_chunk(writer);
}

static void limit_chunk(struct sight_writer *writer)
{
    if (writer->records.size >= CHUNK_TARGET_BYTES)
        close_chunk(writer, SIGHT_MAX(writer->chunk.monotonic_ns, writer->process.started_ns),
                    &writer->closed);
}

static inline bool is_defined(const struct sight_writer *writer, enum sight_record_type type, sight_id id)
{
    const struct sight_buffer *bits = &writer->written[type];
    return !id || (id / 8 < bits->size && bits->bytes[id / 8] & 1U << id % 8);
}

// True the first time that it is asked about an id.
static bool claim(struct sight_writer *writer, enum sight_record_type type, sight_id id)
{
    struct sight_buffer *bits = &writer->written[type];
    if (is_defined(writer, type, id))
        return false;
    while (bits->size <= id / 8 && !bits->failed)
        sight_buffer_fixed(bits, 0, 8);
    writer->records.failed |= bits->failed;
    if (bits->failed)
        return false;
    bits->bytes[id / 8] |= 1U << id % 8;
    limit_chunk(writer);
    return true;
}

static void define_string(struct sight_writer *writer, sight_id id)
{
    if (claim(writer, SIGHT_RECORD_STRING, id))
        PUT(writer, SIGHT_RECORD_STRING, sight_string(writer->catalog, id), id);
}

static void define_function(struct sight_writer *writer, sight_id id)
{
    if (!claim(writer, SIGHT_RECORD_FUNCTION, id))
        return;
    struct sight_function row = sight_function_at(writer->catalog, id);
    define_string(writer, row.name);
    define_string(writer, row.file);
    define_string(writer, row.library);
    define_string(writer, row.real_path);
    define_string(writer, row.defined_name);
    PUT(writer, SIGHT_RECORD_FUNCTION, NULL, id, row.name, row.file, row.first_line, row.kind, row.library,
        row.real_path, row.defined_name);
}

static void define_frame(struct sight_writer *writer, sight_id id)
{
    if (!claim(writer, SIGHT_RECORD_FRAME, id))
        return;
    struct sight_frame row = sight_frame_at(writer->catalog, id);
    define_function(writer, row.function);
    PUT(writer, SIGHT_RECORD_FRAME, NULL, id, row.function, row.line);
}

static void define_stack(struct sight_writer *writer, sight_id id)
{
    for (; claim(writer, SIGHT_RECORD_STACK, id); id = sight_stack_at(writer->catalog, id).parent)
        writer->records.failed |= !SIGHT_PUSH(&writer->unwritten_stacks, id);
    while (writer->unwritten_stacks.count) {
        id = writer->unwritten_stacks.items[--writer->unwritten_stacks.count];
        struct sight_stack row = sight_stack_at(writer->catalog, id);
        define_frame(writer, row.frame);
        bool implied = writer->chunk.version == SIGHT_FORMAT_ROLLED && id == writer->previous_stack + 1;
        PUT(writer, SIGHT_RECORD_STACK, NULL, implied ? 0 : id, id - row.parent, row.frame);
        writer->previous_stack = id;
    }
}

static void define_labels(struct sight_writer *writer, sight_id id)
{
    sight_id unwritten[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (; claim(writer, SIGHT_RECORD_LABEL, id); id = sight_label_at(writer->catalog, id).parent)
        unwritten[count++] = id;
    while (count--) {
        struct sight_label row = sight_label_at(writer->catalog, unwritten[count]);
        define_string(writer, row.key);
        define_string(writer, row.value);
        PUT(writer, SIGHT_RECORD_LABEL, NULL, unwritten[count], row.parent, row.key, row.value);
    }
}

struct sight_writer *sight_writer_create(const struct sight_catalog *catalog,
                                         const struct sight_process_info *process)
{
    struct sight_writer *writer = calloc(1, sizeof *writer);
    if (!writer)
        return NULL;
    writer->catalog = catalog;
    writer->process = *process;
    uint64_t now_ns = sight_now_ns();
    writer->epoch_offset_ns = sight_clock_ns(CLOCK_REALTIME) - now_ns;
    // As good as random, and it cannot block or fail: no two live writers share all of these.
    uint64_t identity[] = { now_ns, writer->epoch_offset_ns, (uint64_t)getpid(), (uintptr_t)writer,
                            process->pid };
    writer->chunk = (struct sight_chunk){ .version = SIGHT_FORMAT_SAMPLED,
                                          .stream = sight_hash(identity, sizeof identity) };
    open_chunk(writer);
    return writer;
}

void sight_writer_destroy(struct sight_writer *writer)
{
    if (!writer)
        return;
    sight_buffer_deinit(&writer->records);
    sight_buffer_deinit(&writer->closed);
    for (size_t i = 0; i < SIGHT_COUNT(writer->written); i++)
        sight_buffer_deinit(&writer->written[i]);
    SIGHT_FREE(&writer->unwritten_stacks);
    free(writer);
}

// Two texts in one: the size of the first is the record's last field.
static void put_pair(struct sight_writer *writer, enum sight_record_type type, uint64_t *fields, size_t count,
                     const char *first, const char *second)
{
    struct sight_buffer text = { 0 };
    sight_buffer_printf(&text, "%.4096s", first ? first : "");
    fields[count - 1] = text.size;
    sight_buffer_text(&text, second ? second : "");
    limit_chunk(writer);
    put_record(writer, type, fields, count, sight_buffer_string(&text));
    writer->records.failed |= text.failed;
    sight_buffer_deinit(&text);
}

void sight_writer_property(struct sight_writer *writer, const char *key, const char *value)
{
    put_pair(writer, SIGHT_RECORD_PROPERTY, (uint64_t[]){ 0 }, 1, key, value);
}

void sight_writer_this_host(struct sight_writer *writer)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    sight_writer_property(writer, SIGHT_PROPERTY_HOST, host);
}

void sight_writer_thread(struct sight_writer *writer, const struct sight_thread_info *thread)
{
    define_function(writer, thread->origin);
    uint64_t fields[] = { thread->serial,     thread->main,     thread->tid,    thread->ractor,
                          thread->started_ns, thread->ended_ns, thread->origin, 0 };
    put_pair(writer, SIGHT_RECORD_THREAD, fields, SIGHT_COUNT(fields), thread->name, thread->ractor_name);
}

// As a rule a spell ends at its tid, and one test of all later fields is quicker than a search for the last.
static size_t count_fields(const uint64_t fields[static SIGHT_FIELDS])
{
    uint64_t later = 0;
#pragma GCC unroll 32
    for (size_t i = SIGHT_FIELD_TID + 1; i < SIGHT_FIELDS; i++)
        later |= fields[i];
    return later ? SIGHT_FIELDS : SIGHT_FIELD_TID + 1;
}

void sight_writer_event(struct sight_writer *writer, const struct sight_event *event)
{
    if (!is_defined(writer, SIGHT_RECORD_STACK, event->stack))
        define_stack(writer, event->stack);
    if (event->cause_stack || event->labels || event->attributes || event->name) {
        define_stack(writer, event->cause_stack);
        define_labels(writer, event->labels);
        define_labels(writer, event->attributes);
        define_string(writer, event->name);
    }
    limit_chunk(writer);

    uint64_t gap = event->time_ns - writer->previous_end_ns;
    writer->previous_end_ns = event->time_ns + (event->step ? 0 : event->duration_ns);
    const uint64_t fields[SIGHT_FIELDS] = {
        [SIGHT_FIELD_KIND] = event->kind,
        [SIGHT_FIELD_ACTIVITY] = event->activity,
        [SIGHT_FIELD_THREAD] = event->thread,
        [SIGHT_FIELD_TIME] = gap << 1 ^ (0 - (gap >> 63)),
        [SIGHT_FIELD_DURATION] = event->duration_ns,
        [SIGHT_FIELD_STACK] = event->stack,
        [SIGHT_FIELD_TID] = event->tid,
        [SIGHT_FIELD_WEIGHT] = event->weight,
        [SIGHT_FIELD_SAMPLES] = event->samples,
        [SIGHT_FIELD_COUNT] = event->count,
        [SIGHT_FIELD_LABELS] = event->labels,
        [SIGHT_FIELD_CAUSE_THREAD] = event->cause_thread,
        [SIGHT_FIELD_CAUSE_STACK] = event->cause_stack,
        [SIGHT_FIELD_LOCK] = event->lock,
        [SIGHT_FIELD_NAME] = event->name,
        [SIGHT_FIELD_ATTRIBUTES] = event->attributes,
        [SIGHT_FIELD_FIBER] = event->fiber,
        [SIGHT_FIELD_LONGEST] = event->longest_ns,
        [SIGHT_FIELD_LATENCY] = event->latency,
        [SIGHT_FIELD_REPEATS] = event->repeats,
        [SIGHT_FIELD_REQUESTS] = event->requests,
        [SIGHT_FIELD_STEP] = event->step,
        [SIGHT_FIELD_DRAWN] = event->drawn,
    };
    put_record(writer, SIGHT_RECORD_EVENT, fields, count_fields(fields), NULL);
}

void sight_writer_usage(struct sight_writer *writer, const struct sight_usage *usage)
{
    PUT(writer, SIGHT_RECORD_USAGE, NULL, usage->cpu_ns, usage->overhead_cpu_ns, usage->ticks,
        usage->tick_span_ns);
}

void sight_writer_loss(struct sight_writer *writer, const char *reason, uint64_t samples)
{
    if (samples)
        PUT(writer, SIGHT_RECORD_LOSS, reason, samples);
}

void sight_writer_note(struct sight_writer *writer, const char *note)
{
    put_record(writer, SIGHT_RECORD_NOTE, NULL, 0, note);
}

void sight_writer_end(struct sight_writer *writer)
{
    put_record(writer, SIGHT_RECORD_END, NULL, 0, NULL);
}

void sight_writer_set_clock(struct sight_writer *writer, uint64_t epoch_offset_ns)
{
    writer->epoch_offset_ns = epoch_offset_ns;
}

void sight_writer_begin_rolled(struct sight_writer *writer, const struct sight_rolled_info *rolled)
{
    writer->chunk.version = SIGHT_FORMAT_ROLLED;
    writer->epoch_offset_ns = 0;
    PUT(writer, SIGHT_RECORD_ROLLED, NULL, rolled->from_ns, rolled->to_ns, rolled->step, rolled->exactness);
}

void sight_writer_holds(struct sight_writer *writer, uint64_t stream)
{
    limit_chunk(writer);
    sight_buffer_byte(&writer->records, SIGHT_RECORD_HOLDS);
    sight_buffer_byte(&writer->records, sizeof stream);
    sight_buffer_fixed(&writer->records, stream, sizeof stream);
}

void sight_writer_next_process(struct sight_writer *writer, const struct sight_process_info *process)
{
    writer->process = *process;
    writer->chunk.monotonic_ns = 0;
    open_chunk(writer);
}

void sight_writer_thread_key(struct sight_writer *writer, sight_id id, uint64_t image, uint32_t serial,
                             uint64_t image_ended_ns)
{
    PUT(writer, SIGHT_RECORD_THREAD_KEY, NULL, id, image, serial, image_ended_ns);
}

void sight_writer_pulse(struct sight_writer *writer, const struct sight_pulse *pulse)
{
    define_string(writer, pulse->endpoint);
    limit_chunk(writer);
    PUT(writer, SIGHT_RECORD_PULSE, NULL, pulse->epoch_ns / SIGHT_SECOND, pulse->step, pulse->endpoint,
        pulse->requests, pulse->cost_ns);
}

bool sight_writer_flush(struct sight_writer *writer, uint64_t now_ns, struct sight_buffer *out)
{
    if (writer->records.failed)
        return false;
    sight_buffer_append(out, writer->closed.bytes, writer->closed.size);
    writer->closed.size = 0;
    close_chunk(writer, now_ns, out);
    return !writer->closed.failed && !out->failed;
}
