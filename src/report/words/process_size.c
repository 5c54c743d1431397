// The findings about a process's size.
#include "findings/memory/memory_spike.h"
#include "findings/memory/native_growth.h"
#include "report/words/evidence.h"

static const char *name_of(const struct sight_view *view, sight_id string)
{
    return sight_string(&view->profile->catalog, string);
}

static void add_circumstances(const struct sight_view *view, sight_id endpoint, size_t processes,
                              struct sight_words *words)
{
    if (endpoint)
        sight_buffer_printf(&words->message, ", in %s", name_of(view, endpoint));
    if (processes > 1)
        sight_buffer_printf(&words->message, ", in %zu processes", processes);
}

// "String#<<, called from Report#rows  report.rb:12"
static void add_taker(const struct sight_view *view, sight_id stack, struct sight_words *words)
{
    struct sight_site leaf = sight_site_at(&view->code, stack);
    bool is_own = view->code.stacks[stack].site == stack;
    sight_add_evidence(words, "Most new pages were taken in %s%s%s", is_own ? "" : leaf.function,
                       is_own ? "" : ", from ",
                       sight_phrase_site(view, sight_site_of(&view->code, stack)).text);
}

static void add_endpoint_key(const struct sight_view *view, sight_id endpoint, struct sight_json *json)
{
    sight_json_string(json, "endpoint", endpoint ? name_of(view, endpoint) : NULL);
}

void sight_word_memory_spike(const struct sight_view *view, const struct sight_finding *finding,
                             struct sight_words *words)
{
    const struct sight_memory_spike *spike = finding->facts;
    sight_buffer_printf(&words->message, "%s raises the peak RSS by %s, to %s", finding->culprit.function,
                        sight_amount_bytes((double)finding->bytes).text,
                        sight_amount_bytes((double)spike->peak_bytes).text);
    add_circumstances(view, spike->endpoint, spike->processes, words);
    sight_add_evidence(words, "Built %s into the recording, in %s",
                       sight_amount_ns((double)spike->time_ns).text,
                       sight_phrase_site(view, finding->culprit).text);
    if (spike->busiest != finding->stack)
        add_taker(view, spike->busiest, words);
    if (!spike->later_bytes)
        sight_add_evidence(words, "No major GC has run since, so it is not known how much of it is garbage");
    else if (spike->kept_bytes > spike->later_bytes + finding->bytes / 4)
        sight_add_evidence(words, "Afterwards the process needs %s, but its RSS ends at %s",
                           sight_amount_bytes((double)spike->later_bytes).text,
                           sight_amount_bytes((double)spike->kept_bytes).text);
    else
        sight_add_evidence(words, "Afterwards the process needs %s",
                           sight_amount_bytes((double)spike->later_bytes).text);
    sight_buffer_text(&words->suggestion,
                      "stream it, or work in batches, so that it is never all in memory at once");
}

void sight_memory_spike_keys(const struct sight_view *view, const struct sight_finding *finding,
                             struct sight_json *json)
{
    const struct sight_memory_spike *spike = finding->facts;
    add_endpoint_key(view, spike->endpoint, json);
    sight_json_uint(json, "peak_rss_bytes", spike->peak_bytes);
    sight_json_seconds(json, "at_seconds", spike->time_ns);
}

void sight_word_native_growth(const struct sight_view *view, const struct sight_finding *finding,
                              struct sight_words *words)
{
    const struct sight_native_growth *growth = finding->facts;
    sight_buffer_printf(&words->message, "Native memory grows by %s/s from %s",
                        sight_amount_bytes((double)finding->bytes_per_second).text,
                        finding->culprit.function);
    add_circumstances(view, growth->endpoint, growth->processes, words);
    sight_add_evidence(
        words, "%s more in %s%s, outside Ruby's heap and its Strings, Arrays and Hashes; the RSS ends at %s",
        sight_amount_bytes((double)finding->bytes).text, sight_amount_ns((double)growth->span_ns).text,
        growth->is_from_malloc ? " from malloc" : "", sight_amount_bytes((double)growth->rss_bytes).text);
    add_taker(view, finding->stack, words);
    sight_buffer_text(&words->suggestion,
                      "free or close what that call makes, and look for what keeps the objects that wrap it");
}

void sight_native_growth_keys(const struct sight_view *view, const struct sight_finding *finding,
                              struct sight_json *json)
{
    add_endpoint_key(view, ((const struct sight_native_growth *)finding->facts)->endpoint, json);
}
