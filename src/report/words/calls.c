// Waits for other programs: slow ones, many in a row, and a new connection for each.
#include <string.h>

#include "findings/calls/connection_churn.h"
#include "findings/calls/repeated_waits.h"
#include "findings/calls/slow_call.h"
#include "report/words/evidence.h"

void sight_word_repeated_waits(const struct sight_view *view, const struct sight_finding *finding,
                               struct sight_words *words)
{
    const struct sight_repeated_waits *facts = finding->facts;
    sight_buffer_printf(&words->message, "%s %s in a loop: %s", finding->culprit.function,
                        facts->asleep ? "sleeps" : "waits for I/O",
                        sight_phrase_waits(finding->count, finding->saving_ns).text);
    sight_add_evidence(
        words, "The loop is in %s, and takes %s of the busy time of %s%s",
        sight_phrase_site(view, finding->culprit).text, sight_share(finding->saving_ns, facts->busy_ns).text,
        facts->in_fibers ? "the fibers of " : "", sight_phrase_crowd(view, &facts->crowd).text);
    if (finding->victim.function != finding->culprit.function)
        sight_add_evidence(words, "Each wait is in %s", sight_phrase_site(view, finding->victim).text);
    sight_buffer_text(&words->suggestion, facts->asleep ? "make these calls in one batch, or at the same time"
                                                        : "fetch them in one batch, or at the same time");
}

static const char *advice_for(const struct sight_slow_call *facts, uint64_t count)
{
    if (facts->kind == SIGHT_CALL_SUBPROCESS)
        return count > 1
                   ? "do this in Ruby, give one command all the work, or run the commands at the same time"
                   : "profile the command itself, keep its result, or do other work while it runs";
    if (facts->retried)
        return "start the backoff with a shorter sleep, or retry from a queue so that other work goes on";
    if (facts->kind == SIGHT_CALL_SLEEP)
        return "wait for the event itself, or start with a shorter sleep";
    return "cache the reply, make the call in the background or beside the others, or speed up the service";
}

void sight_word_slow_call(const struct sight_view *view, const struct sight_finding *finding,
                          struct sight_words *words)
{
    static const char *const deeds[] = { [SIGHT_CALL_REMOTE] = "waits for a reply",
                                         [SIGHT_CALL_SUBPROCESS] = "waits for a subprocess",
                                         [SIGHT_CALL_SLEEP] = "sleeps" };
    const struct sight_slow_call *facts = finding->facts;
    sight_name_endpoint(view, facts->endpoint, words);
    sight_buffer_printf(&words->message, "%s %s%s for %s of %s%s", finding->culprit.function,
                        deeds[facts->kind], facts->retried ? " between retries" : "",
                        sight_share(facts->part_ns, facts->whole_ns).text,
                        facts->endpoint ? "its time" : "the time of ",
                        facts->endpoint ? "" : sight_phrase_crowd(view, &facts->crowd).text);
    if (finding->count)
        sight_buffer_printf(&words->message, ": %s",
                            sight_phrase_waits(finding->count, finding->saving_ns).text);
    sight_add_evidence(words, "%s in all, at %s", sight_amount_ns((double)finding->saving_ns).text,
                       sight_phrase_site(view, finding->culprit).text);
    if (facts->others_mean_ns)
        sight_add_evidence(words, "Other calls of %s take %s",
                           sight_site_of(&view->code, facts->stack).function,
                           sight_amount_ns((double)facts->others_mean_ns).text);
    if (facts->retried)
        sight_add_evidence(words, "The sleeps follow %s",
                           sight_string(&view->profile->catalog, facts->retried));
    sight_buffer_text(&words->suggestion, advice_for(facts, finding->count));
}

void sight_word_connection_churn(const struct sight_view *view, const struct sight_finding *finding,
                                 struct sight_words *words)
{
    const struct sight_connection_churn *facts = finding->facts;
    const char *operation = sight_leaf_name(view, facts->operation);
    bool lookup = strstr(operation, "getaddr") != NULL;
    sight_buffer_printf(&words->message, "%s %s for each call%s %s of the time of %s",
                        finding->culprit.function, lookup ? "looks up a name" : "connects anew",
                        facts->calls_ns ? ", and the calls take" : ":",
                        sight_share(SIGHT_MAX(finding->saving_ns, facts->calls_ns), facts->whole_ns).text,
                        sight_phrase_crowd(view, &facts->crowd).text);
    sight_add_evidence(words, "%s in %s, for about %s, at %s",
                       sight_amount_ns((double)(finding->saving_ns - facts->greeting_ns)).text, operation,
                       sight_phrase_count(finding->count, "call", "calls").text,
                       sight_phrase_site(view, finding->culprit).text);
    if (facts->greeting_ns)
        sight_add_evidence(words, "And %s waiting for the peer's greeting",
                           sight_amount_ns((double)facts->greeting_ns).text);
    sight_buffer_text(
        &words->suggestion,
        lookup ? "look the name up once, and keep the address"
        : strstr(operation, "Net::HTTP")
            ? "make the calls inside one Net::HTTP.start block, or keep the connections in a pool"
            : "connect once and use the connection again, or keep a pool of them");
}
