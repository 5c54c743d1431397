// Threads that wait for each other: for locks, for pools and for the GVL.
#include <math.h>

#include "findings/deadlock.h"
#include "findings/gvl_contention.h"
#include "findings/lock_contention.h"
#include "report/words/evidence.h"

void sight_word_deadlock(const struct sight_view *view, const struct sight_finding *finding,
                         struct sight_words *words)
{
    const struct sight_deadlock *deadlock = finding->facts;
    bool joins = false;
    size_t named = SIGHT_MIN(finding->count, SIGHT_COUNT(deadlock->members));
    for (size_t i = 0; i < named; i++) {
        const struct sight_deadlock_member *member = &deadlock->members[i];
        const char *name = view->threads[member->thread].name;
        struct sight_site site = sight_site_of(&view->code, member->stack);
        sight_buffer_printf(&words->message, "%s%s (%s)", i ? " <-> " : "Deadlock: ", name, site.function);
        bool join = view->code.stacks[member->stack].reason == SIGHT_REASON_JOIN;
        joins |= join;
        sight_add_evidence(words, "\"%s\" waits at %s%s \"%s\" %s", name,
                           sight_phrase_line(view, site.file, site.line).text,
                           join ? ", probably for" : " for a lock that", view->threads[member->holder].name,
                           join ? "to end" : "holds");
    }
    if (finding->count > named)
        sight_buffer_printf(&words->message, " <-> %u more", (unsigned)(finding->count - named));
    sight_buffer_text(&words->suggestion, joins ? "release the lock before the join"
                                                : "take these locks in the same order everywhere");
}

static void word_holder(const struct sight_view *view, const struct sight_gvl_contention *facts,
                        struct sight_words *words)
{
    struct sight_phrase holder = sight_phrase_threads(view, facts->holder_thread, 1);
    const char *who = facts->each_other ? "each other" : holder.text;
    if (facts->stands_out)
        sight_add_evidence(words, "Held by %s in %s (%s of the %s)", who,
                           sight_phrase_stack(view, facts->holder_stack).text,
                           sight_amount_percent(facts->holder_share, 1, false).text,
                           facts->by_cause ? "waiting" : "holding");
    else if (facts->holder_stack)
        sight_add_evidence(words, "Held by %s in many methods, of which none stands out", who);
}

void sight_word_gvl_contention(const struct sight_view *view, const struct sight_finding *finding,
                               struct sight_words *words)
{
    const struct sight_gvl_contention *facts = finding->facts;
    uint64_t wait_ns = facts->times.states_ns[SIGHT_STATE_GVL];
    sight_buffer_printf(&words->message, "%s waited for the GVL %s of %s busy time",
                        sight_phrase_threads(view, facts->thread, facts->threads).text,
                        sight_share(wait_ns, sight_times_busy_ns(&facts->times)).text,
                        facts->threads > 1 ? "their" : "its");
    if (facts->times.gvl_waits)
        sight_buffer_printf(&words->message, ": %s",
                            sight_phrase_waits(facts->times.gvl_waits, wait_ns).text);
    word_holder(view, facts, words);
    if (finding->stack && !facts->stands_out)
        sight_add_evidence(words, "Started in %s", sight_phrase_site(view, finding->culprit).text);
    if (finding->saving_ns - wait_ns > wait_ns / 10)
        sight_add_evidence(words, "%s waited %s too",
                           sight_phrase_count(facts->other_threads, "other thread", "other threads").text,
                           sight_amount_ns((double)(finding->saving_ns - wait_ns)).text);
    if (!facts->each_other)
        sight_buffer_text(&words->suggestion, "move this work to another process, or make it cheaper");
    else if (facts->enough_threads < facts->threads_each)
        sight_buffer_printf(
            &words->suggestion,
            "run %s in each process instead of %zu, which keeps the GVL as busy, and add processes",
            sight_phrase_count(facts->enough_threads, "thread", "threads").text, facts->threads_each);
    else
        sight_buffer_text(&words->suggestion,
                          "make this code cheaper, or run more processes with fewer threads each");
}

static void word_owner(const struct sight_view *view, const struct sight_lock_contention *facts,
                       struct sight_words *words)
{
    sight_add_evidence(
        words, "%s by %s in %s (%s of the %s)", facts->inferred ? "Probably held" : "Held",
        sight_phrase_threads(view, facts->owner_thread, 1).text, sight_phrase_stack(view, facts->owner).text,
        sight_amount_percent(facts->owner_share, 1, false).text, facts->inferred ? "holding" : "waiting");
    // A shared method such as Db#query says little without its caller.
    sight_id caller = view->code.stacks[facts->owner].caller_method;
    const char *name = sight_string(&view->profile->catalog, caller);
    if (*name && *name != '<' && caller != view->code.stacks[facts->waiter].site_method)
        sight_add_evidence(words, "That was called from %s", name);
}

void sight_word_lock_contention(const struct sight_view *view, const struct sight_finding *finding,
                                struct sight_words *words)
{
    const struct sight_lock_contention *facts = finding->facts;
    sight_buffer_printf(&words->message, "%s waited for a %s in %s %s of %s busy time",
                        sight_phrase_crowd(view, &facts->crowd).text, facts->pool ? "pool" : "lock",
                        sight_site_of(&view->code, facts->waiter).function,
                        sight_share(finding->saving_ns, facts->crowd.busy_ns).text,
                        facts->crowd.count > 1 ? "their" : "its");
    if (finding->count)
        sight_buffer_printf(&words->message, ": %s",
                            sight_phrase_waits(finding->count, finding->saving_ns).text);
    if (facts->owner)
        word_owner(view, facts, words);
    else
        sight_add_evidence(words, "Waiting in %s", sight_phrase_stack(view, facts->waiter).text);
    if (!facts->pool) {
        sight_buffer_text(&words->suggestion, "move the slow work out of the lock, or split the lock");
        return;
    }
    sight_buffer_text(&words->suggestion, "give the resource back sooner, or make the pool larger");
    if (facts->in_use > 0)
        sight_buffer_printf(&words->suggestion, ": on average %.0f threads wanted one, and %.0f had one",
                            ceil(facts->wanting), fmax(round(facts->in_use), 1));
}
