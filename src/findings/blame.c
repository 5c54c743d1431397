#include "findings/blame.h"

#include "analysis/margins.h"

#include "base/sort.h"

struct key {
    sight_id group, place, script; // the place is a frame, or a method
};

struct row {
    struct key key;
    uint64_t largest;
    struct sight_charge sum;
};

static struct sight_table empty_table(void)
{
    return SIGHT_TABLE(struct row, sizeof(struct key));
}

struct sight_blame sight_blame_start(const struct sight_view *view)
{
    return (struct sight_blame){ .view = view, .lines = empty_table() };
}

static void merge(struct sight_table *table, const struct key *key, const struct sight_charge *charge)
{
    struct row *row = sight_table_upsert(table, key);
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
    sight_squares_add(&row->sum.squares, charge->squares);
}

static void merge_batch(struct sight_blame *blame)
{
    const struct sight_charge *charges = blame->batch.items;
    struct key keys[SIGHT_TABLE_BATCH] = { 0 };
    for (size_t i = 0; i < blame->batch.count; i++)
        keys[i] = (struct key){ charges[i].group, blame->view->code.stacks[charges[i].stack].site_frame, 0 };
    sight_table_prefetch(&blame->lines, keys, sizeof *keys, blame->batch.count);
    for (size_t i = 0; i < blame->batch.count; i++)
        merge(&blame->lines, &keys[i], &charges[i]);
    blame->batch.count = 0;
}

void sight_blame_add(struct sight_blame *blame, struct sight_charge charge)
{
    __builtin_prefetch(&blame->view->code.stacks[charge.stack].site_frame);
    blame->lines.failed |= !SIGHT_PUSH(&blame->batch, charge);
    if (blame->batch.count == SIGHT_TABLE_BATCH)
        merge_batch(blame);
    blame->value += charge.value;
    blame->count += charge.count;
    blame->samples += charge.samples;
    sight_squares_add(&blame->squares, charge.squares);
}

void sight_squares_add(struct sight_squares *sum, struct sight_squares more)
{
    sum->objects += more.objects;
    sum->bytes += more.bytes;
}

struct sight_squares sight_slice_squares(const struct sight_slice *slice)
{
    double share = !slice->samples ? 0 : slice->event->drawn ? 1 : 1.0 / slice->samples;
    return (struct sight_squares){ (double)slice->count * slice->count * share,
                                   (double)slice->weight * (double)slice->weight * share };
}

void sight_blame_memory(struct sight_blame *blame, enum sight_event_kind kind)
{
    const struct sight_view *view = blame->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, kind, &slice);) {
        if (kind != SIGHT_EVENT_HEAP || slice.time_ns == view->census_ns[slice.event->process])
            sight_blame_add(blame,
                            (struct sight_charge){ slice.event->name, slice.stack, slice.thread, slice.weight,
                                                   slice.count, slice.samples, sight_slice_squares(&slice) });
    }
}

uint64_t sight_even_samples(uint64_t objects, uint64_t bytes, uint64_t samples, struct sight_squares squares)
{
    return SIGHT_MIN(sight_effective_samples(objects, samples, squares.objects),
                     sight_effective_samples(bytes, samples, squares.bytes));
}

static uint64_t by_falling_value(const void *charge)
{
    return ~((const struct sight_charge *)charge)->value;
}

static uint64_t by_group(const void *charge)
{
    return ((const struct sight_charge *)charge)->group;
}

// Merges a batch of lines, from the id `first` on.
static void merge_lines(const struct sight_blame *blame, size_t first, struct sight_table *methods)
{
    const struct sight_code_index *code = &blame->view->code;
    const struct row *lines = sight_table_row(&blame->lines, (sight_id)first);
    size_t count = SIGHT_MIN(blame->lines.last + 1 - first, (size_t)SIGHT_TABLE_BATCH);
    struct key keys[SIGHT_TABLE_BATCH] = { 0 };
    for (size_t i = 0; i < count; i++) {
        const struct sight_function_facts *facts =
            &code->functions[sight_frame_at(code->catalog, lines[i].key.place).function];
        keys[i] = (struct key){ lines[i].key.group, facts->method, facts->script };
    }
    sight_table_prefetch(methods, keys, sizeof *keys, count);
    for (size_t i = 0; i < count; i++)
        merge(methods, &keys[i], &lines[i].sum);
}

bool sight_blame_rank(struct sight_blame *blame)
{
    merge_batch(blame);
    struct sight_table methods = empty_table();
    for (size_t id = 1; id <= blame->lines.last; id += SIGHT_TABLE_BATCH)
        merge_lines(blame, id, &methods);
    bool whole = !blame->lines.failed && !methods.failed;
    for (sight_id id = 1; whole && id <= methods.last; id++)
        whole = SIGHT_PUSH(&blame->methods, ((struct row *)sight_table_row(&methods, id))->sum);
    sight_table_deinit(&methods);
    sight_table_deinit(&blame->lines);
    return whole && SIGHT_SORT(&blame->methods, by_falling_value);
}

bool sight_blame_finish(struct sight_blame *blame)
{
    return sight_blame_rank(blame) && SIGHT_SORT(&blame->methods, by_group);
}

void sight_blame_deinit(struct sight_blame *blame)
{
    sight_table_deinit(&blame->lines);
    SIGHT_FREE(&blame->batch);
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
