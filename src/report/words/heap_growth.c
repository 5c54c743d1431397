#include "findings/heap_growth.h"
#include "report/memory/holders.h"
#include "report/words/evidence.h"

enum {
    PATH_WIDTH = 160
};

static const double NOTABLE_SHARE = 0.1;

static void word_by_method(const struct sight_view *view, const struct sight_finding *finding,
                           struct sight_words *words)
{
    const struct sight_heap_growth *growth = finding->facts;
    sight_buffer_printf(&words->message, "The live heap grows by %s/s from %s",
                        sight_amount_bytes((double)finding->bytes_per_second).text,
                        finding->culprit.function);
    sight_add_evidence(
        words, "%s in %s%s%s, allocated in %s", sight_amount_bytes((double)finding->bytes).text,
        sight_phrase_count(finding->count, "object", "objects").text, growth->class_name ? ", mostly " : "",
        sight_string(&view->profile->catalog, growth->class_name),
        sight_phrase_site(view, finding->culprit).text);
    if (growth->unconfirmed)
        sight_add_evidence(words, "No major GC ran late in the recording, so part of it may be garbage");
    sight_buffer_text(&words->suggestion, "find what keeps these objects, and give it a limit");
}

static void word_sites(const struct sight_view *view, const struct sight_finding *finding,
                       struct sight_words *words)
{
    const struct sight_heap_growth *growth = finding->facts;
    bool has_culprit = false;
    for (const struct sight_growth_site *site = growth->sites;
         site < growth->sites + SIGHT_GROWTH_SITES && site->stack; site++) {
        if (site > growth->sites && site->share < NOTABLE_SHARE)
            break;
        bool is_culprit =
            view->code.stacks[site->stack].site_method == view->code.stacks[finding->stack].site_method;
        has_culprit |= is_culprit;
        sight_add_evidence(words, "%s is allocated in %s", sight_amount_percent(site->share, 1, false).text,
                           sight_phrase_site(view, sight_site_of(&view->code, site->stack)).text);
    }
    if (!has_culprit && finding->stack)
        sight_add_evidence(words, "%s in %s", growth->sites->stack ? "Its entries are made" : "It was made",
                           sight_phrase_site(view, finding->culprit).text);
}

static void word_by_holder(const struct sight_view *view, const struct sight_finding *finding,
                           struct sight_words *words)
{
    const struct sight_heap_growth *growth = finding->facts;
    sight_buffer_printf(&words->message, "The live heap grows by %s/s, held by ",
                        sight_amount_bytes((double)finding->bytes_per_second).text);
    sight_put_path(view, growth->held_by, PATH_WIDTH, &words->message);
    uint64_t shared_bytes = finding->bytes - growth->retained_bytes;
    bool is_shared = shared_bytes > finding->bytes / 2;
    sight_add_evidence(words, "%s%s%s %s in %s%s%s", growth->is_outdated ? "At " : "It holds",
                       growth->is_outdated ? sight_amount_ns((double)growth->walked_ns).text : "",
                       growth->is_outdated ? " it held" : "", sight_amount_bytes((double)finding->bytes).text,
                       sight_phrase_count(finding->count, "object", "objects").text,
                       growth->class_name ? ", mostly " : "",
                       sight_string(&view->profile->catalog, growth->class_name));
    word_sites(view, finding, words);
    if (is_shared)
        sight_add_evidence(words, "Something else also holds %s of that",
                           sight_amount_percent((double)shared_bytes, (double)finding->bytes, false).text);
    sight_buffer_text(&words->suggestion, "remove its entries once they are done with, or give it a limit");
}

void sight_word_heap_growth(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_words *words)
{
    const struct sight_heap_growth *growth = finding->facts;
    if (growth->held_by)
        word_by_holder(view, finding, words);
    else
        word_by_method(view, finding, words);
    if (growth->processes > 1)
        sight_buffer_printf(&words->message, ", over %zu processes", growth->processes);
    if (growth->margin > (growth->held_by ? 0.25 : 0.1))
        sight_add_evidence(words, "%s estimate from %s: ±%s", growth->held_by ? "The rate is an" : "An",
                           sight_phrase_count(growth->samples, "sample", "samples").text,
                           sight_amount_percent(growth->margin, 1, false).text);
}

void sight_heap_growth_keys(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_json *json)
{
    const struct sight_heap_growth *growth = finding->facts;
    sight_json_path(json, "held_by", view, growth->held_by);
}
