#include "findings/repeats.h"

#include <string.h>
#include <strings.h>

#include "findings/loops.h"

enum {
    LEAST_REPEATS = 5,
    LEAST_HEAVY_RUNS = 50,
    MOST_OUTER_LOOPS = 4,
};

static const double LEAST_SHARE_OF_REQUESTS = 0.05, LEAST_SHARE_OF_TIME = 0.01;
static const double HEAVY_SHARE = 0.1;
static const double NEARLY_ALL = 0.8;

struct tally {
    uint64_t requests; // that ran it at all
    // Of the requests that ran it LEAST_REPEATS times or more. A warm one was not its process's first.
    uint64_t repeated_count, repeated_ns, repeated_requests, warm_requests;
    uint64_t warm_scattered_count; // the other runs, but for those of first requests
};

// One statement of one endpoint, at one stack.
struct source {
    sight_id endpoint, stack;
    struct sight_statement_key key;
    struct sight_runs runs;
    struct tally tally;
};

// The same under one line: sources may differ in their callers, or in the depth of a recursion.
struct group {
    struct sight_repeat repeat;
    struct tally tally;
    uint64_t most_count; // of one source
    bool in_loop;
};

// How often a loop is known to have turned: the runs of the busiest statement that is in no inner loop.
struct turns {
    sight_id endpoint, loop;
    uint64_t count;
};

// The most requests at one stack, among a group's stacks that have one root.
struct root {
    sight_id group, frame;
    uint64_t requests, repeated_requests, warm_requests;
};

struct search {
    const struct sight_view *view;
    const struct sight_endpoints *endpoints;
    const uint32_t *roles;
    const sight_id *loops; // by stack
    struct sight_table sources, turns, groups, roots;
};

static bool starts_with_any(const char *text, const char *const *words)
{
    text += strspn(text, " (");
    while (*words && strncasecmp(text, *words, strlen(*words)) != 0)
        words++;
    return *words != NULL;
}

static bool writes(const char *sql)
{
    return starts_with_any(sql, (const char *[]){ "INSERT", "UPDATE", "DELETE", "REPLACE", "MERGE", NULL });
}

// BEGIN, COMMIT, SET and their like only go with the statements that are the repeat.
static bool is_judged(const struct sight_view *view, struct sight_statement_key key)
{
    const char *text = sight_string(&view->profile->catalog, key.text);
    if (key.kind == SIGHT_STATEMENT_REDIS)
        return !starts_with_any(
            text, (const char *[]){ "PIPELINE", "MULTI", "SCAN", "HSCAN", "SSCAN", "ZSCAN", NULL });
    return key.kind == SIGHT_STATEMENT_QUERY &&
           (!*text || writes(text) ||
            starts_with_any(text, (const char *[]){ "SELECT", "WITH", "CALL", "EXEC", NULL }));
}

static void add_slice(struct search *search, struct source *source, const struct sight_slice *slice)
{
    const struct sight_event *event = slice->event;
    struct tally *tally = &source->tally;
    bool warm = sight_endpoint_is_warm(search->endpoints, event);
    sight_runs_add(&source->runs, sight_runs_of(source->key, slice));
    tally->requests += event->requests;
    if (event->repeats < LEAST_REPEATS) {
        tally->warm_scattered_count += warm ? slice->count : 0;
        return;
    }
    tally->repeated_count += slice->count;
    tally->repeated_ns += slice->duration_ns;
    tally->repeated_requests += event->requests;
    // An event's requests followed each other on its thread.
    tally->warm_requests += SIGHT_EXCESS(event->requests, (uint32_t)!warm);
}

static void gather(struct search *search)
{
    const struct sight_view *view = search->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        struct source wanted = { .endpoint = search->endpoints->names[slice.event->labels],
                                 .stack = slice.stack };
        if (!sight_statement_key_of(view, &slice, &wanted.key) ||
            !view->code.stacks[slice.stack].in_application || !is_judged(view, wanted.key))
            continue;
        struct source *source = sight_table_upsert(&search->sources, &wanted);
        if (source)
            add_slice(search, source, &slice);
    }
}

static void count_turns(struct search *search)
{
    for (sight_id id = 1; id <= search->sources.last; id++) {
        const struct source *source = sight_table_row(&search->sources, id);
        struct turns *turns = sight_table_upsert(
            &search->turns, (sight_id[]){ source->endpoint, search->loops[source->stack] });
        if (turns)
            turns->count = SIGHT_MAX(turns->count, source->runs.count);
    }
}

// The innermost loop, unless an outer one turned at least half as often as the statement ran: then the inner
// one hardly repeats it, as when only its first turn loads an association.
static sight_id loop_of(const struct search *search, const struct source *source)
{
    sight_id outer = search->loops[source->stack];
    for (size_t depth = 0; depth < MOST_OUTER_LOOPS && (outer = search->loops[outer]); depth++) {
        sight_id id = sight_table_find(&search->turns, (sight_id[]){ source->endpoint, outer });
        uint64_t turns = id ? ((struct turns *)sight_table_row(&search->turns, id))->count : 0;
        if (2 * turns >= source->runs.count)
            return outer;
    }
    return search->loops[source->stack];
}

static void raise_most(uint64_t *most, uint64_t count, uint64_t *sum)
{
    *sum += SIGHT_EXCESS(count, *most);
    *most = SIGHT_MAX(*most, count);
}

// Requests are counted for each stack, and one may be at several. Those under different roots add up, as for
// a job that is run both by a worker and inline.
static void add_requests(struct search *search, sight_id group, const struct source *source,
                         struct tally *sum)
{
    const struct sight_catalog *catalog = &search->view->profile->catalog;
    struct sight_stack stack = sight_stack_at(catalog, source->stack);
    while (stack.parent)
        stack = sight_stack_at(catalog, stack.parent);
    struct root *root = sight_table_upsert(&search->roots, (sight_id[]){ group, stack.frame });
    if (!root)
        return;
    raise_most(&root->requests, source->tally.requests, &sum->requests);
    raise_most(&root->repeated_requests, source->tally.repeated_requests, &sum->repeated_requests);
    raise_most(&root->warm_requests, source->tally.warm_requests, &sum->warm_requests);
}

static void add_source(struct search *search, const struct source *source)
{
    const struct sight_view *view = search->view;
    sight_id loop = loop_of(search, source);
    sight_id culprit = loop ? loop : view->code.stacks[source->stack].site;
    struct sight_repeat key = { .endpoint = source->endpoint,
                                .line = sight_stack_at(&view->profile->catalog, culprit).frame,
                                .key = source->key };
    struct group *group = sight_is_batched(view, search->roles, source->stack, search->loops[source->stack])
                              ? NULL
                              : sight_table_upsert(&search->groups, &key);
    if (!group)
        return;
    struct tally *sum = &group->tally;
    sight_runs_add(&group->repeat.runs, source->runs);
    if (source->runs.count >= group->most_count) {
        group->most_count = source->runs.count;
        group->repeat.culprit = culprit;
    }
    group->in_loop |= loop != 0;
    add_requests(search, sight_table_find(&search->groups, &key), source, sum);
    sum->repeated_count += source->tally.repeated_count;
    sum->repeated_ns += source->tally.repeated_ns;
    sum->warm_scattered_count += source->tally.warm_scattered_count;
}

static bool is_heavy(uint64_t count, uint64_t ns, uint64_t whole_ns)
{
    return count >= LEAST_HEAVY_RUNS && (double)ns >= HEAVY_SHARE * (double)whole_ns;
}

// By how often each request ran it at one stack. A single request may only have been filling a cache.
static bool is_repeated_at_a_stack(const struct tally *tally, struct sight_endpoint endpoint)
{
    if (is_heavy(tally->repeated_count, tally->repeated_ns, endpoint.request_ns) &&
        (tally->warm_requests || 2 * tally->repeated_requests > endpoint.requests))
        return true;
    return tally->warm_requests && tally->repeated_requests > 1 &&
           ((double)tally->repeated_requests >= LEAST_SHARE_OF_REQUESTS * (double)endpoint.requests ||
            (double)tally->repeated_ns >= LEAST_SHARE_OF_TIME * (double)endpoint.request_ns);
}

// By the mean over all requests, for runs that are scattered over stacks, and recordings that have no
// repeats. In those, only a loop tells one statement from several.
static bool is_repeated_on_average(const struct group *group, struct sight_endpoint endpoint)
{
    const struct sight_runs *runs = &group->repeat.runs;
    uint64_t count = runs->count - group->tally.repeated_count;
    uint64_t warm_requests = SIGHT_EXCESS(endpoint.requests, endpoint.first_requests);
    if (runs->text_is_example && !group->in_loop)
        return false;
    return (warm_requests > 1 && group->tally.warm_scattered_count >= LEAST_REPEATS * warm_requests) ||
           (count >= LEAST_REPEATS * endpoint.requests &&
            is_heavy(count, runs->ns - group->tally.repeated_ns, endpoint.request_ns));
}

// Outside requests, only a loop that takes a tenth of the window counts: a program's setup is no N+1.
static bool judge(const struct search *search, struct group *group)
{
    const struct sight_view *view = search->view;
    const struct tally *tally = &group->tally;
    struct sight_repeat *repeat = &group->repeat;
    struct sight_endpoint endpoint = sight_endpoint_named(search->endpoints, repeat->endpoint);
    repeat->writes = repeat->key.kind == SIGHT_STATEMENT_QUERY &&
                     writes(sight_string(&view->profile->catalog, repeat->key.text));
    repeat->count = repeat->runs.count;
    repeat->ns = repeat->runs.ns;
    repeat->requests = endpoint.requests;
    if (!endpoint.requests)
        return group->in_loop && is_heavy(repeat->runs.count, repeat->runs.ns, view->to_ns - view->from_ns);
    if (is_repeated_on_average(group, endpoint))
        return true;
    if ((double)tally->repeated_requests < NEARLY_ALL * (double)endpoint.requests) {
        repeat->count = tally->repeated_count;
        repeat->ns = tally->repeated_ns;
        repeat->requests = SIGHT_MAX(tally->repeated_requests, 1);
    }
    return is_repeated_at_a_stack(tally, endpoint);
}

bool sight_find_repeats(sight_repeats *repeats, const struct sight_tallies *tallies,
                        const struct sight_endpoints *endpoints)
{
    struct search search = {
        .view = tallies->view,
        .roles = tallies->roles,
        .loops = tallies->loops,
        .endpoints = endpoints,
        .sources =
            SIGHT_TABLE(struct source, offsetof(struct source, key) + sizeof(struct sight_statement_key)),
        .turns = SIGHT_TABLE(struct turns, offsetof(struct turns, count)),
        .groups = SIGHT_TABLE(struct group, offsetof(struct sight_repeat, culprit)),
        .roots = SIGHT_TABLE(struct root, offsetof(struct root, requests)),
    };
    gather(&search);
    bool whole = true;
    count_turns(&search);
    for (sight_id id = 1; id <= search.sources.last; id++)
        add_source(&search, sight_table_row(&search.sources, id));
    for (sight_id id = 1; whole && id <= search.groups.last; id++) {
        struct group *group = sight_table_row(&search.groups, id);
        whole = !judge(&search, group) || SIGHT_PUSH(repeats, group->repeat);
    }
    whole = whole && !search.sources.failed && !search.turns.failed && !search.groups.failed &&
            !search.roots.failed;
    sight_table_deinit(&search.sources);
    sight_table_deinit(&search.turns);
    sight_table_deinit(&search.groups);
    sight_table_deinit(&search.roots);
    return whole;
}
