#include "analysis/blame.h"

struct row {
    sight_id group, place, script; // the place is a frame, or a method
    uint64_t largest;
    struct sight_charge sum;
};

static struct sight_table empty_table(void)
{
    return SIGHT_TABLE(struct row, 3 * sizeof(sight_id));
}

struct sight_blame sight_blame_start(const struct sight_view *view)
{
    return (struct sight_blame){ .view = view, .lines = empty_table() };
}

static void merge(struct sight_table *table, sight_id place, sight_id script,
                  const struct sight_charge *charge)
{
    struct row *row = sight_table_upsert(table, (sight_id[]){ charge->group, place, script });
    if (!row)
        return;
    if (charge->value >= row->largest) {
        row->largest = charge->value;
        row->sum.group = charge->group;
        row->sum.stack = charge->stack;
        row->sum.thread = charge->thread;
    }
    row->sum.value += charge->value;
    row->sum.count += charge->count;
    row->sum.samples += charge->samples;
}

static const struct sight_function_facts *site_facts(const struct sight_view *view, sight_id stack)
{
    return &view->code.functions[sight_frame_at(&view->profile->catalog, view->code.stacks[stack].site_frame)
                                     .function];
}

void sight_blame_add(struct sight_blame *blame, struct sight_charge charge)
{
    merge(&blame->lines, blame->view->code.stacks[charge.stack].site_frame, 0, &charge);
    blame->value += charge.value;
    blame->count += charge.count;
    blame->samples += charge.samples;
}

void sight_blame_memory(struct sight_blame *blame, enum sight_event_kind kind)
{
    const struct sight_view *view = blame->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, kind, &slice);) {
        if (kind != SIGHT_EVENT_HEAP || slice.time_ns == view->census_ns[slice.event->process])
            sight_blame_add(blame, (struct sight_charge){ slice.event->name, slice.stack, slice.thread,
                                                          slice.weight, slice.count, slice.samples });
    }
}

static int by_value(const void *left, const void *right)
{
    const struct sight_charge *a = left;
    const struct sight_charge *b = right;
    if (a->value != b->value)
        return a->value > b->value ? -1 : 1;
    return (a->stack > b->stack) - (a->stack < b->stack);
}

static int by_group(const void *left, const void *right)
{
    const struct sight_charge *a = left;
    const struct sight_charge *b = right;
    return a->group == b->group ? by_value(a, b) : a->group < b->group ? -1 : 1;
}

bool sight_blame_finish(struct sight_blame *blame)
{
    struct sight_table methods = empty_table();
    for (sight_id id = 1; id <= blame->lines.last; id++) {
        const struct row *line = sight_table_row(&blame->lines, id);
        const struct sight_function_facts *facts = site_facts(blame->view, line->sum.stack);
        merge(&methods, facts->method, facts->script, &line->sum);
    }
    bool whole = !blame->lines.failed && !methods.failed;
    for (sight_id id = 1; whole && id <= methods.last; id++)
        whole = SIGHT_PUSH(&blame->methods, ((struct row *)sight_table_row(&methods, id))->sum);
    sight_table_deinit(&methods);
    sight_table_deinit(&blame->lines);
    if (blame->methods.count)
        qsort(blame->methods.items, blame->methods.count, sizeof *blame->methods.items, by_group);
    return whole;
}

void sight_blame_deinit(struct sight_blame *blame)
{
    sight_table_deinit(&blame->lines);
    SIGHT_FREE(&blame->methods);
}

const struct sight_charge *sight_blame_top(const struct sight_blame *blame, sight_id group)
{
    const struct sight_charge *charges = blame->methods.items;
    size_t low = 0;
    for (size_t high = blame->methods.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (charges[middle].group < group)
            low = middle + 1;
        else
            high = middle;
    }
    return low < blame->methods.count && charges[low].group == group ? &charges[low] : NULL;
}

const struct sight_charge *sight_blame_culprit(const struct sight_blame *blame, sight_id group)
{
    const struct sight_charge *top = sight_blame_top(blame, group);
    if (!top)
        return NULL;
    const struct sight_charge *end = blame->methods.items + blame->methods.count;
    for (const struct sight_charge *at = top; at < end && at->group == group && at->value >= top->value / 2;
         at++) {
        if (blame->view->code.stacks[at->stack].in_application)
            return at;
    }
    return top;
}

uint64_t sight_blame_sum(const struct sight_blame *blame, sight_id group)
{
    uint64_t sum = 0;
    const struct sight_charge *at = sight_blame_top(blame, group);
    for (; at && at < blame->methods.items + blame->methods.count && at->group == group; at++)
        sum += at->value;
    return sum;
}

void sight_blame_rank(struct sight_blame *blame)
{
    if (blame->methods.count)
        qsort(blame->methods.items, blame->methods.count, sizeof *blame->methods.items, by_value);
}
