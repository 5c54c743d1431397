// Threads that wait for each other: for locks, for pools and for the GVL.
#include "findings/deadlock.h"
#include "report/words/evidence.h"

void sight_word_deadlock(const struct sight_view *view, const struct sight_finding *finding,
                         struct sight_words *words)
{
    const struct sight_deadlock *deadlock = finding->facts;
    size_t named = SIGHT_MIN(finding->count, SIGHT_COUNT(deadlock->members));
    for (size_t i = 0; i < named; i++) {
        const struct sight_deadlock_member *member = &deadlock->members[i];
        const char *name = view->threads[member->thread].name;
        struct sight_site site = sight_site_of(&view->code, member->stack);
        sight_buffer_printf(&words->message, "%s%s (%s)", i ? " <-> " : "Deadlock: ", name, site.function);
        sight_add_evidence(words, "\"%s\" waits at %s for a lock that \"%s\" holds", name,
                           sight_phrase_line(view, site.file, site.line).text,
                           view->threads[member->holder].name);
    }
    if (finding->count > named)
        sight_buffer_printf(&words->message, " <-> %u more", (unsigned)(finding->count - named));
    sight_buffer_text(&words->suggestion, "take these locks in the same order everywhere");
}
