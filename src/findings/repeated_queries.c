// One line makes many queries for each request: an N+1, counted by the integrations, since some drivers
// never release the GVL and so never wait.
#include "analysis/labels.h"
#include "analysis/phrases.h"
#include "findings/blame.h"
#include "findings/findings.h"
#include "findings/loops.h"

enum {
    LEAST_PER_REQUEST = 5,
    LEAST_WITHOUT_REQUESTS = 50,
};

struct endpoint {
    sight_id name;
    uint64_t requests, queries;
};

// The queries of one endpoint that are put down to one method: first by their line, then all together.
struct repeat {
    sight_id endpoint, method, line;
    sight_id culprit, stack, thread, attributes;
    uint64_t count, ns;
    bool in_loop;
};

static void add_query(const struct sight_view *view, const struct sight_slice *slice, sight_id endpoint,
                      sight_id loop, struct sight_table *lines)
{
    sight_id site = view->code.stacks[slice->stack].site;
    sight_id culprit = loop && !sight_is_script(view, loop) ? loop : site;
    sight_id key[] = { endpoint, sight_site_method(view, culprit),
                       sight_stack_at(&view->profile->catalog, site).frame };
    struct repeat *line = sight_table_upsert(lines, key);
    if (!line)
        return;
    if (!line->count)
        *line = (struct repeat){ key[0],
                                 key[1],
                                 key[2],
                                 culprit,
                                 slice->stack,
                                 slice->thread,
                                 slice->event->attributes,
                                 .in_loop = loop != 0 };
    line->count += slice->count;
    line->ns += slice->duration_ns;
}

static bool gather(const struct sight_view *view, struct sight_table *endpoints, struct sight_table *lines)
{
    sight_id *loops = NULL;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        bool query = sight_is_span(view, &slice, SIGHT_SPAN_QUERY);
        if (!query && !sight_is_span(view, &slice, SIGHT_SPAN_REQUEST))
            continue;
        sight_id name = sight_endpoint_of(&view->profile->catalog, slice.event->labels);
        struct endpoint *endpoint = sight_table_upsert(endpoints, &name);
        loops = loops ? loops : sight_find_loops(view);
        if (!endpoint || !loops) {
            free(loops);
            return false;
        }
        *(query ? &endpoint->queries : &endpoint->requests) += slice.count;
        if (query && view->code.stacks[slice.stack].in_application)
            add_query(view, &slice, name, loops[slice.stack], lines);
    }
    free(loops);
    return !lines->failed;
}

static const struct endpoint *endpoint_of(const struct sight_table *endpoints, const struct repeat *repeat)
{
    return sight_table_row(endpoints, sight_table_find(endpoints, &repeat->endpoint));
}

// Outside requests, only a loop that takes a tenth of the window counts: a program's setup is no N+1.
static bool is_repeated(const struct sight_view *view, const struct endpoint *endpoint,
                        const struct repeat *line)
{
    if (endpoint->requests)
        return line->count >= LEAST_PER_REQUEST * endpoint->requests;
    return line->in_loop && line->count >= LEAST_WITHOUT_REQUESTS &&
           line->ns >= (view->to_ns - view->from_ns) / 10;
}

static void describe(const struct sight_view *view, const struct endpoint *endpoint,
                     const struct repeat *repeat, struct sight_finding *finding)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    finding->lost_ns = repeat->ns;
    finding->count = repeat->count;
    finding->metric = SIGHT_METRIC_WALL;
    sight_finding_blame(finding, view, repeat->thread, repeat->culprit);
    finding->victim = sight_site_of(&view->code, repeat->stack);
    if (endpoint->name)
        sight_buffer_printf(&finding->message, "%s: ", sight_string(catalog, endpoint->name));
    double requests = (double)SIGHT_MAX(endpoint->requests, 1);
    sight_buffer_printf(&finding->message, "%s queries%s; %s from %s",
                        sight_amount_count((double)endpoint->queries / requests).text,
                        endpoint->requests ? " per request" : "",
                        sight_amount_count((double)repeat->count / requests).text, finding->culprit.function);
    sight_finding_add_evidence(
        finding, "%s in %s, mean %s, from %s", sight_phrase_count(repeat->count, "query", "queries").text,
        endpoint->requests ? sight_phrase_count(endpoint->requests, "request", "requests").text : "all",
        sight_amount_ns((double)repeat->ns / (double)repeat->count).text,
        sight_phrase_site(view, finding->culprit).text);
    sight_id text = sight_label_value(catalog, repeat->attributes, "text");
    if (text)
        sight_finding_add_evidence(finding, "Such as: %.160s", sight_string(catalog, text));
}

bool sight_find_repeated_queries(const struct sight_view *view, struct sight_findings *findings)
{
    struct sight_table endpoints = SIGHT_TABLE(struct endpoint, sizeof(sight_id));
    struct sight_table lines = SIGHT_TABLE(struct repeat, offsetof(struct repeat, culprit));
    struct sight_table methods = SIGHT_TABLE(struct repeat, offsetof(struct repeat, line));
    bool whole = gather(view, &endpoints, &lines);
    for (sight_id id = 1; whole && id <= lines.last; id++) {
        const struct repeat *line = sight_table_row(&lines, id);
        struct repeat *sum = is_repeated(view, endpoint_of(&endpoints, line), line)
                                 ? sight_table_upsert(&methods, line)
                                 : NULL;
        if (sum && !sum->count) {
            *sum = *line;
        } else if (sum) {
            sum->count += line->count;
            sum->ns += line->ns;
        }
    }
    whole = whole && !methods.failed;
    for (sight_id id = 1; whole && id <= methods.last; id++) {
        const struct repeat *repeat = sight_table_row(&methods, id);
        struct sight_finding *finding = sight_findings_add(
            findings, "repeated_queries", "load them in one query, as with includes or preload");
        if (finding)
            describe(view, endpoint_of(&endpoints, repeat), repeat, finding);
        whole = finding != NULL;
    }
    sight_table_deinit(&endpoints);
    sight_table_deinit(&lines);
    sight_table_deinit(&methods);
    return whole;
}
