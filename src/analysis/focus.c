#include "analysis/focus.h"

#include "analysis/busy.h"
#include "analysis/totals.h"

// The frames around the method on one stack.
struct passage {
    sight_id caller, inside, callee;
};

struct tally {
    sight_id name;
    uint32_t line;
    struct sight_focus_row row;
};

enum list {
    CALLERS,
    CALLEES,
    LINES,
    LISTS
};

static void add(struct sight_table *table, sight_id name, struct sight_focus_row row)
{
    struct tally *tally = sight_table_upsert(table, (uint32_t[]){ name, row.line });
    if (tally)
        tally->row = (struct sight_focus_row){ row.function, row.line, tally->row.value + row.value,
                                               tally->row.self + row.self };
}

static void trace(const struct sight_view *view, struct passage *passages)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        struct sight_stack stack = sight_stack_at(catalog, id);
        struct passage passage = passages[stack.parent];
        if (sight_ends_in_method(view, id))
            passage = (struct passage){ passage.inside ? passage.caller
                                                       : sight_stack_at(catalog, stack.parent).frame,
                                        stack.frame, 0 };
        else if (passage.inside && !passage.callee)
            passage.callee = stack.frame;
        passages[id] = passage;
    }
}

static sight_id find_definition(const struct sight_view *view)
{
    for (sight_id id = 1; id <= view->profile->catalog.functions.last; id++) {
        const struct sight_function_facts *facts = &view->code.functions[id];
        if (facts->method == view->method && facts->definition)
            return view->code.functions[facts->definition].twin;
    }
    return 0;
}

static void tally_up(struct sight_focus *focus, const struct sight_view *view,
                     const struct sight_totals *totals, const struct passage *passages,
                     struct sight_table tables[LISTS])
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = 1; id < totals->count; id++) {
        uint64_t value = totals->items[id].value;
        if (!value)
            continue;
        struct sight_frame caller = sight_latest_frame(&view->code, passages[id].caller);
        struct sight_frame inside = sight_latest_frame(&view->code, passages[id].inside);
        struct sight_frame callee = sight_latest_frame(&view->code, passages[id].callee);
        uint64_t self = callee.function ? 0 : value;
        bool same_file = sight_function_at(catalog, inside.function).file ==
                         sight_function_at(catalog, focus->function).file;
        focus->total += value;
        focus->self += self;
        add(&tables[CALLERS], view->code.functions[caller.function].name,
            (struct sight_focus_row){ caller.function, caller.line, value, self });
        add(&tables[LINES], 0,
            (struct sight_focus_row){ inside.function, same_file ? inside.line : 0, value, self });
        add(&tables[CALLEES], view->code.functions[callee.function].name,
            (struct sight_focus_row){ callee.function, 0, value, self });
    }
}

static int by_line(const void *left, const void *right)
{
    const struct sight_focus_row *a = left;
    const struct sight_focus_row *b = right;
    return a->line != b->line ? (a->line > b->line) - (a->line < b->line)
                              : (a->function > b->function) - (a->function < b->function);
}

static int by_value(const void *left, const void *right)
{
    const struct sight_focus_row *a = left;
    const struct sight_focus_row *b = right;
    return a->value != b->value ? (a->value < b->value) - (a->value > b->value) : by_line(a, b);
}

static bool list_rows(sight_focus_rows *rows, const struct sight_table *table,
                      int (*compare)(const void *, const void *))
{
    for (sight_id id = 1; id <= table->last; id++) {
        if (!SIGHT_PUSH(rows, ((struct tally *)sight_table_row(table, id))->row))
            return false;
    }
    if (rows->count)
        qsort(rows->items, rows->count, sizeof *rows->items, compare);
    return !table->failed;
}

// Which threads are idle must not depend on the method, so their times are taken again without it.
static bool add_whole(struct sight_focus *focus, const struct sight_view *view)
{
    struct sight_view unfocused = *view;
    unfocused.options.method = NULL;
    struct sight_view wider;
    bool widened = sight_wider_view_init(&wider, &unfocused, SIGHT_WIDEN_TO_ALL_STATES);
    wider.options.states = view->options.states;
    for (struct sight_slice slice = { 0 };
         widened && sight_view_next_value(&wider, view->options.metric, &slice);) {
        if (view->under_method[slice.stack] || !sight_is_resting(&wider, &slice))
            focus->whole += slice.value;
    }
    sight_wider_view_deinit(&wider);
    return widened;
}

bool sight_focus_init(struct sight_focus *focus, const struct sight_view *view, struct sight_error *err)
{
    *focus = (struct sight_focus){ 0 };
    if (!add_whole(focus, view))
        return sight_fail_memory(err);
    struct sight_table empty = SIGHT_TABLE(struct tally, offsetof(struct tally, row));
    struct sight_table tables[LISTS] = { empty, empty, empty };
    struct sight_totals totals;
    struct passage *passages =
        sight_totals_init(&totals, view, err) ? calloc(totals.count, sizeof *passages) : NULL;
    if (passages) {
        trace(view, passages);
        focus->function = find_definition(view);
        tally_up(focus, view, &totals, passages, tables);
    }
    bool whole = passages && list_rows(&focus->callers, &tables[CALLERS], by_value) &&
                 list_rows(&focus->callees, &tables[CALLEES], by_value) &&
                 list_rows(&focus->lines, &tables[LINES], by_line);
    for (size_t i = 0; i < LISTS; i++)
        sight_table_deinit(&tables[i]);
    free(passages);
    sight_totals_deinit(&totals);
    return whole || sight_fail_memory(err);
}

void sight_focus_deinit(struct sight_focus *focus)
{
    SIGHT_FREE(&focus->callers);
    SIGHT_FREE(&focus->callees);
    SIGHT_FREE(&focus->lines);
}
