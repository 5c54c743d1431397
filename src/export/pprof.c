#include "export/format.h"

#include "base/gzip.h"
#include "base/protobuf.h"
#include "export/numbering.h"
#include "export/samples.h"
#include "profile/pprof_schema.h"

enum {
    RUBY_MAPPING = 1 // libraries follow it
};

struct encoder {
    const struct sight_profile *profile;
    const struct sight_catalog *catalog;
    struct sight_buffer *out;
    struct sight_samples samples;
    struct sight_numbering frames, functions, libraries;
    sight_id stack;                // of the last sample
    struct sight_buffer locations; // of that stack
};

static const char *const own_keys[] = { "pid", "thread", "thread_id", "state", "class", NULL };

// `field` says whether the value is a number or the index of a string.
static void write_label(struct encoder *encoder, sight_id key, uint32_t field, uint64_t value)
{
    size_t label = sight_protobuf_begin(encoder->out, PPROF_SAMPLE_LABEL);
    sight_protobuf_uint(encoder->out, PPROF_LABEL_KEY, key);
    sight_protobuf_uint(encoder->out, field, value);
    sight_protobuf_end(encoder->out, label);
}

static void write_own_label(struct encoder *encoder, const char *key, uint32_t field, uint64_t value)
{
    if (value)
        write_label(encoder, sight_samples_text(&encoder->samples, key), field, value);
}

static void write_labels(struct encoder *encoder, const struct sight_sample *sample)
{
    write_own_label(encoder, "pid", PPROF_LABEL_NUMBER,
                    sight_process_at(encoder->profile, sample->key.process)->pid);
    write_own_label(encoder, "thread", PPROF_LABEL_TEXT, sample->key.thread_name);
    write_own_label(encoder, "thread_id", PPROF_LABEL_NUMBER, sample->key.tid);
    write_own_label(encoder, "state", PPROF_LABEL_TEXT, sample->key.state);
    write_own_label(encoder, "class", PPROF_LABEL_TEXT, sample->key.class_name);
    for (sight_id id = sample->key.labels; id; id = sight_label_at(encoder->catalog, id).parent) {
        struct sight_label label = sight_label_at(encoder->catalog, id);
        sight_id key = sight_samples_key(&encoder->samples, label.key, own_keys);
        if (label.value)
            write_label(encoder, key, PPROF_LABEL_TEXT, sight_samples_string(&encoder->samples, label.value));
    }
}

static void write_locations(struct encoder *encoder, sight_id stack)
{
    struct sight_buffer *locations = &encoder->locations;
    if (stack != encoder->stack) {
        encoder->stack = stack;
        locations->size = 0;
        for (; stack; stack = sight_stack_at(encoder->catalog, stack).parent)
            sight_buffer_varint(
                locations, sight_number(&encoder->frames, sight_stack_at(encoder->catalog, stack).frame));
    }
    sight_protobuf_bytes(encoder->out, PPROF_SAMPLE_LOCATIONS, locations->bytes, locations->size);
}

static void write_sample(struct encoder *encoder, const struct sight_sample *sample)
{
    struct sight_buffer *out = encoder->out;
    const struct sight_encoding *encoding = encoder->samples.encoding;
    size_t message = sight_protobuf_begin(out, PPROF_SAMPLE);
    write_locations(encoder, sample->key.stack);
    size_t packed = sight_protobuf_begin(out, PPROF_SAMPLE_VALUES);
    if (encoding->sample_counts)
        sight_buffer_varint(out, sample->observations);
    for (size_t column = 0; column < encoding->metric_count; column++)
        sight_buffer_varint(out, sample->values[column]);
    sight_protobuf_end(out, packed);
    write_labels(encoder, sample);
    sight_protobuf_end(out, message);
}

static void write_location(struct encoder *encoder, sight_id number)
{
    struct sight_buffer *out = encoder->out;
    struct sight_frame frame = sight_frame_at(encoder->catalog, encoder->frames.ids[number]);
    sight_id library = sight_function_at(encoder->catalog, frame.function).library;
    size_t message = sight_protobuf_begin(out, PPROF_LOCATION);
    sight_protobuf_uint(out, PPROF_ID, number);
    sight_protobuf_uint(out, PPROF_LOCATION_MAPPING,
                        RUBY_MAPPING + sight_number(&encoder->libraries, library));
    size_t line = sight_protobuf_begin(out, PPROF_LOCATION_LINE);
    sight_protobuf_uint(out, PPROF_LINE_FUNCTION, sight_number(&encoder->functions, frame.function));
    sight_protobuf_uint(out, PPROF_LINE_NUMBER, frame.line);
    sight_protobuf_end(out, line);
    sight_protobuf_end(out, message);
}

// With a system name, pprof would take "<main>" for a C++ template and strip it.
static void write_function(struct encoder *encoder, sight_id number)
{
    struct sight_buffer *out = encoder->out;
    struct sight_function function =
        sight_named_function(&encoder->samples.view->code, encoder->functions.ids[number]);
    size_t message = sight_protobuf_begin(out, PPROF_FUNCTION);
    sight_protobuf_uint(out, PPROF_ID, number);
    sight_protobuf_uint(out, PPROF_FUNCTION_NAME, sight_samples_string(&encoder->samples, function.name));
    sight_protobuf_uint(out, PPROF_FUNCTION_FILE, sight_samples_string(&encoder->samples, function.file));
    sight_protobuf_uint(out, PPROF_FUNCTION_FIRST_LINE, function.first_line);
    sight_protobuf_end(out, message);
}

// The flags keep pprof from looking for the binary.
static void write_mapping(struct encoder *encoder, sight_id id, const char *file)
{
    struct sight_buffer *out = encoder->out;
    size_t message = sight_protobuf_begin(out, PPROF_MAPPING);
    sight_protobuf_uint(out, PPROF_ID, id);
    sight_protobuf_uint(out, PPROF_MAPPING_FILE, sight_samples_text(&encoder->samples, file));
    sight_protobuf_uint(out, PPROF_MAPPING_HAS_FUNCTIONS, true);
    sight_protobuf_uint(out, PPROF_MAPPING_HAS_FILES, true);
    sight_protobuf_uint(out, PPROF_MAPPING_HAS_LINES, true);
    sight_protobuf_end(out, message);
}

static void write_header(struct encoder *encoder, const struct sight_view *view)
{
    struct sight_buffer *out = encoder->out;
    struct sight_samples *samples = &encoder->samples;
    const struct sight_encoding *encoding = samples->encoding;
    if (encoding->sample_counts)
        sight_samples_write_type(samples, PPROF_SAMPLE_TYPE, "samples", "count", out);
    for (size_t column = 0; column < encoding->metric_count; column++)
        sight_samples_write_metric(samples, PPROF_SAMPLE_TYPE, encoding->metrics[column], out);
    sight_protobuf_uint(out, PPROF_DEFAULT_SAMPLE_TYPE,
                        sight_samples_text(samples, sight_sample_type_name(encoding->metrics[0])));
    sight_protobuf_uint(out, PPROF_PERIOD,
                        sight_samples_write_period(samples, PPROF_PERIOD_TYPE, encoding->metrics[0], out));
    sight_protobuf_uint(out, PPROF_TIME, view->profile->start_epoch_ns + view->from_ns);
    sight_protobuf_uint(out, PPROF_DURATION, view->to_ns - view->from_ns);
    for (size_t i = 0; i < encoding->attribute_count; i++) {
        samples->scratch.size = 0;
        sight_buffer_printf(&samples->scratch, "%s=%s", encoding->attributes[i].key,
                            encoding->attributes[i].value);
        sight_protobuf_uint(out, PPROF_COMMENT,
                            sight_samples_text(samples, sight_buffer_string(&samples->scratch)));
    }
}

static bool write_profile(struct encoder *encoder, const struct sight_view *view)
{
    const struct sight_catalog *catalog = encoder->catalog;
    if (!sight_numbering_init(&encoder->frames, &catalog->frames) ||
        !sight_numbering_init(&encoder->functions, &catalog->functions) ||
        !sight_numbering_init(&encoder->libraries, &catalog->strings))
        return false;
    write_header(encoder, view);
    for (sight_id id = 1; id <= encoder->samples.rows.last; id++)
        write_sample(encoder, sight_table_row(&encoder->samples.rows, id));
    for (sight_id number = 1; number <= encoder->frames.last; number++)
        write_location(encoder, number);
    for (sight_id number = 1; number <= encoder->functions.last; number++)
        write_function(encoder, number);
    write_mapping(encoder, RUBY_MAPPING, PPROF_RUBY_MAPPING_NAME);
    for (sight_id number = 1; number <= encoder->libraries.last; number++)
        write_mapping(encoder, RUBY_MAPPING + number, sight_string(catalog, encoder->libraries.ids[number]));
    sight_samples_write_strings(&encoder->samples, PPROF_STRING, encoder->out);
    return !encoder->out->failed && !encoder->locations.failed && !sight_samples_failed(&encoder->samples);
}

bool sight_pprof_encode(const struct sight_view *view, const struct sight_encoding *encoding,
                        struct sight_buffer *out, struct sight_error *err)
{
    struct encoder encoder = { .profile = view->profile, .catalog = &view->profile->catalog, .out = out };
    bool done = sight_samples_init(&encoder.samples, view, encoding, err) &&
                (write_profile(&encoder, view) || sight_fail_memory(err));
    sight_buffer_deinit(&encoder.locations);
    sight_samples_deinit(&encoder.samples);
    sight_numbering_deinit(&encoder.frames);
    sight_numbering_deinit(&encoder.functions);
    sight_numbering_deinit(&encoder.libraries);
    return done;
}

static bool write_pprof(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    enum sight_metric metrics[SIGHT_METRICS];
    struct sight_encoding encoding = { metrics, sight_recorded_metrics(view, metrics),
                                       .sample_counts = true };
    struct sight_buffer plain = { 0 };
    bool done = sight_pprof_encode(view, &encoding, &plain, err);
    if (done)
        sight_gzip(&plain, out);
    sight_buffer_deinit(&plain);
    return done && (!out->failed || sight_fail_memory(err));
}

const struct sight_format sight_format_pprof = {
    .name = "pprof",
    .suffixes = { ".pb.gz", ".pprof", ".pprof.gz" },
    .media_type = "application/gzip",
    .binary = true,
    .write = write_pprof,
};
