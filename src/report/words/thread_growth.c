#include "findings/memory/thread_growth.h"
#include "report/words/evidence.h"

void sight_word_thread_growth(const struct sight_view *view, const struct sight_finding *finding,
                              struct sight_words *words)
{
    const struct sight_thread_growth *growth = finding->facts;
    bool is_slow = growth->per_second < 1;
    sight_buffer_printf(
        &words->message, "%s starts %s threads a %s that do not end", finding->culprit.function,
        sight_amount_mean(growth->per_second * (is_slow ? 60 : 1)).text, is_slow ? "minute" : "second");
    if (growth->processes > 1)
        sight_buffer_printf(&words->message, ", in %zu processes", growth->processes);
    sight_add_evidence(words, "%s are left at the end, started in %s",
                       sight_amount_count((double)finding->count).text,
                       sight_phrase_site(view, finding->culprit).text);
    struct sight_site site = sight_site_of(&view->code, growth->waiting);
    sight_add_evidence(words, "One of them stays in %s at %s",
                       sight_site_at(&view->code, growth->waiting).function,
                       sight_phrase_line(view, site.file, site.line).text);
    sight_buffer_text(&words->suggestion,
                      "share one thread or a pool, or tell each thread to stop when its owner is done");
}
