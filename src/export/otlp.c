// OpenTelemetry profiles, as opentelemetry-proto 1.10 and 1.11 lay them out.
#include "export/format.h"

#include <string.h>

#include "base/protobuf.h"
#include "base/version.h"
#include "export/numbering.h"
#include "export/samples.h"

enum {
    REQUEST_RESOURCE_PROFILES = 1,
    REQUEST_DICTIONARY = 2,
    RESOURCE_PROFILES_RESOURCE = 1,
    RESOURCE_PROFILES_SCOPE_PROFILES = 2,
    RESOURCE_ATTRIBUTE = 1,
    SCOPE_PROFILES_SCOPE = 1,
    SCOPE_PROFILES_PROFILE = 2,
    SCOPE_NAME = 1,
    SCOPE_VERSION = 2,
    PAIR_KEY = 1,
    PAIR_VALUE = 2,
    VALUE_STRING = 1,
    VALUE_INT = 3,

    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_TIME = 3,
    PROFILE_DURATION = 4,
    PROFILE_PERIOD_TYPE = 5,
    PROFILE_PERIOD = 6,
    SAMPLE_STACK = 1,
    SAMPLE_ATTRIBUTES = 2,
    SAMPLE_LINK = 3,
    SAMPLE_VALUES = 4,

    DICTIONARY_MAPPING = 1,
    DICTIONARY_LOCATION = 2,
    DICTIONARY_FUNCTION = 3,
    DICTIONARY_LINK = 4,
    DICTIONARY_STRING = 5,
    DICTIONARY_ATTRIBUTE = 6,
    DICTIONARY_STACK = 7,
    STACK_LOCATIONS = 1,
    LOCATION_LINE = 3,
    LOCATION_ATTRIBUTES = 4,
    LINE_FUNCTION = 1,
    LINE_NUMBER = 2,
    FUNCTION_NAME = 1,
    FUNCTION_FILE = 3,
    FUNCTION_FIRST_LINE = 4,
    LINK_TRACE = 1,
    LINK_SPAN = 2,
};

struct link {
    uint8_t trace_id[16], span_id[8];
};

// A number when it has no text.
struct attribute {
    const char *text; // interned, so that equal texts are equal pointers
    sight_id key;
    uint32_t number;
};

struct encoder {
    const struct sight_view *view;
    const struct sight_catalog *catalog;
    struct sight_buffer *out;
    struct sight_samples samples;
    struct sight_numbering stacks, frames, functions;
    struct sight_table links, attributes;
    sight_id *first_samples, *next_samples; // lists of samples, by process
};

static const char *const own_keys[] = { "thread.name", "thread.id", "ruby.thread.state", "ruby.object.class",
                                        NULL };

// False unless `text` is exactly that many bytes in hexadecimal, and not all zeros.
static bool parse_id(const char *text, uint8_t *bytes, size_t size)
{
    if (strlen(text) != 2 * size || strspn(text, "0123456789abcdefABCDEF") != 2 * size ||
        strspn(text, "0") == 2 * size)
        return false;
    for (size_t i = 0; i < size; i++)
        bytes[i] = (uint8_t)strtoul((char[]){ text[2 * i], text[2 * i + 1], 0 }, NULL, 16);
    return true;
}

static sight_id link_of(struct encoder *encoder, sight_id labels)
{
    const struct sight_catalog *catalog = encoder->catalog;
    const char *trace = sight_string(catalog, sight_label_value(catalog, labels, "trace_id"));
    const char *span = sight_string(catalog, sight_label_value(catalog, labels, "span_id"));
    struct link link;
    bool valid = parse_id(trace, link.trace_id, sizeof link.trace_id) &&
                 parse_id(span, link.span_id, sizeof link.span_id);
    return valid ? sight_table_intern(&encoder->links, &link) : 0;
}

static void write_index(struct encoder *encoder, sight_id key, const char *text, uint32_t number)
{
    struct attribute attribute = { text, key, number };
    sight_buffer_varint(encoder->out, sight_table_intern(&encoder->attributes, &attribute));
}

static void write_own_index(struct encoder *encoder, const char *key, sight_id text)
{
    struct sight_samples *samples = &encoder->samples;
    if (text)
        write_index(encoder, sight_samples_text(samples, key), sight_string(&samples->strings, text), 0);
}

static void write_sample_attributes(struct encoder *encoder, const struct sight_sample *sample, bool linked)
{
    size_t packed = sight_protobuf_begin(encoder->out, SAMPLE_ATTRIBUTES);
    write_own_index(encoder, "thread.name", sample->key.thread_name);
    if (sample->key.tid)
        write_index(encoder, sight_samples_text(&encoder->samples, "thread.id"), NULL, sample->key.tid);
    write_own_index(encoder, "ruby.thread.state", sample->key.state);
    write_own_index(encoder, "ruby.object.class", sample->key.class_name);
    for (sight_id id = sample->key.labels; id; id = sight_label_at(encoder->catalog, id).parent) {
        struct sight_label label = sight_label_at(encoder->catalog, id);
        const char *key = sight_string(encoder->catalog, label.key);
        if (!linked || (strcmp(key, "trace_id") != 0 && strcmp(key, "span_id") != 0))
            write_index(encoder, sight_samples_key(&encoder->samples, label.key, own_keys),
                        sight_string(encoder->catalog, label.value), 0);
    }
    sight_protobuf_end(encoder->out, packed);
}

static void write_sample(struct encoder *encoder, const struct sight_sample *sample, uint64_t value)
{
    struct sight_buffer *out = encoder->out;
    sight_id link = link_of(encoder, sample->key.labels);
    size_t message = sight_protobuf_begin(out, PROFILE_SAMPLE);
    sight_protobuf_uint(out, SAMPLE_STACK, sight_number(&encoder->stacks, sample->key.stack));
    write_sample_attributes(encoder, sample, link != 0);
    sight_protobuf_uint(out, SAMPLE_LINK, link);
    size_t packed = sight_protobuf_begin(out, SAMPLE_VALUES);
    sight_buffer_varint(out, value);
    sight_protobuf_end(out, packed);
    sight_protobuf_end(out, message);
}

static const struct sight_sample *sample_at(const struct encoder *encoder, sight_id id)
{
    return sight_table_row(&encoder->samples.rows, id);
}

static void write_profile(struct encoder *encoder, sight_id process, size_t column)
{
    struct sight_buffer *out = encoder->out;
    const struct sight_view *view = encoder->view;
    sight_id id = encoder->first_samples[process];
    while (id && !sample_at(encoder, id)->values[column])
        id = encoder->next_samples[id];
    if (!id)
        return;

    enum sight_metric metric = encoder->samples.encoding->metrics[column];
    size_t message = sight_protobuf_begin(out, SCOPE_PROFILES_PROFILE);
    sight_samples_write_metric(&encoder->samples, PROFILE_SAMPLE_TYPE, metric, out);
    sight_protobuf_fixed64(out, PROFILE_TIME, view->profile->start_epoch_ns + view->from_ns);
    sight_protobuf_uint(out, PROFILE_DURATION, view->to_ns - view->from_ns);
    sight_protobuf_uint(out, PROFILE_PERIOD,
                        sight_samples_write_period(&encoder->samples, PROFILE_PERIOD_TYPE, metric, out));
    for (; id; id = encoder->next_samples[id]) {
        if (sample_at(encoder, id)->values[column])
            write_sample(encoder, sample_at(encoder, id), sample_at(encoder, id)->values[column]);
    }
    sight_protobuf_end(out, message);
}

static void write_value(struct sight_buffer *out, const char *text, uint64_t number)
{
    size_t value = sight_protobuf_begin(out, PAIR_VALUE);
    if (text)
        sight_protobuf_string(out, VALUE_STRING, text);
    else
        sight_protobuf_present_uint(out, VALUE_INT, number);
    sight_protobuf_end(out, value);
}

// Leaves out a key that the encoding's attributes give from `overriders` on, and an unknown value.
static void write_pair(struct encoder *encoder, size_t overriders, const char *key, const char *text,
                       uint64_t number)
{
    const struct sight_encoding *encoding = encoder->samples.encoding;
    for (size_t i = overriders; i < encoding->attribute_count; i++) {
        if (strcmp(encoding->attributes[i].key, key) == 0)
            return;
    }
    if (text ? !*text : !number)
        return;
    size_t pair = sight_protobuf_begin(encoder->out, RESOURCE_ATTRIBUTE);
    sight_protobuf_string(encoder->out, PAIR_KEY, key);
    write_value(encoder->out, text, number);
    sight_protobuf_end(encoder->out, pair);
}

static void write_resource(struct encoder *encoder, sight_id process)
{
    static const struct sight_attribute properties[] = { { "process.title", SIGHT_PROPERTY_TITLE },
                                                         { "process.runtime.version", SIGHT_PROPERTY_RUBY },
                                                         { "container.id", SIGHT_PROPERTY_CONTAINER } };
    const struct sight_profile *profile = encoder->view->profile;
    const struct sight_encoding *encoding = encoder->samples.encoding;
    size_t resource = sight_protobuf_begin(encoder->out, RESOURCE_PROFILES_RESOURCE);
    write_pair(encoder, 0, "service.name", "unknown_service:ruby", 0);
    write_pair(encoder, 0, "process.pid", NULL, sight_process_at(profile, process)->pid);
    for (size_t i = 0; i < SIGHT_COUNT(properties); i++)
        write_pair(encoder, 0, properties[i].key,
                   sight_process_property(profile, process, properties[i].value), 0);
    for (size_t i = 0; i < encoding->attribute_count; i++)
        write_pair(encoder, i + 1, encoding->attributes[i].key, encoding->attributes[i].value, 0);
    sight_protobuf_end(encoder->out, resource);
}

static void write_process(struct encoder *encoder, sight_id process)
{
    struct sight_buffer *out = encoder->out;
    size_t message = sight_protobuf_begin(out, REQUEST_RESOURCE_PROFILES);
    write_resource(encoder, process);
    size_t profiles = sight_protobuf_begin(out, RESOURCE_PROFILES_SCOPE_PROFILES);
    size_t scope = sight_protobuf_begin(out, SCOPE_PROFILES_SCOPE);
    sight_protobuf_string(out, SCOPE_NAME, "rbsight");
    sight_protobuf_string(out, SCOPE_VERSION, SIGHT_VERSION);
    sight_protobuf_end(out, scope);
    for (size_t column = 0; column < encoder->samples.encoding->metric_count; column++)
        write_profile(encoder, process, column);
    sight_protobuf_end(out, profiles);
    sight_protobuf_end(out, message);
}

static void write_stack(struct encoder *encoder, sight_id stack)
{
    size_t message = sight_protobuf_begin(encoder->out, DICTIONARY_STACK);
    size_t packed = sight_protobuf_begin(encoder->out, STACK_LOCATIONS);
    for (; stack; stack = sight_stack_at(encoder->catalog, stack).parent)
        sight_buffer_varint(encoder->out,
                            sight_number(&encoder->frames, sight_stack_at(encoder->catalog, stack).frame));
    sight_protobuf_end(encoder->out, packed);
    sight_protobuf_end(encoder->out, message);
}

static void write_location(struct encoder *encoder, struct sight_frame frame)
{
    static const char *const types[SIGHT_FRAME_KINDS] = {
        [SIGHT_FRAME_NATIVE] = "native", [SIGHT_FRAME_KERNEL] = "kernel"
    };
    static const char ruby[] = "ruby";
    struct sight_buffer *out = encoder->out;
    size_t message = sight_protobuf_begin(out, DICTIONARY_LOCATION);
    size_t line = sight_protobuf_begin(out, LOCATION_LINE);
    sight_protobuf_uint(out, LINE_FUNCTION, sight_number(&encoder->functions, frame.function));
    sight_protobuf_uint(out, LINE_NUMBER, frame.line);
    sight_protobuf_end(out, line);
    const char *type = types[sight_function_at(encoder->catalog, frame.function).kind];
    size_t packed = sight_protobuf_begin(out, LOCATION_ATTRIBUTES);
    write_index(encoder, sight_samples_text(&encoder->samples, "profile.frame.type"), type ? type : ruby, 0);
    sight_protobuf_end(out, packed);
    sight_protobuf_end(out, message);
}

// A mapping would need a build id, which recordings lack, so a library stands in as the file.
static void write_function(struct encoder *encoder, struct sight_function function)
{
    struct sight_buffer *out = encoder->out;
    size_t message = sight_protobuf_begin(out, DICTIONARY_FUNCTION);
    sight_protobuf_uint(out, FUNCTION_NAME, sight_samples_string(&encoder->samples, function.name));
    sight_protobuf_uint(
        out, FUNCTION_FILE,
        sight_samples_string(&encoder->samples, function.file ? function.file : function.library));
    sight_protobuf_uint(out, FUNCTION_FIRST_LINE, function.first_line);
    sight_protobuf_end(out, message);
}

static void write_link(struct sight_buffer *out, const struct link *link)
{
    size_t message = sight_protobuf_begin(out, DICTIONARY_LINK);
    sight_protobuf_bytes(out, LINK_TRACE, link->trace_id, sizeof link->trace_id);
    sight_protobuf_bytes(out, LINK_SPAN, link->span_id, sizeof link->span_id);
    sight_protobuf_end(out, message);
}

static void write_attribute(struct sight_buffer *out, const struct attribute *attribute)
{
    size_t message = sight_protobuf_begin(out, DICTIONARY_ATTRIBUTE);
    sight_protobuf_uint(out, PAIR_KEY, attribute->key);
    write_value(out, attribute->text, attribute->number);
    sight_protobuf_end(out, message);
}

// Each table adds to those that follow it, and each starts with an empty entry.
static void write_dictionary(struct encoder *encoder)
{
    static const uint32_t tables[] = { DICTIONARY_MAPPING, DICTIONARY_STACK, DICTIONARY_LOCATION,
                                       DICTIONARY_FUNCTION, DICTIONARY_ATTRIBUTE };
    struct sight_buffer *out = encoder->out;
    size_t message = sight_protobuf_begin(out, REQUEST_DICTIONARY);
    for (size_t i = 0; i < SIGHT_COUNT(tables); i++)
        sight_protobuf_bytes(out, tables[i], "", 0);
    write_link(out, &(struct link){ 0 });

    for (sight_id number = 1; number <= encoder->stacks.last; number++)
        write_stack(encoder, encoder->stacks.ids[number]);
    for (sight_id number = 1; number <= encoder->frames.last; number++)
        write_location(encoder, sight_frame_at(encoder->catalog, encoder->frames.ids[number]));
    for (sight_id number = 1; number <= encoder->functions.last; number++)
        write_function(encoder,
                       sight_named_function(&encoder->samples.view->code, encoder->functions.ids[number]));
    for (sight_id id = 1; id <= encoder->links.last; id++)
        write_link(out, sight_table_row(&encoder->links, id));
    for (sight_id id = 1; id <= encoder->attributes.last; id++)
        write_attribute(out, sight_table_row(&encoder->attributes, id));
    sight_samples_write_strings(&encoder->samples, DICTIONARY_STRING, out);
    sight_protobuf_end(out, message);
}

static bool write_request(struct encoder *encoder)
{
    sight_id processes = encoder->view->profile->processes.last;
    encoder->first_samples = calloc((size_t)processes + 1, sizeof(sight_id));
    encoder->next_samples = calloc((size_t)encoder->samples.rows.last + 1, sizeof(sight_id));
    if (!encoder->first_samples || !encoder->next_samples ||
        !sight_numbering_init(&encoder->stacks, &encoder->catalog->stacks) ||
        !sight_numbering_init(&encoder->frames, &encoder->catalog->frames) ||
        !sight_numbering_init(&encoder->functions, &encoder->catalog->functions))
        return false;
    for (sight_id id = encoder->samples.rows.last; id; id--) {
        sight_id *first = &encoder->first_samples[sample_at(encoder, id)->key.process];
        encoder->next_samples[id] = *first;
        *first = id;
    }
    for (sight_id process = 1; process <= processes; process++) {
        if (encoder->first_samples[process])
            write_process(encoder, process);
    }
    write_dictionary(encoder);
    return !encoder->out->failed && !encoder->links.failed && !encoder->attributes.failed &&
           !sight_samples_failed(&encoder->samples);
}

bool sight_otlp_encode(const struct sight_view *view, const struct sight_encoding *encoding,
                       struct sight_buffer *out, struct sight_error *err)
{
    struct encoder encoder = {
        .view = view,
        .catalog = &view->profile->catalog,
        .out = out,
        .links = SIGHT_SET(struct link),
        .attributes = SIGHT_SET(struct attribute),
    };
    bool done = sight_samples_init(&encoder.samples, view, encoding, err) &&
                (write_request(&encoder) || sight_fail_memory(err));
    sight_samples_deinit(&encoder.samples);
    sight_numbering_deinit(&encoder.stacks);
    sight_numbering_deinit(&encoder.frames);
    sight_numbering_deinit(&encoder.functions);
    sight_table_deinit(&encoder.links);
    sight_table_deinit(&encoder.attributes);
    free(encoder.first_samples);
    free(encoder.next_samples);
    return done;
}

static bool write_otlp(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    enum sight_metric metrics[SIGHT_METRICS];
    struct sight_encoding encoding = { .metrics = metrics,
                                       .metric_count = sight_recorded_metrics(view, metrics) };
    return sight_otlp_encode(view, &encoding, out, err);
}

const struct sight_format sight_format_otlp = {
    .name = "otlp",
    .suffixes = { ".otlp", ".otlp.pb" },
    .media_type = "application/x-protobuf",
    .binary = true,
    .write = write_otlp,
};
