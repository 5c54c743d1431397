// A request runs the same statement again and again: an N+1. The integrations count statements, since some
// drivers never release the GVL and so never wait. Each line to change is one finding.
#include <stdio.h>
#include <strings.h>

#include "findings/findings.h"
#include "findings/repeats.h"

enum {
    MOST_STATEMENTS = 3,
    MOST_OTHER_ENDPOINTS = 2,
};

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

static struct sight_amount each_request(uint64_t count, uint64_t requests)
{
    return sight_amount_count((double)count / (double)SIGHT_MAX(requests, 1));
}

// A loop that writes often reads as well, as a validation does, and the write is what to change.
static const char *advice_for(const struct sight_view *view, const struct cluster *cluster)
{
    for (size_t i = 0; i < cluster->size; i++) {
        const char *sql = sight_string(&view->profile->catalog, cluster->items[i].key.text);
        if (!cluster->items[i].writes)
            continue;
        sql += strspn(sql, " (");
        if (strncasecmp(sql, "INSERT", strlen("INSERT")) == 0)
            return "insert the rows in one statement, as with insert_all";
        if (strncasecmp(sql, "DELETE", strlen("DELETE")) == 0)
            return "delete the rows in one statement, as with delete_all";
        return "write the rows in one statement, as with update_all or upsert_all";
    }
    if (cluster->items->key.kind == SIGHT_STATEMENT_REDIS)
        return "send the commands together, as with MGET or a pipeline";
    const char *sql = sight_string(&view->profile->catalog, cluster->items->key.text);
    if (strncasecmp(sql, "SELECT COUNT(", strlen("SELECT COUNT(")) == 0 ||
        strncasecmp(sql, "SELECT SUM(", strlen("SELECT SUM(")) == 0)
        return "compute them in one grouped query, or keep a counter cache";
    return "load them in one query, as with includes or preload";
}

static void write_message(const struct sight_view *view, struct sight_endpoint endpoint,
                          const struct cluster *cluster, struct sight_finding *finding)
{
    const struct sight_repeat *worst = cluster->items;
    struct sight_buffer *out = &finding->message;
    bool sql = worst->key.kind == SIGHT_STATEMENT_QUERY;
    uint64_t requests = cluster->requests;
    struct sight_amount each = each_request(cluster->count, requests);
    if (worst->endpoint)
        sight_buffer_printf(out, "%s: ", sight_string(&view->profile->catalog, worst->endpoint));
    if (sql && requests && requests == endpoint.requests) {
        sight_buffer_printf(out, "%s queries per request; %s from %s",
                            each_request(endpoint.queries, requests).text, each.text,
                            finding->culprit.function);
        return;
    }
    sight_buffer_printf(out, "%s %s%s from %s", each.text, sql ? "queries" : "Redis commands",
                        requests ? " per request" : "", finding->culprit.function);
    if (requests < endpoint.requests)
        sight_buffer_printf(out, ", in %s of %s", sight_amount_count((double)requests).text,
                            sight_phrase_count(endpoint.requests, "request", "requests").text);
}

static void add_statement(const struct sight_view *view, const struct sight_repeat *repeat, uint64_t requests,
                          struct sight_finding *finding)
{
    const struct sight_runs *runs = &repeat->runs;
    char fewer[64] = "";
    if (repeat->requests < requests)
        snprintf(fewer, sizeof fewer, " in %s of them", sight_amount_count((double)repeat->requests).text);
    sight_finding_add_evidence(finding, "%s times%s%s, mean %s%s: %s",
                               each_request(repeat->count, repeat->requests).text,
                               requests ? " per request" : "", fewer,
                               sight_amount_ns((double)repeat->ns / (double)repeat->count).text,
                               runs->text_is_example ? ", such as" : "",
                               sight_phrase_statement(view, repeat->key, SIGHT_EVIDENCE_WIDTH).text);
    struct sight_site site = sight_site_of(&view->code, runs->stack);
    if (site.line != finding->culprit.line || site.function != finding->culprit.function)
        sight_finding_add_evidence(finding, "  run by %s", sight_phrase_site(view, site).text);
}

// The clusters are one line's, by falling time.
static void describe(const struct sight_view *view, const struct sight_endpoints *endpoints,
                     const struct cluster *clusters, size_t count, struct sight_finding *finding)
{
    const struct sight_repeat *worst = clusters->items;
    for (size_t i = 0; i < count; i++) {
        finding->saving_ns += clusters[i].ns;
        finding->count += clusters[i].count;
    }
    finding->metric = SIGHT_METRIC_WALL;
    sight_finding_blame(finding, view, worst->runs.thread, worst->culprit);
    finding->victim = sight_site_of(&view->code, worst->runs.stack);
    write_message(view, sight_endpoint_named(endpoints, worst->endpoint), clusters, finding);
    sight_finding_add_evidence(finding, "%s in statements, repeated by %s",
                               sight_amount_ns((double)finding->saving_ns).text,
                               sight_phrase_site(view, finding->culprit).text);
    for (size_t i = 0; i < clusters->size && i < MOST_STATEMENTS; i++)
        add_statement(view, &worst[i], clusters->requests, finding);
    if (clusters->size > MOST_STATEMENTS)
        sight_finding_add_evidence(
            finding, "And %s",
            sight_phrase_count(clusters->size - MOST_STATEMENTS, "more statement", "more statements").text);
    for (size_t i = 1; i < count && i <= MOST_OTHER_ENDPOINTS; i++) {
        const struct sight_repeat *other = clusters[i].items;
        sight_finding_add_evidence(
            finding, "Also %s%s %s%.200s", each_request(clusters[i].count, clusters[i].requests).text,
            other->requests ? " per request" : "", other->endpoint ? "in " : "outside requests",
            sight_string(&view->profile->catalog, other->endpoint));
    }
}

static bool report(const struct sight_view *view, const struct sight_endpoints *endpoints,
                   const sight_repeats *repeats, struct sight_findings *findings)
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
    for (size_t from = 0, to = 0; from < count; from = to) {
        while (to < count && clusters[to].items->line == clusters[from].items->line)
            to++;
        struct sight_finding *finding =
            sight_findings_begin(findings, SIGHT_FINDING_REPEATED_QUERIES, advice_for(view, &clusters[from]));
        if (finding)
            describe(view, endpoints, &clusters[from], to - from, finding);
    }
    free(clusters);
    return !findings->statements.failed;
}

bool sight_find_repeated_queries(const struct sight_view *view, struct sight_findings *findings)
{
    struct sight_endpoints endpoints;
    sight_repeats repeats = { 0 };
    bool whole = sight_endpoints_init(&endpoints, view) && sight_find_repeats(&repeats, view, &endpoints) &&
                 (!repeats.count || report(view, &endpoints, &repeats, findings));
    SIGHT_FREE(&repeats);
    sight_endpoints_deinit(&endpoints);
    return whole;
}
