#include "analysis/requests/statements.h"

#include <string.h>

static const char *const KIND_NAMES[SIGHT_STATEMENT_KINDS] = { SIGHT_SPAN_QUERY, SIGHT_SPAN_REDIS,
                                                               SIGHT_SPAN_HTTP, SIGHT_SPAN_VIEW };

const char *sight_statement_kind_name(enum sight_statement_kind kind)
{
    return KIND_NAMES[kind];
}

bool sight_statement_key_of(const struct sight_view *view, const struct sight_slice *slice,
                            struct sight_statement_key *key)
{
    for (uint32_t kind = 0; slice->event->kind == SIGHT_EVENT_SPAN && kind < SIGHT_STATEMENT_KINDS; kind++) {
        if (sight_is_span(view, slice, KIND_NAMES[kind])) {
            *key = (struct sight_statement_key){
                .kind = kind,
                .text = sight_label_value(&view->profile->catalog, slice->event->attributes, "text"),
                .site_frame = view->code.stacks[slice->stack].site_frame,
            };
            return true;
        }
    }
    return false;
}

struct sight_runs sight_runs_of(struct sight_statement_key key, const struct sight_slice *slice)
{
    const struct sight_event *event = slice->event;
    return (struct sight_runs){
        .count = slice->count,
        .ns = slice->duration_ns,
        .longest_ns = event->count == 1 ? SIGHT_MAX(event->duration_ns, 1) : event->longest_ns,
        .stack = slice->stack,
        .thread = slice->thread,
        .text_is_example = key.kind == SIGHT_STATEMENT_QUERY && !event->longest_ns,
    };
}

void sight_runs_add(struct sight_runs *sum, struct sight_runs more)
{
    if (!sum->stack) {
        *sum = more;
        return;
    }
    sum->count += more.count;
    sum->ns += more.ns;
    sum->longest_ns = sum->longest_ns && more.longest_ns ? SIGHT_MAX(sum->longest_ns, more.longest_ns) : 0;
    sum->text_is_example |= more.text_is_example;
}

static void gather(struct sight_table *uses, const struct sight_view *view,
                   const struct sight_endpoints *endpoints)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        struct sight_statement_use wanted = { .endpoint = endpoints->names[slice.event->labels] };
        struct sight_statement_use *use =
            sight_statement_key_of(view, &slice, &wanted.key) ? sight_table_upsert(uses, &wanted) : NULL;
        if (use)
            sight_runs_add(&use->runs, sight_runs_of(wanted.key, &slice));
    }
}

static int compare_uses(const void *left, const void *right)
{
    const struct sight_statement_use *a = left;
    const struct sight_statement_use *b = right;
    int order = memcmp(&a->key, &b->key, sizeof a->key);
    if (order)
        return order;
    if (a->runs.ns != b->runs.ns)
        return a->runs.ns > b->runs.ns ? -1 : 1;
    return (a->endpoint > b->endpoint) - (a->endpoint < b->endpoint);
}

static int compare_statements(const void *left, const void *right)
{
    const struct sight_statement *a = left;
    const struct sight_statement *b = right;
    if (a->runs.ns != b->runs.ns)
        return a->runs.ns > b->runs.ns ? -1 : 1;
    return (a->uses > b->uses) - (a->uses < b->uses);
}

bool sight_statements_init(struct sight_statements *statements, const struct sight_view *view,
                           const struct sight_endpoints *endpoints)
{
    *statements = (struct sight_statements){
        .uses = SIGHT_TABLE(struct sight_statement_use, offsetof(struct sight_statement_use, runs)),
    };
    struct sight_table *uses = &statements->uses;
    gather(uses, view, endpoints);
    if (uses->failed || !uses->last)
        return !uses->failed;
    qsort(sight_table_row(uses, 1), uses->last, sizeof(struct sight_statement_use), compare_uses);
    struct sight_statement *last = NULL;
    for (sight_id id = 1; id <= uses->last; id++) {
        const struct sight_statement_use *use = sight_table_row(uses, id);
        if (!last || memcmp(&last->key, &use->key, sizeof use->key) != 0) {
            if (!SIGHT_PUSH(&statements->list, (struct sight_statement){ .key = use->key, .uses = use }))
                return false;
            last = &statements->list.items[statements->list.count - 1];
        }
        last->use_count++;
        sight_runs_add(&last->runs, use->runs);
        sight_runs_add(&statements->totals[use->key.kind], use->runs);
    }
    qsort(statements->list.items, statements->list.count, sizeof *last, compare_statements);
    return true;
}

void sight_statements_deinit(struct sight_statements *statements)
{
    SIGHT_FREE(&statements->list);
    sight_table_deinit(&statements->uses);
}
