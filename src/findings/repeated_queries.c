// The integrations count statements, since some drivers never release the GVL and so never wait.
#include "findings/repeated_queries.h"

#include <string.h>

// What one line repeats in one endpoint.
struct cluster {
    const struct sight_repeat *items; // by falling time
    size_t size;
    uint64_t ns, count;
    uint64_t requests; // the most of any repeat
};

static int compare_repeats(const void *left, const void *right)
{
    const struct sight_repeat *a = left;
    const struct sight_repeat *b = right;
    if (a->line != b->line)
        return a->line < b->line ? -1 : 1;
    if (a->endpoint != b->endpoint)
        return a->endpoint < b->endpoint ? -1 : 1;
    if (a->ns != b->ns)
        return a->ns > b->ns ? -1 : 1;
    return memcmp(&a->key, &b->key, sizeof a->key);
}

static int compare_clusters(const void *left, const void *right)
{
    const struct cluster *a = left;
    const struct cluster *b = right;
    if (a->items->line != b->items->line)
        return a->items->line < b->items->line ? -1 : 1;
    if (a->ns != b->ns)
        return a->ns > b->ns ? -1 : 1;
    return (a->items > b->items) - (a->items < b->items);
}

// Whether the stack is at the line that runs one of the cluster's statements, and in its loop.
static bool runs_statement(const struct sight_tallies *tallies, const struct cluster *cluster, sight_id stack)
{
    const struct sight_view *view = tallies->view;
    size_t i = 0;
    while (i < cluster->size && cluster->items[i].key.site_frame != view->code.stacks[stack].site_frame)
        i++;
    sight_id at = i < cluster->size ? view->code.stacks[stack].site : 0;
    while (at && sight_stack_at(&view->profile->catalog, at).frame != cluster->items->line)
        at = tallies->loops[at];
    return at != 0;
}

// Building a query and its records often takes longer than the statement. That is the library's time under
// the lines that run it.
static uint64_t saving_ns(const struct sight_tallies *tallies, const struct cluster *cluster)
{
    const struct sight_view *view = tallies->view;
    uint64_t ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, row, &tallies->cpu) {
        if (row->endpoint == cluster->items->endpoint && view->code.stacks[row->stack].site != row->stack &&
            runs_statement(tallies, cluster, row->stack))
            ns += row->ns;
    }
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        if (row->endpoint == cluster->items->endpoint && runs_statement(tallies, cluster, row->stack))
            ns += row->ns;
    }
    uint64_t runs = 0;
    for (size_t i = 0; i < cluster->size; i++)
        runs += cluster->items[i].runs.count;
    return SIGHT_MAX(cluster->ns,
                     (uint64_t)((double)ns * (double)cluster->count / (double)SIGHT_MAX(runs, 1)));
}

// The clusters are one line's, by falling time.
static bool add_line(const struct sight_endpoints *endpoints, const struct cluster *clusters, size_t count,
                     struct sight_findings *findings)
{
    const struct sight_view *view = findings->tallies.view;
    const struct sight_repeat *worst = clusters->items;
    struct sight_finding finding = { .kind = SIGHT_FINDING_REPEATED_QUERIES,
                                     .metric = SIGHT_METRIC_WALL,
                                     .thread = worst->runs.thread,
                                     .stack = worst->culprit,
                                     .explained = worst->runs.stack,
                                     .victim = sight_site_of(&view->code, worst->runs.stack) };
    struct sight_repeated_queries facts = { .totals = sight_endpoint_named(endpoints, worst->endpoint),
                                            .statement_count = clusters->size,
                                            .telling = *worst };
    for (size_t i = 0; i < count; i++) {
        finding.saving_ns += saving_ns(&findings->tallies, &clusters[i]);
        finding.count += clusters[i].count;
        facts.statements_ns += clusters[i].ns;
        if (i < SIGHT_COUNT(facts.endpoints))
            facts.endpoints[facts.endpoint_count++] =
                (struct sight_repeats_in_endpoint){ clusters[i].items->endpoint, clusters[i].count,
                                                    clusters[i].requests };
    }
    // A loop that writes often reads as well, as a validation does, and the write is what to change.
    for (size_t i = 0; i < clusters->size; i++) {
        if (i < SIGHT_COUNT(facts.statements))
            facts.statements[i] = worst[i];
        if (worst[i].writes && !facts.telling.writes)
            facts.telling = worst[i];
    }
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

static bool report(const struct sight_endpoints *endpoints, const sight_repeats *repeats,
                   struct sight_findings *findings)
{
    struct cluster *clusters = calloc(repeats->count, sizeof *clusters);
    if (!clusters)
        return false;
    qsort(repeats->items, repeats->count, sizeof *repeats->items, compare_repeats);
    size_t count = 0;
    SIGHT_EACH (repeat, repeats) {
        if (!count || repeat[-1].line != repeat->line || repeat[-1].endpoint != repeat->endpoint)
            clusters[count++].items = repeat;
        struct cluster *cluster = &clusters[count - 1];
        cluster->size++;
        cluster->ns += repeat->ns;
        cluster->count += repeat->count;
        cluster->requests = SIGHT_MAX(cluster->requests, repeat->requests);
        sight_table_intern(&findings->statements, &repeat->key);
    }
    qsort(clusters, count, sizeof *clusters, compare_clusters);
    bool whole = true;
    for (size_t from = 0, to = 0; whole && from < count; from = to) {
        while (to < count && clusters[to].items->line == clusters[from].items->line)
            to++;
        whole = add_line(endpoints, &clusters[from], to - from, findings);
    }
    free(clusters);
    return whole && !findings->statements.failed;
}

bool sight_find_repeated_queries(const struct sight_view *view, struct sight_findings *findings)
{
    struct sight_endpoints endpoints;
    sight_repeats repeats = { 0 };
    bool whole = sight_endpoints_init(&endpoints, view) &&
                 sight_find_repeats(&repeats, &findings->tallies, &endpoints) &&
                 (!repeats.count || report(&endpoints, &repeats, findings));
    SIGHT_FREE(&repeats);
    sight_endpoints_deinit(&endpoints);
    return whole;
}
