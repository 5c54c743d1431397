#include "findings/heap_growth.h"
#include "report/words/evidence.h"

void sight_word_heap_growth(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_words *words)
{
    const struct sight_heap_growth *growth = finding->facts;
    sight_buffer_printf(&words->message, "The live heap grows by %s/s from %s",
                        sight_amount_bytes((double)finding->bytes_per_second).text,
                        finding->culprit.function);
    if (growth->processes > 1)
        sight_buffer_printf(&words->message, ", over %zu processes", growth->processes);
    sight_add_evidence(
        words, "%s in %s%s%s, allocated in %s", sight_amount_bytes((double)finding->bytes).text,
        sight_phrase_count(finding->count, "object", "objects").text, growth->class_name ? ", mostly " : "",
        sight_string(&view->profile->catalog, growth->class_name),
        sight_phrase_site(view, finding->culprit).text);
    if (growth->unconfirmed)
        sight_add_evidence(words, "No major GC ran late in the recording, so part of it may be garbage");
    if (growth->margin > 0.1)
        sight_add_evidence(words, "An estimate from %s: ±%s",
                           sight_phrase_count(growth->samples, "sample", "samples").text,
                           sight_amount_percent(growth->margin, 1, false).text);
    sight_buffer_text(&words->suggestion, "find what keeps these objects, and give it a limit");
}
