// Vernier's files: the Firefox Profiler's processed format, with a set of tables for each thread. A sample
// stands for `weight` equal ones in a row. The file has no interval, so it lasts until the next sample.
#include "import/documents/document.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/buffer.h"
#include "base/clock.h"

struct stack {
    sight_id id;
    uint32_t depth;
    uint8_t activity;
};

struct reader {
    const struct sight_import *import;
    struct sight_catalog *catalog;
    uint64_t idle, stalled; // categories
    double start_ms, total, total_ns;
    SIGHT_ARRAY(struct sight_function) functions;
    SIGHT_ARRAY(struct stack) stacks;
};

static const struct sight_node *column(const struct sight_node *thread, const char *table, const char *name)
{
    return sight_node_get(sight_node_get(thread, table), name);
}

static uint64_t category_named(const struct sight_node *root, const char *name)
{
    const struct sight_node *categories = column(root, "meta", "categories");
    size_t i = 0;
    while (i < sight_node_length(categories) &&
           !sight_node_is(sight_node_get(sight_node_at(categories, i), "name"), name))
        i++;
    return i;
}

// Vernier writes "gem:rack-3.1.0:lib/rack.rb". Reports tell whose code a file is from its directories.
static sight_id unabridged(struct sight_catalog *catalog, sight_id file)
{
    const char *text = sight_string(catalog, file);
    bool gem = strncmp(text, "gem:", strlen("gem:")) == 0;
    const char *home = gem || strncmp(text, "rubylib:", strlen("rubylib:")) == 0 ? strchr(text, ':') + 1 : "";
    const char *rest = strchr(home, ':');
    if (!rest)
        return file;
    struct sight_buffer path = { 0 };
    sight_buffer_printf(&path, "%s/%.*s/%s", gem ? "/gems" : "/lib/ruby", (int)(rest - home), home, rest + 1);
    file = sight_intern_string(catalog, sight_buffer_string(&path));
    sight_buffer_deinit(&path);
    return file;
}

static bool read_functions(struct reader *reader, const struct sight_node *thread)
{
    const struct sight_node *strings = sight_node_get(thread, "stringArray");
    const struct sight_node *names = column(thread, "funcTable", "name");
    const struct sight_node *files = column(thread, "funcTable", "fileName");
    const struct sight_node *lines = column(thread, "funcTable", "lineNumber");
    reader->functions.count = 0;
    for (size_t i = 0; i < sight_node_length(names); i++) {
        struct sight_function function = sight_document_function(
            reader->catalog, sight_node_at(strings, sight_node_index(sight_node_at(names, i))),
            sight_node_at(strings, sight_node_index(sight_node_at(files, i))), sight_node_at(lines, i));
        function.file = unabridged(reader->catalog, function.file);
        if (!SIGHT_PUSH(&reader->functions, function))
            return false;
    }
    return true;
}

static bool read_stacks(struct reader *reader, const struct sight_node *thread, struct sight_error *err)
{
    const struct sight_node *frames = column(thread, "stackTable", "frame");
    const struct sight_node *prefixes = column(thread, "stackTable", "prefix");
    const struct sight_node *categories = column(thread, "stackTable", "category");
    const struct sight_node *functions = column(thread, "frameTable", "func");
    const struct sight_node *lines = column(thread, "frameTable", "line");
    reader->stacks.count = 0;
    for (size_t i = 0; i < sight_node_length(frames); i++) {
        uint64_t prefix = sight_node_index(sight_node_at(prefixes, i));
        if (prefix >= i && sight_node_at(prefixes, i)->type)
            return sight_fail(err, SIGHT_INVALID, "a stack of the vernier file comes before its caller's");
        struct stack stack = prefix < i ? reader->stacks.items[prefix] : (struct stack){ 0 };
        uint64_t row = sight_node_index(sight_node_at(frames, i));
        uint64_t function = sight_node_index(sight_node_at(functions, row));
        sight_id frame = 0;
        if (function < reader->functions.count)
            frame = sight_import_frame(
                reader->import, reader->functions.items[function],
                reader->functions.items[function].file ? sight_node_index(sight_node_at(lines, row)) : 0);
        uint64_t category = sight_node_index(sight_node_at(categories, i));
        stack.activity = category == reader->idle      ? SIGHT_ACTIVITY_BLOCKED
                         : category == reader->stalled ? SIGHT_ACTIVITY_READY
                                                       : SIGHT_ACTIVITY_HOLDING;
        if (!sight_document_push(reader->import, &stack.id, stack.depth++, frame, err) ||
            !(SIGHT_PUSH(&reader->stacks, stack) || sight_fail_memory(err)))
            return false;
    }
    return true;
}

// The last sample of a thread lasts as long as its others did, for each that it stands for, but not beyond
// the thread's last marker.
static double last_sample_ms(const struct sight_node *thread)
{
    const struct sight_node *ends = column(thread, "markers", "endTime");
    double end_ms = sight_node_number(sight_node_get(thread, "unregisterTime"));
    for (size_t i = 0; i < sight_node_length(ends); i++)
        end_ms = fmax(end_ms, sight_node_number(sight_node_at(ends, i)));
    const struct sight_node *times = column(thread, "samples", "time");
    const struct sight_node *weights = column(thread, "samples", "weight");
    size_t last = sight_node_length(times) - 1;
    double last_ms = sight_node_number(sight_node_at(times, last));
    double others = 0;
    for (size_t i = 0; i < last && i < sight_node_length(weights); i++)
        others += sight_node_number(sight_node_at(weights, i));
    double until_end = end_ms - last_ms;
    if (others <= 0)
        return fmax(until_end, 0);
    double usual_ms = (last_ms - sight_node_number(sight_node_at(times, 0))) / others *
                      sight_node_number(sight_node_at(weights, last));
    return until_end > 0 ? fmin(usual_ms, until_end) : usual_ms;
}

static bool add_time(struct reader *reader, struct sight_event event, double from_ms, double length_ms,
                     struct sight_error *err)
{
    double start = 0;
    event.kind = SIGHT_EVENT_TIME;
    event.samples = (uint32_t)SIGHT_MIN(event.weight, UINT32_MAX);
    if (!sight_document_weigh(&start, SIGHT_MAX(from_ms - reader->start_ms, 0) * SIGHT_MS, &event.time_ns,
                              err) ||
        !sight_document_weigh(&reader->total_ns, length_ms * SIGHT_MS, &event.duration_ns, err))
        return false;
    event.weight = event.activity == SIGHT_ACTIVITY_HOLDING ? event.duration_ns : 0;
    return sight_import_event(reader->import, event) || sight_fail_memory(err);
}

static bool read_samples(struct reader *reader, const struct sight_node *thread, sight_id thread_id,
                         struct sight_error *err)
{
    const struct sight_node *stacks = column(thread, "samples", "stack");
    const struct sight_node *times = column(thread, "samples", "time");
    const struct sight_node *weights = column(thread, "samples", "weight");
    bool retained = sight_node_is(column(thread, "samples", "weightType"), "bytes");
    for (size_t i = 0; i < sight_node_length(stacks); i++) {
        uint64_t row = sight_node_index(sight_node_at(stacks, i));
        if (row >= reader->stacks.count)
            return sight_fail(err, SIGHT_INVALID, "a sample of the vernier file has an unknown stack");
        struct sight_event event = { .kind = retained ? SIGHT_EVENT_HEAP : SIGHT_EVENT_SAMPLES,
                                     .count = retained,
                                     .thread = thread_id,
                                     .stack = reader->stacks.items[row].id,
                                     .activity = reader->stacks.items[row].activity };
        if (!sight_document_weigh(&reader->total, sight_node_number(sight_node_at(weights, i)), &event.weight,
                                  err))
            return false;
        if (!sight_import_event(reader->import, event))
            return sight_fail_memory(err);
        double from_ms = sight_node_number(sight_node_at(times, i));
        double length_ms = i + 1 < sight_node_length(stacks)
                               ? sight_node_number(sight_node_at(times, i + 1)) - from_ms
                               : last_sample_ms(thread);
        if (!retained && !add_time(reader, event, from_ms, length_ms, err))
            return false;
    }
    return true;
}

static bool read_thread(struct reader *reader, const struct sight_node *thread, size_t index,
                        struct sight_error *err)
{
    sight_id id = sight_import_thread(reader->import, sight_node_index(sight_node_get(thread, "pid")), index,
                                      sight_node_intern(sight_node_get(thread, "name"), reader->catalog),
                                      sight_node_number(sight_node_get(thread, "isMainThread")) > 0);
    if (sight_node_get(thread, "jsAllocations")->type)
        sight_profile_add_note(
            reader->import->profile,
            "Vernier's allocations are left out: the file does not say how many it sampled.");
    return ((id && read_functions(reader, thread)) || sight_fail_memory(err)) &&
           read_stacks(reader, thread, err) && read_samples(reader, thread, id, err);
}

bool sight_vernier_read(const struct sight_import *import, const struct sight_node *root,
                        struct sight_error *err)
{
    struct reader reader = { import, &import->profile->catalog, category_named(root, "Idle"),
                             category_named(root, "Stalled"), .start_ms = DBL_MAX };
    const struct sight_node *threads = sight_node_get(root, "threads");
    // Times are those of a monotonic clock.
    for (size_t i = 0; i < sight_node_length(threads); i++) {
        double started_ms = sight_node_number(sight_node_get(sight_node_at(threads, i), "registerTime"));
        reader.start_ms = SIGHT_MIN(reader.start_ms, started_ms);
    }
    bool done = true;
    for (size_t i = 0; done && i < sight_node_length(threads); i++)
        done = read_thread(&reader, sight_node_at(threads, i), i, err);
    if (reader.total_ns > 0)
        sight_profile_add_note(import->profile, "Vernier's time with the GVL is shown as CPU time. Its own "
                                                "counts are the metric `samples`.");
    SIGHT_FREE(&reader.functions);
    SIGHT_FREE(&reader.stacks);
    return done;
}
