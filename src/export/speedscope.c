#include "export/format.h"

#include <inttypes.h>

#include "base/json.h"
#include "base/version.h"
#include "export/numbering.h"
#include "export/timeline.h"

// Every sample spells out its stack. Past this many frames a browser could not load the file, so each
// thread's samples are merged by stack, at the cost of their order.
#define ORDERED_FRAMES_MAX UINT64_C(20000000)

struct writer {
    const struct sight_view *view;
    const struct sight_catalog *catalog;
    struct sight_json json;
    struct sight_timeline timeline;
    struct sight_numbering frames; // of functions, unless lines were asked for
    struct sight_numbering stacks; // of the thread being merged
    struct sight_path path;
    // The last stack that was written: its prefixes numbered by depth, its text, and where each prefix's
    // ends.
    struct sight_numbering prefixes;
    struct sight_buffer text;
    SIGHT_ARRAY(size_t) text_sizes;
    struct sight_buffer name;
    bool merged;
};

static bool is_too_long(const struct writer *writer)
{
    uint64_t frames = 0;
    sight_id previous = 0;
    SIGHT_EACH (slice, &writer->timeline.all) {
        for (sight_id id = slice->stack == previous ? 0 : slice->stack; id; frames++)
            id = sight_stack_at(writer->catalog, id).parent;
        previous = slice->stack;
        if (frames > ORDERED_FRAMES_MAX)
            return true;
    }
    return false;
}

// In place: joins neighbours with the same stack, or all that have it. Returns the sum of the values.
static uint64_t merge(struct writer *writer, struct sight_slices *slices)
{
    uint64_t total = 0;
    size_t count = 0;
    sight_numbering_keep(&writer->stacks, 0);
    SIGHT_EACH (slice, slices) {
        total += slice->value;
        size_t place = count && slices->items[count - 1].stack == slice->stack ? count - 1 : count;
        if (writer->merged)
            place = sight_number(&writer->stacks, slice->stack) - 1;
        if (place < count)
            slices->items[place].value += slice->value;
        else
            slices->items[count++] = *slice;
    }
    slices->count = count;
    return total;
}

// Spells out only the frames that the last stack did not have.
static void write_stack(struct writer *writer, sight_id stack)
{
    const struct sight_catalog *catalog = writer->catalog;
    struct sight_buffer *text = &writer->text;
    sight_id shared = sight_path_trace(&writer->path, catalog, stack, &writer->prefixes);
    sight_id depth = writer->prefixes.numbers[shared];
    if (text->failed)
        return;
    sight_numbering_keep(&writer->prefixes, depth);
    writer->text_sizes.count = depth;
    text->size = depth ? writer->text_sizes.items[depth - 1] : 0;
    for (size_t i = writer->path.stacks.count; i--;) {
        sight_id prefix = writer->path.stacks.items[i];
        sight_id id = writer->view->options.lines
                          ? sight_stack_at(catalog, prefix).frame
                          : writer->view->code.functions[sight_leaf_function(catalog, prefix)].twin;
        sight_buffer_byte(text, text->size ? ',' : '[');
        sight_decimal(text, sight_number(&writer->frames, id) - 1, 0);
        sight_number(&writer->prefixes, prefix);
        text->failed |= !SIGHT_PUSH(&writer->text_sizes, text->size);
    }
    sight_buffer_byte(text, ']');
    sight_json_raw(&writer->json, NULL, sight_buffer_string(text));
}

static const char *name_thread(struct writer *writer, sight_id thread)
{
    const struct sight_profile *profile = writer->view->profile;
    writer->name.size = 0;
    sight_buffer_text(&writer->name, writer->view->threads[thread].name);
    if (thread && profile->processes.last > 1)
        sight_buffer_printf(&writer->name, " (pid %" PRIu64 ")",
                            sight_process_at(profile, sight_thread_at(profile, thread)->process)->pid);
    sight_buffer_text(&writer->name, writer->merged ? ", merged by stack" : "");
    return sight_buffer_string(&writer->name);
}

// Returns the thread's total.
static uint64_t write_thread(struct writer *writer, sight_id thread)
{
    struct sight_json *json = &writer->json;
    struct sight_slices slices = sight_timeline_thread(&writer->timeline, thread);
    uint64_t total = merge(writer, &slices);
    enum sight_unit unit = sight_metrics[writer->view->options.metric].unit;
    sight_json_object(json, NULL);
    sight_json_string(json, "type", "sampled");
    sight_json_string(json, "name", name_thread(writer, thread));
    sight_json_string(json, "unit", unit == SIGHT_UNIT_COUNT ? "none" : sight_unit_name(unit));
    sight_json_uint(json, "startValue", 0);
    sight_json_uint(json, "endValue", total);
    sight_json_array(json, "samples");
    SIGHT_EACH (slice, &slices)
        write_stack(writer, slice->stack);
    sight_json_end_array(json);
    sight_json_array(json, "weights");
    SIGHT_EACH (slice, &slices)
        sight_json_uint(json, NULL, slice->value);
    sight_json_end_array(json);
    sight_json_end_object(json);
    return total;
}

static void write_threads(struct writer *writer)
{
    size_t count = 0;
    size_t heaviest = 0;
    uint64_t highest = 0;
    sight_json_array(&writer->json, "profiles");
    for (sight_id thread = 0; thread <= writer->view->profile->threads.last; thread++) {
        if (!sight_timeline_thread(&writer->timeline, thread).count)
            continue;
        uint64_t total = write_thread(writer, thread);
        heaviest = total > highest ? count : heaviest;
        highest = SIGHT_MAX(highest, total);
        count++;
    }
    // speedscope refuses a file without any.
    if (!count)
        write_thread(writer, 0);
    sight_json_end_array(&writer->json);
    sight_json_uint(&writer->json, "activeProfileIndex", heaviest);
}

static void write_frame(struct writer *writer, sight_id id)
{
    bool lines = writer->view->options.lines;
    struct sight_frame frame = lines ? sight_frame_at(writer->catalog, id) : (struct sight_frame){ id, 0 };
    struct sight_function function = sight_named_function(&writer->view->code, frame.function);
    sight_id file = function.file ? function.file : function.library;
    uint32_t line = lines ? frame.line : function.first_line;
    sight_json_object(&writer->json, NULL);
    sight_json_string(&writer->json, "name", sight_string(writer->catalog, function.name));
    if (file)
        sight_json_string(&writer->json, "file", sight_string(writer->catalog, file));
    if (line)
        sight_json_uint(&writer->json, "line", line);
    sight_json_end_object(&writer->json);
}

static bool write_file(struct writer *writer)
{
    struct sight_json *json = &writer->json;
    const struct sight_view *view = writer->view;
    const struct sight_catalog *catalog = writer->catalog;
    if (!sight_timeline_init_values(&writer->timeline, view) ||
        !sight_numbering_init(&writer->prefixes, &catalog->stacks) ||
        !sight_numbering_init(&writer->stacks, &catalog->stacks) ||
        !sight_numbering_init(&writer->frames, view->options.lines ? &catalog->frames : &catalog->functions))
        return false;
    writer->merged = is_too_long(writer);

    sight_json_object(json, NULL);
    sight_json_string(json, "$schema", "https://www.speedscope.app/file-format-schema.json");
    sight_json_string(json, "exporter", "rbsight@" SIGHT_VERSION);
    sight_buffer_printf(&writer->name, "%s: %s", sight_metrics[view->options.metric].title,
                        sight_process_caption(view->profile, 1));
    sight_json_string(json, "name", sight_buffer_string(&writer->name));
    write_threads(writer);
    sight_json_object(json, "shared");
    sight_json_array(json, "frames");
    for (sight_id number = 1; number <= writer->frames.last; number++)
        write_frame(writer, writer->frames.ids[number]);
    sight_json_end_array(json);
    sight_json_end_object(json);
    sight_json_end_object(json);
    sight_buffer_byte(json->out, '\n');
    return !json->out->failed && !writer->path.failed && !writer->name.failed && !writer->text.failed;
}

static bool write_speedscope(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct writer writer = { .view = view, .catalog = &view->profile->catalog, .json = { .out = out } };
    bool done = write_file(&writer);
    sight_timeline_deinit(&writer.timeline);
    sight_numbering_deinit(&writer.frames);
    sight_numbering_deinit(&writer.stacks);
    sight_numbering_deinit(&writer.prefixes);
    sight_buffer_deinit(&writer.text);
    SIGHT_FREE(&writer.text_sizes);
    SIGHT_FREE(&writer.path.stacks);
    sight_buffer_deinit(&writer.name);
    return done || sight_fail_memory(err);
}

const struct sight_format sight_format_speedscope = {
    .name = "speedscope",
    .suffixes = { ".speedscope.json", ".speedscope" },
    .media_type = "application/json",
    .write = write_speedscope,
};
