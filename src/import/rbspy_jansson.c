// rbspy's raw files: a line of JSON for the header, and one for each sample.
#include "import/import.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/optional.h"

enum {
    DEFAULT_RATE = 100,
    LINE_BYTES_MAX = 16 << 20,
};

struct reader {
    const struct sight_import *import;
    uint64_t rate, started_ns, samples;
    bool saw_cpu;
};

// 0 for what is absent, null or negative.
static uint64_t number_at(const json_t *object, const char *key)
{
    double number = json_number_value(json_object_get(object, key));
    return number > 0 && number < 0x1p63 ? (uint64_t)number : 0;
}

static uint64_t time_at(const json_t *object, const char *key)
{
    const json_t *time = json_object_get(object, key);
    uint64_t seconds = number_at(time, "secs_since_epoch");
    uint64_t ns = number_at(time, "nanos_since_epoch");
    return seconds <= UINT32_MAX && ns < SIGHT_SECOND ? seconds * SIGHT_SECOND + ns : 0;
}

static sight_id read_frame(const struct sight_import *import, const json_t *frame)
{
    struct sight_catalog *catalog = &import->profile->catalog;
    const json_t *text = json_object_get(frame, "name");
    struct sight_cursor name = sight_cursor_over(json_string_value(text), json_string_length(text));
    bool c_method = sight_import_strip_c_suffix(&name);
    const char *file = json_string_value(json_object_get(frame, "absolute_path"));
    if (!file || strcmp(file, "unknown") == 0)
        file = json_string_value(json_object_get(frame, "relative_path"));
    struct sight_function function = {
        .name = sight_intern_bytes(catalog, name.at, name.left),
        .file = c_method ? 0 : sight_intern_string(catalog, file),
        .kind = c_method ? SIGHT_FRAME_C_METHOD : SIGHT_FRAME_RUBY,
    };
    return sight_import_frame(import, function, c_method ? 0 : number_at(frame, "lineno"));
}

static sight_id read_thread(const struct reader *reader, const json_t *sample, uint64_t time_ns,
                            sight_id root)
{
    struct sight_profile *profile = reader->import->profile;
    sight_id process = sight_import_process(reader->import, number_at(sample, "pid"), time_ns);
    sight_id id = process ? sight_profile_add_thread(profile, process, number_at(sample, "thread_id"), 0) : 0;
    if (!id)
        return 0;
    char rate[24];
    snprintf(rate, sizeof rate, "%" PRIu64, reader->rate);
    struct sight_process *row = sight_process_at(profile, process);
    row->properties = sight_intern_label_text(&profile->catalog, row->properties, SIGHT_PROPERTY_RATE, rate);

    struct sight_thread *thread = sight_thread_at(profile, id);
    if (!thread->origin && root) {
        thread->origin = sight_frame_at(&profile->catalog, root).function;
        sight_id name = sight_function_at(&profile->catalog, thread->origin).name;
        thread->main = strcmp(sight_string(&profile->catalog, name), "<main>") == 0;
    }
    return id;
}

static bool read_sample(struct reader *reader, const json_t *sample, size_t line, struct sight_error *err)
{
    const json_t *trace = json_object_get(sample, "trace");
    if (!json_is_array(trace))
        return sight_fail(err, SIGHT_INVALID, "line %zu of the rbspy file is not a sample", line);
    if (json_array_size(trace) > SIGHT_INPUT_DEPTH_MAX)
        return sight_fail(err, SIGHT_INVALID, "line %zu has more frames than the limit of %d", line,
                          SIGHT_INPUT_DEPTH_MAX);

    struct sight_catalog *catalog = &reader->import->profile->catalog;
    struct sight_event event = { .kind = SIGHT_EVENT_TIME, .samples = 1 };
    sight_id root = 0;
    for (size_t i = json_array_size(trace); i--;) {
        sight_id frame = read_frame(reader->import, json_array_get(trace, i));
        if (!root && sight_function_at(catalog, sight_frame_at(catalog, frame).function).file)
            root = frame;
        event.stack = sight_intern_stack(catalog, event.stack, frame);
    }
    event.duration_ns = SIGHT_SECOND / reader->rate;
    if (json_is_true(json_object_get(sample, "on_cpu"))) {
        event.weight = event.duration_ns;
        reader->saw_cpu = true;
    }
    event.time_ns = time_at(sample, "time");
    if (!event.time_ns)
        event.time_ns = reader->started_ns + reader->samples * event.duration_ns;
    reader->samples++;
    event.thread = read_thread(reader, sample, event.time_ns, root);
    return sight_import_event(reader->import, event) || sight_fail_memory(err);
}

static void read_header(struct reader *reader, const json_t *header)
{
    uint64_t rate = number_at(header, "sample_rate");
    reader->rate = rate && rate <= SIGHT_SECOND ? rate : DEFAULT_RATE;
    reader->started_ns = time_at(header, "start_time");
    if (reader->rate != rate)
        sight_profile_add_note(reader->import->profile, "The rbspy file gives no rate: 100 Hz is assumed.");
}

// Without its --on-cpu, rbspy marks every sample as off the CPU, even those of a busy loop.
static void count_all_as_cpu(struct sight_profile *profile, size_t samples)
{
    for (size_t i = profile->events.count - samples; i < profile->events.count; i++)
        profile->events.items[i].weight = profile->events.items[i].duration_ns;
    sight_profile_add_note(profile, "rbspy did not record whether threads were on a CPU: its samples are "
                                    "shown as CPU and as wall time.");
}

bool sight_rbspy_read(const struct sight_import *import, struct sight_cursor lines, bool cut,
                      struct sight_error *err)
{
    if (!sight_optional_require("jansson", "report FILE.raw.gz", err))
        return false;
    struct reader reader = { .import = import };
    // The magic is line 1.
    for (size_t number = 2; lines.left; number++) {
        const uint8_t *end = memchr(lines.at, '\n', lines.left);
        if (!end && cut)
            break;
        struct sight_cursor line = sight_cursor_take(&lines, end ? (size_t)(end + 1 - lines.at) : lines.left);
        if (line.left > LINE_BYTES_MAX)
            return sight_fail(err, SIGHT_INVALID, "line %zu is longer than the limit of %d MiB", number,
                              LINE_BYTES_MAX >> 20);
        // A thread id is an address, which may not fit jansson's signed integers.
        json_error_t problem;
        json_t *value =
            json_loadb((const char *)line.at, line.left, JSON_ALLOW_NUL | JSON_DECODE_INT_AS_REAL, &problem);
        if (!value)
            return sight_fail(err, SIGHT_INVALID, "line %zu of the rbspy file: %s", number, problem.text);
        bool done = true;
        if (reader.rate)
            done = read_sample(&reader, value, number, err);
        else
            read_header(&reader, value);
        json_decref(value);
        if (!done)
            return false;
    }
    if (cut)
        sight_profile_add_note(import->profile, "The rbspy file ends early: its last samples are missing.");
    if (!reader.saw_cpu)
        count_all_as_cpu(import->profile, reader.samples);
    return reader.rate || sight_fail(err, SIGHT_INVALID, "the rbspy file ends before its header");
}
