#include "findings/slow_query.h"

#include "base/clock.h"

enum {
    MOST_LISTED = SIGHT_COUNT(((struct sight_slow_query *)NULL)->slowest)
};

static const uint64_t LEAST_MEAN_NS = 10 * SIGHT_MS, LEAST_TOTAL_NS = 100 * SIGHT_MS;
static const double LEAST_SHARE = 1.0 / 3;
static const double LEAST_SHARE_OF_WINDOW = 0.1; // outside requests

// One endpoint's statements at one line.
struct line {
    sight_id endpoint, frame;
    uint64_t all_ns;
    uint64_t held_up_ns; // in states that hold up a statement's caller, and are not the server's doing
    uint64_t slow_ns, slow_count;
    const struct sight_statement_use *slow[MOST_LISTED]; // by falling time
};

struct endpoint_times {
    sight_id endpoint;
    uint64_t wall_ns, starved_ns;
};

struct search {
    const struct sight_view *view;
    struct sight_endpoints endpoints;
    struct sight_statements statements;
    struct sight_table lines, endpoint_times;
};

// Outside requests, a Redis command that takes long is how a worker waits for its next job.
static bool is_judged(const struct search *search, const struct sight_statement_use *use)
{
    if (sight_endpoint_named(&search->endpoints, use->endpoint).requests)
        return use->key.kind == SIGHT_STATEMENT_QUERY || use->key.kind == SIGHT_STATEMENT_REDIS;
    return use->key.kind == SIGHT_STATEMENT_QUERY &&
           search->view->code.stacks[use->runs.stack].in_application;
}

static struct line *line_of(const struct search *search, sight_id endpoint, sight_id frame)
{
    sight_id id = sight_table_find(&search->lines, (sight_id[]){ endpoint, frame });
    return id ? sight_table_row(&search->lines, id) : NULL;
}

// A query is not over until its thread has the GVL again.
static void add_holdups(struct search *search)
{
    const struct sight_view *view = search->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        struct endpoint_times *times =
            sight_table_upsert(&search->endpoint_times, &search->endpoints.names[slice.event->labels]);
        if (times) {
            times->wall_ns += slice.duration_ns;
            times->starved_ns += slice.state == SIGHT_STATE_STARVED ? slice.duration_ns : 0;
        }
        if (slice.state != SIGHT_STATE_GVL && slice.state != SIGHT_STATE_GC &&
            slice.state != SIGHT_STATE_STARVED)
            continue;
        struct line *line = line_of(search, search->endpoints.names[slice.event->labels],
                                    view->code.stacks[slice.stack].site_frame);
        if (line)
            line->held_up_ns += slice.duration_ns;
    }
}

static void add_if_slow(struct line *line, const struct sight_statement_use *use)
{
    double own_share =
        (double)SIGHT_EXCESS(line->all_ns, line->held_up_ns) / (double)SIGHT_MAX(line->all_ns, 1);
    uint64_t ns = (uint64_t)(own_share * (double)use->runs.ns);
    if (!use->runs.count || ns / use->runs.count < LEAST_MEAN_NS)
        return;
    line->slow_ns += ns;
    line->slow_count += use->runs.count;
    for (size_t i = 0; use && i < MOST_LISTED; i++) {
        const struct sight_statement_use *other = line->slow[i];
        if (!other || use->runs.ns > other->runs.ns) {
            line->slow[i] = use;
            use = other;
        }
    }
}

static bool find_lines(struct search *search, const struct sight_findings *findings)
{
    const struct sight_table *uses = &search->statements.uses;
    for (sight_id id = 1; id <= uses->last; id++) {
        const struct sight_statement_use *use = sight_table_row(uses, id);
        struct line *line =
            is_judged(search, use)
                ? sight_table_upsert(&search->lines, (sight_id[]){ use->endpoint, use->key.site_frame })
                : NULL;
        if (line)
            line->all_ns += use->runs.ns;
    }
    if (search->lines.last)
        add_holdups(search);
    for (sight_id id = 1; id <= uses->last; id++) {
        const struct sight_statement_use *use = sight_table_row(uses, id);
        struct line *line = line_of(search, use->endpoint, use->key.site_frame);
        if (line && is_judged(search, use) && !sight_table_find(&findings->statements, &use->key))
            add_if_slow(line, use);
    }
    return !search->lines.failed && !search->endpoint_times.failed;
}

static struct sight_slow_query whole_of(const struct search *search, sight_id name,
                                        const struct sight_times *all)
{
    struct sight_endpoint endpoint = sight_endpoint_named(&search->endpoints, name);
    uint64_t ns = endpoint.requests ? endpoint.request_ns : sight_times_busy_ns(all);
    struct endpoint_times times = { .starved_ns =
                                        endpoint.requests ? 0 : all->states_ns[SIGHT_STATE_STARVED] };
    sight_id id = endpoint.requests ? sight_table_find(&search->endpoint_times, &name) : 0;
    if (id)
        times = *(struct endpoint_times *)sight_table_row(&search->endpoint_times, id);
    double share = ns ? (double)times.starved_ns / (double)SIGHT_MAX(times.wall_ns, ns) : 0;
    return (struct sight_slow_query){ .endpoint = name,
                                      .whole_ns = (uint64_t)((1 - share) * (double)ns),
                                      .starved_share = share,
                                      .in_requests = endpoint.requests > 0 };
}

static bool report(const struct search *search, const struct line *line, const struct sight_times *all,
                   struct sight_findings *findings)
{
    const struct sight_view *view = search->view;
    struct sight_slow_query facts = whole_of(search, line->endpoint, all);
    double least_ns = facts.in_requests ? 0 : LEAST_SHARE_OF_WINDOW * (double)(view->to_ns - view->from_ns);
    if (line->slow_ns < LEAST_TOTAL_NS ||
        (double)line->slow_ns < SIGHT_MAX(LEAST_SHARE * (double)facts.whole_ns, least_ns))
        return true;
    for (; facts.listed < MOST_LISTED && line->slow[facts.listed]; facts.listed++)
        facts.slowest[facts.listed] = *line->slow[facts.listed];
    struct sight_finding finding = { .kind = SIGHT_FINDING_SLOW_QUERY,
                                     .saving_ns = line->slow_ns,
                                     .count = line->slow_count,
                                     .metric = SIGHT_METRIC_WALL,
                                     .thread = facts.slowest->runs.thread,
                                     .stack = facts.slowest->runs.stack };
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

bool sight_find_slow_query(const struct sight_view *view, struct sight_findings *findings)
{
    struct search search = { .view = view,
                             .lines = SIGHT_TABLE(struct line, offsetof(struct line, all_ns)),
                             .endpoint_times = SIGHT_TABLE(struct endpoint_times, sizeof(sight_id)) };
    struct sight_view wider = { 0 };
    bool whole = sight_endpoints_init(&search.endpoints, view) &&
                 sight_statements_init(&search.statements, view, &search.endpoints) &&
                 find_lines(&search, findings) &&
                 (!view->options.method || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_PROCESSES));
    const struct sight_times *all = view->options.method ? &wider.times : &view->times;
    for (sight_id id = 1; whole && id <= search.lines.last; id++)
        whole = report(&search, sight_table_row(&search.lines, id), all, findings);
    sight_wider_view_deinit(&wider);
    sight_table_deinit(&search.lines);
    sight_table_deinit(&search.endpoint_times);
    sight_statements_deinit(&search.statements);
    sight_endpoints_deinit(&search.endpoints);
    return whole;
}
