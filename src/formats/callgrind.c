// Readers take a function's inclusive cost to be the sum of the calls to it. So that this counts each sample
// once, a call to a function that is already on the stack costs nothing.
#include "formats/format.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "base/version.h"
#include "formats/encode.h"
#include "formats/numbering.h"
#include "formats/timeline.h"

// Callgrind tells functions apart by these two alone.
struct routine {
    sight_id name, file;
    uint32_t first_line;
    uint32_t active; // how often it is on the stack being visited
    sight_id first_cost;
    bool called, named;
};

// Of one line of a routine: its own, or that of its calls to another. Routine 0 calls the roots.
struct cost {
    sight_id routine;
    uint32_t line;
    sight_id callee;
    sight_id next;
    uint64_t value, samples;
};

struct visit {
    sight_id first_child, next_sibling, routine;
    uint64_t total, samples;
};

struct writer {
    const struct sight_catalog *catalog;
    struct sight_buffer *out;
    struct sight_totals totals;
    struct visit *visits; // by stack
    struct sight_table routines, costs;
    struct routine root; // routine 0
    struct sight_numbering files;
};

static struct routine *routine_at(struct writer *writer, sight_id id)
{
    return id ? sight_table_row(&writer->routines, id) : &writer->root;
}

static struct cost *cost_at(const struct writer *writer, sight_id id)
{
    return sight_table_row(&writer->costs, id);
}

static struct sight_frame leaf_of(const struct writer *writer, sight_id stack)
{
    return sight_frame_at(writer->catalog, sight_stack_at(writer->catalog, stack).frame);
}

// Rounds the values to `unit`, and links the stacks that have any to their parents.
static void link_stacks(struct writer *writer, uint64_t unit)
{
    for (sight_id id = writer->catalog->stacks.last; id; id--) {
        struct visit *visit = &writer->visits[id];
        writer->totals.values[id] = (writer->totals.values[id] + unit / 2) / unit;
        visit->total += writer->totals.values[id];
        visit->samples += writer->totals.samples[id];
        if (!visit->total)
            continue;
        struct visit *parent = &writer->visits[sight_stack_at(writer->catalog, id).parent];
        parent->total += visit->total;
        parent->samples += visit->samples;
        visit->next_sibling = parent->first_child;
        parent->first_child = id;
    }
}

static bool add_cost(struct writer *writer, struct cost added)
{
    sight_id known = writer->costs.last;
    sight_id id = sight_table_intern(&writer->costs, &added);
    if (!id)
        return false;
    if (id > known) {
        cost_at(writer, id)->next = routine_at(writer, added.routine)->first_cost;
        routine_at(writer, added.routine)->first_cost = id;
    }
    cost_at(writer, id)->value += added.value;
    cost_at(writer, id)->samples += added.samples;
    return true;
}

static bool enter(struct writer *writer, sight_id stack)
{
    struct visit *visit = &writer->visits[stack];
    struct sight_function function = sight_function_at(writer->catalog, leaf_of(writer, stack).function);
    struct routine key = { .name = function.name, .file = function.file ? function.file : function.library };
    visit->routine = sight_table_intern(&writer->routines, &key);
    if (!visit->routine)
        return false;
    sight_id parent = sight_stack_at(writer->catalog, stack).parent;
    struct routine *routine = routine_at(writer, visit->routine);
    routine->first_line = function.first_line;
    routine->called |= parent != 0;

    struct cost call = { writer->visits[parent].routine, leaf_of(writer, parent).line, visit->routine,
                         .value = routine->active++ ? 0 : visit->total, .samples = visit->samples };
    struct cost own = { visit->routine, leaf_of(writer, stack).line, .value = writer->totals.values[stack] };
    return add_cost(writer, call) && (!own.value || add_cost(writer, own));
}

// Depth first, without recursion.
static bool add_costs(struct writer *writer)
{
    for (sight_id stack = writer->visits[0].first_child; stack;) {
        if (!enter(writer, stack))
            return false;
        sight_id next = writer->visits[stack].first_child;
        for (; !next && stack; stack = sight_stack_at(writer->catalog, stack).parent) {
            routine_at(writer, writer->visits[stack].routine)->active--;
            next = writer->visits[stack].next_sibling;
        }
        stack = next;
    }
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

static void write_routine(struct writer *writer, sight_id id)
{
    bool begun = false;
    for (sight_id next = routine_at(writer, id)->first_cost; next; next = cost_at(writer, next)->next) {
        const struct cost *cost = cost_at(writer, next);
        // A root needs a caller only if it has others, whose calls would else pass for all of its cost.
        if (!id && !routine_at(writer, cost->callee)->called)
            continue;
        if (!begun)
            write_routine_name(writer, id, "\nfl", "fn");
        begun = true;
        if (cost->callee) {
            write_routine_name(writer, cost->callee, "cfi", "cfn");
            write_numbers(writer->out, "calls=", SIGHT_MAX(cost->samples, 1),
                          routine_at(writer, cost->callee)->first_line);
        }
        write_numbers(writer->out, "", cost->line, cost->value);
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
                        writer->visits[0].total);
    // File 1 is that of C methods.
    write_name(out, "\nfl", 1, "???");
}

static bool write_file(struct writer *writer, const struct sight_view *view)
{
    writer->visits = calloc(writer->totals.count, sizeof *writer->visits);
    if (!writer->visits || !sight_numbering_init(&writer->files, &writer->catalog->strings))
        return false;
    link_stacks(writer, sight_metrics[view->options.metric].unit == SIGHT_UNIT_NANOSECONDS ? SIGHT_US : 1);
    if (!add_costs(writer))
        return false;
    write_header(writer, view);
    for (sight_id id = 0; id <= writer->routines.last; id++)
        write_routine(writer, id);
    sight_buffer_printf(writer->out, "\ntotals: %" PRIu64 "\n", writer->visits[0].total);
    return !writer->out->failed;
}

static bool write_callgrind(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct writer writer = {
        .catalog = &view->profile->catalog,
        .out = out,
        .routines = SIGHT_TABLE(struct routine, offsetof(struct routine, first_line)),
        .costs = SIGHT_TABLE(struct cost, offsetof(struct cost, next)),
    };
    bool done = sight_totals_init(&writer.totals, view, view->options.metric, err) &&
                (write_file(&writer, view) || sight_fail_memory(err));
    sight_totals_deinit(&writer.totals);
    sight_table_deinit(&writer.routines);
    sight_table_deinit(&writer.costs);
    sight_numbering_deinit(&writer.files);
    free(writer.visits);
    return done;
}

const struct sight_format sight_format_callgrind = {
    .name = "callgrind",
    .suffixes = { ".callgrind", ".callgrind.txt" },
    .media_type = "text/plain; charset=utf-8",
    .write = write_callgrind,
};
