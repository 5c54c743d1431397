// Readers take a function's inclusive cost to be the sum of the calls to it. So that this counts each sample
// once, a call to a function that is already on the stack costs nothing.
#include "export/format.h"

#include <inttypes.h>

#include "analysis/outline.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/sort.h"
#include "base/text.h"
#include "base/version.h"
#include "export/encode.h"
#include "export/numbering.h"
#include "export/timeline.h"

// Callgrind tells functions apart by these two alone.
struct routine {
    sight_id name, file;
    uint32_t first_line;
    uint32_t active; // how often it is on the stack being visited
    bool called, named;
};

// Of one line of a routine: its own, or that of its calls to another. Routine 0 calls the roots.
struct cost {
    sight_id routine;
    uint32_t line;
    sight_id callee;
    struct sight_total amount;
};

// A frame of the stack being visited.
struct call {
    sight_id routine;
    uint32_t line;
    struct sight_total passed_before;
};

struct writer {
    const struct sight_catalog *catalog;
    const struct sight_code_index *code;
    struct sight_buffer *out;
    struct sight_outline outline;
    struct sight_table routines;
    struct routine root;         // routine 0
    sight_id *function_routines; // by function; 0 until it is met
    SIGHT_ARRAY(struct call) calls;
    SIGHT_ARRAY(struct cost) costs;
    struct sight_total passed; // in the file's unit
    struct sight_numbering files;
};

static struct routine *routine_at(struct writer *writer, sight_id id)
{
    return id ? sight_table_row(&writer->routines, id) : &writer->root;
}

// 0 when out of memory.
static sight_id routine_of(struct writer *writer, sight_id id)
{
    if (!writer->function_routines[id]) {
        struct sight_function function = sight_named_function(writer->code, id);
        struct routine key = { .name = function.name,
                               .file = function.file ? function.file : function.library };
        writer->function_routines[id] = sight_table_intern(&writer->routines, &key);
        routine_at(writer, writer->function_routines[id])->first_line = function.first_line;
    }
    return writer->function_routines[id];
}

static bool enter(struct writer *writer, const struct sight_outline_row *row, uint64_t unit)
{
    struct sight_frame frame = sight_latest_frame(writer->code, row->frame);
    struct call call = { routine_of(writer, frame.function), frame.line, writer->passed };
    struct cost own = { call.routine, frame.line, .amount.value = (row->self.value + unit / 2) / unit };
    routine_at(writer, call.routine)->active++;
    routine_at(writer, call.routine)->called |= row->depth != 0;
    writer->passed.value += own.amount.value;
    writer->passed.samples += row->self.samples;
    return call.routine && SIGHT_PUSH(&writer->calls, call) &&
           (!own.amount.value || SIGHT_PUSH(&writer->costs, own));
}

static bool leave(struct writer *writer, uint32_t depth)
{
    while (writer->calls.count > depth) {
        struct call call = writer->calls.items[--writer->calls.count];
        struct call caller =
            writer->calls.count ? writer->calls.items[writer->calls.count - 1] : (struct call){ 0 };
        uint64_t value = writer->passed.value - call.passed_before.value;
        bool recursive = --routine_at(writer, call.routine)->active != 0;
        struct sight_total amount = { recursive ? 0 : value,
                                      writer->passed.samples - call.passed_before.samples };
        if (value &&
            !SIGHT_PUSH(&writer->costs, (struct cost){ caller.routine, caller.line, call.routine, amount }))
            return false;
    }
    return true;
}

static uint64_t by_callee(const void *cost)
{
    return ((const struct cost *)cost)->callee;
}

static uint64_t by_line(const void *item)
{
    const struct cost *cost = item;
    return (uint64_t)cost->routine << 32 | cost->line;
}

// Leaves them in order, each once.
static bool add_costs(struct writer *writer, uint64_t unit)
{
    SIGHT_EACH (row, &writer->outline) {
        if (!leave(writer, row->depth) || !enter(writer, row, unit))
            return false;
    }
    if (!leave(writer, 0) || !SIGHT_SORT(&writer->costs, by_callee) || !SIGHT_SORT(&writer->costs, by_line))
        return false;
    size_t count = 0;
    SIGHT_EACH (cost, &writer->costs) {
        struct cost *last = count ? &writer->costs.items[count - 1] : NULL;
        if (last && by_line(last) == by_line(cost) && last->callee == cost->callee) {
            last->amount.value += cost->amount.value;
            last->amount.samples += cost->amount.samples;
        } else {
            writer->costs.items[count++] = *cost;
        }
    }
    writer->costs.count = count;
    return true;
}

// A name is spelt once, with a number that stands for it from then on.
static void write_name(struct sight_buffer *out, const char *key, uint64_t number, const char *name)
{
    sight_buffer_text(out, key);
    sight_buffer_text(out, "=(");
    sight_decimal(out, number, 0);
    sight_buffer_text(out, name ? ") " : ")");
    sight_text_printable(out, name ? name : "");
    sight_buffer_byte(out, '\n');
}

static void write_routine_name(struct writer *writer, sight_id id, const char *file_key, const char *name_key)
{
    struct routine *routine = routine_at(writer, id);
    sight_id known = writer->files.last;
    sight_id file = sight_number(&writer->files, routine->file);
    const char *file_name = file > known ? sight_string(writer->catalog, routine->file) : NULL;
    write_name(writer->out, file_key, file + 1, file_name);
    const char *name = id ? sight_string(writer->catalog, routine->name) : "(root)";
    write_name(writer->out, name_key, id + 1, routine->named ? NULL : name);
    routine->named = true;
}

static void write_numbers(struct sight_buffer *out, const char *prefix, uint64_t first, uint64_t second)
{
    sight_buffer_text(out, prefix);
    sight_decimal(out, first, 0);
    sight_buffer_byte(out, ' ');
    sight_decimal(out, second, 0);
    sight_buffer_byte(out, '\n');
}

static void write_costs(struct writer *writer)
{
    const struct cost *previous = NULL;
    SIGHT_EACH (cost, &writer->costs) {
        // A root needs a caller only if it has others, whose calls would else pass for all of its cost.
        if (!cost->routine && !routine_at(writer, cost->callee)->called)
            continue;
        if (!previous || previous->routine != cost->routine)
            write_routine_name(writer, cost->routine, "\nfl", "fn");
        previous = cost;
        if (cost->callee) {
            write_routine_name(writer, cost->callee, "cfi", "cfn");
            write_numbers(writer->out, "calls=", SIGHT_MAX(cost->amount.samples, 1),
                          routine_at(writer, cost->callee)->first_line);
        }
        write_numbers(writer->out, "", cost->line, cost->amount.value);
    }
}

static void write_header(const struct writer *writer, const struct sight_view *view)
{
    struct sight_buffer *out = writer->out;
    const struct sight_metric_info *metric = &sight_metrics[view->options.metric];
    const char *event = sight_sample_type_name(view->options.metric);
    bool time = metric->unit == SIGHT_UNIT_NANOSECONDS;
    sight_buffer_text(out, "# callgrind format\nversion: 1\ncreator: rbsight " SIGHT_VERSION "\ncmd: ");
    sight_text_printable(out, sight_process_caption(view->profile, 1));
    sight_buffer_printf(out, "\npositions: line\nevent: %s%s : %s (%s)\nevents: %s%s\nsummary: %" PRIu64 "\n",
                        event, time ? "_us" : "", metric->title,
                        time ? "microseconds" : sight_unit_name(metric->unit), event, time ? "_us" : "",
                        writer->passed.value);
    // File 1 is that of C methods.
    write_name(out, "\nfl", 1, "???");
}

static bool write_file(struct writer *writer, const struct sight_view *view)
{
    uint64_t unit = sight_metrics[view->options.metric].unit == SIGHT_UNIT_NANOSECONDS ? SIGHT_US : 1;
    writer->function_routines = calloc((size_t)writer->catalog->functions.last + 1, sizeof(sight_id));
    if (!writer->function_routines || !sight_numbering_init(&writer->files, &writer->catalog->strings) ||
        !add_costs(writer, unit))
        return false;
    write_header(writer, view);
    write_costs(writer);
    sight_buffer_printf(writer->out, "\ntotals: %" PRIu64 "\n", writer->passed.value);
    return !writer->out->failed;
}

static bool write_callgrind(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct writer writer = {
        .code = &view->code,
        .catalog = &view->profile->catalog,
        .out = out,
        .routines = SIGHT_TABLE(struct routine, offsetof(struct routine, first_line)),
    };
    bool done = sight_outline_init(&writer.outline, view, err) &&
                (write_file(&writer, view) || sight_fail_memory(err));
    sight_outline_deinit(&writer.outline);
    sight_table_deinit(&writer.routines);
    SIGHT_FREE(&writer.calls);
    SIGHT_FREE(&writer.costs);
    sight_numbering_deinit(&writer.files);
    free(writer.function_routines);
    return done;
}

const struct sight_format sight_format_callgrind = {
    .name = "callgrind",
    .suffixes = { ".callgrind", ".callgrind.txt" },
    .media_type = "text/plain; charset=utf-8",
    .write = write_callgrind,
};
