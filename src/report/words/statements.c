// SQL statements and Redis commands that are repeated, or slow.
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "findings/repeated_queries.h"
#include "findings/slow_query.h"
#include "report/words/evidence.h"

enum {
    STATEMENT_WIDTH = 140
};

static const double NOTABLE_STARVED_SHARE = 0.05;

static struct sight_amount each_request(uint64_t count, uint64_t requests)
{
    return sight_amount_count((double)count / (double)SIGHT_MAX(requests, 1));
}

static bool begins(const char *sql, const char *words)
{
    return strncasecmp(sql + strspn(sql, " ("), words, strlen(words)) == 0;
}

static const char *advice_for(const struct sight_view *view, const struct sight_repeat *repeat)
{
    const char *sql = sight_string(&view->profile->catalog, repeat->key.text);
    if (repeat->key.kind == SIGHT_STATEMENT_REDIS)
        return "send the commands together, as with MGET or a pipeline";
    if (begins(sql, "INSERT"))
        return "insert the rows in one statement, as with insert_all";
    if (begins(sql, "DELETE"))
        return "delete the rows in one statement, as with delete_all";
    if (repeat->writes)
        return "write the rows in one statement, as with update_all or upsert_all";
    if (begins(sql, "SELECT COUNT(") || begins(sql, "SELECT SUM("))
        return "compute them in one grouped query, or keep a counter cache";
    return "load them in one query, as with includes or preload";
}

static void write_message(const struct sight_view *view, const struct sight_finding *finding,
                          struct sight_words *words)
{
    const struct sight_repeated_queries *facts = finding->facts;
    struct sight_buffer *out = &words->message;
    bool sql = facts->statements->key.kind == SIGHT_STATEMENT_QUERY;
    uint64_t requests = facts->endpoints->requests;
    struct sight_amount each = each_request(facts->endpoints->count, requests);
    sight_name_endpoint(view, facts->endpoints->endpoint, words);
    if (sql && requests && requests == facts->totals.requests) {
        sight_buffer_printf(out, "%s queries per request; %s from %s",
                            each_request(facts->totals.queries, requests).text, each.text,
                            finding->culprit.function);
        return;
    }
    sight_buffer_printf(out, "%s %s%s from %s", each.text, sql ? "queries" : "Redis commands",
                        requests ? " per request" : "", finding->culprit.function);
    if (requests < facts->totals.requests)
        sight_buffer_printf(out, ", in %s of %s", sight_amount_count((double)requests).text,
                            sight_phrase_count(facts->totals.requests, "request", "requests").text);
}

static void add_statement(const struct sight_view *view, const struct sight_finding *finding,
                          const struct sight_repeat *repeat, struct sight_words *words)
{
    uint64_t requests = ((const struct sight_repeated_queries *)finding->facts)->endpoints->requests;
    char fewer[64] = "";
    if (repeat->requests < requests)
        snprintf(fewer, sizeof fewer, " in %s of them", sight_amount_count((double)repeat->requests).text);
    sight_add_evidence(words, "%s times%s%s, mean %s%s: %s",
                       each_request(repeat->count, repeat->requests).text, requests ? " per request" : "",
                       fewer, sight_amount_ns((double)repeat->ns / (double)repeat->count).text,
                       repeat->runs.text_is_example ? ", such as" : "",
                       sight_phrase_statement(view, repeat->key, STATEMENT_WIDTH).text);
    struct sight_site site = sight_site_of(&view->code, repeat->runs.stack);
    if (site.line != finding->culprit.line || site.function != finding->culprit.function)
        sight_add_evidence(words, "  run by %s", sight_phrase_site(view, site).text);
}

void sight_word_repeated_queries(const struct sight_view *view, const struct sight_finding *finding,
                                 struct sight_words *words)
{
    const struct sight_repeated_queries *facts = finding->facts;
    write_message(view, finding, words);
    char around[64] = "";
    if (finding->saving_ns - facts->statements_ns > facts->statements_ns / 10)
        snprintf(around, sizeof around, " and %s around them",
                 sight_amount_ns((double)(finding->saving_ns - facts->statements_ns)).text);
    sight_add_evidence(words, "%s in statements%s, repeated by %s",
                       sight_amount_ns((double)facts->statements_ns).text, around,
                       sight_phrase_site(view, finding->culprit).text);
    size_t listed = SIGHT_MIN(facts->statement_count, SIGHT_COUNT(facts->statements));
    for (size_t i = 0; i < listed; i++)
        add_statement(view, finding, &facts->statements[i], words);
    if (facts->statement_count > listed)
        sight_add_evidence(
            words, "And %s",
            sight_phrase_count(facts->statement_count - listed, "more statement", "more statements").text);
    for (size_t i = 1; i < facts->endpoint_count; i++) {
        const struct sight_repeats_in_endpoint *other = &facts->endpoints[i];
        sight_add_evidence(words, "Also %s%s %s%.200s", each_request(other->count, other->requests).text,
                           other->requests ? " per request" : "",
                           other->endpoint ? "in " : "outside requests",
                           sight_string(&view->profile->catalog, other->endpoint));
    }
    sight_buffer_text(&words->suggestion, advice_for(view, &facts->telling));
}

void sight_word_slow_query(const struct sight_view *view, const struct sight_finding *finding,
                           struct sight_words *words)
{
    const struct sight_slow_query *facts = finding->facts;
    sight_name_endpoint(view, facts->endpoint, words);
    sight_buffer_printf(&words->message, "%s of %s time is in %s from %s",
                        sight_share(finding->saving_ns, facts->whole_ns).text,
                        facts->in_requests ? "its" : "the busy",
                        facts->listed > 1 ? "slow queries" : "a slow query", finding->culprit.function);
    sight_add_evidence(words, "%s in all, at %s", sight_amount_ns((double)finding->saving_ns).text,
                       sight_phrase_site(view, finding->culprit).text);
    for (size_t i = 0; i < facts->listed; i++) {
        const struct sight_runs *runs = &facts->slowest[i].runs;
        sight_add_evidence(words, "%s of mean %s%s: %s", sight_phrase_count(runs->count, "run", "runs").text,
                           sight_amount_ns((double)runs->ns / (double)runs->count).text,
                           runs->text_is_example ? ", such as" : "",
                           sight_phrase_statement(view, facts->slowest[i].key, STATEMENT_WIDTH).text);
    }
    if (facts->starved_share >= NOTABLE_STARVED_SHARE)
        sight_add_evidence(words, "Waits for a CPU, %s of the time, are left out",
                           sight_amount_percent(facts->starved_share, 1, false).text);
    sight_buffer_text(&words->suggestion,
                      facts->slowest->key.kind == SIGHT_STATEMENT_REDIS
                          ? "look for the command in Redis's SLOWLOG; keep its keys small, or scan in steps"
                          : "run EXPLAIN on it; add an index, or make it touch fewer rows");
}
