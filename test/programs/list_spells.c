// list_spells RECORDING THREAD: a line "activity start_ns duration_ns tid" for each spell of that thread.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/load.h"
#include "report/formats.h"

int main(int argc, char **argv)
{
    static const char *const activities[SIGHT_ACTIVITIES] = { "unknown", "holding", "native", "gc",
                                                              "ready",   "blocked", "starved" };
    struct sight_profile profile;
    struct sight_error err = { .message = "usage: list_spells RECORDING THREAD" };
    if (argc != 3 || !sight_profile_load(&profile, argv + 1, 1, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    SIGHT_EACH (event, &profile.events) {
        if (event->kind == SIGHT_EVENT_SPELL &&
            strcmp(sight_string(&profile.catalog, sight_thread_at(&profile, event->thread)->name), argv[2]) ==
                0)
            printf("%s %" PRIu64 " %" PRIu64 " %u\n", activities[event->activity], event->time_ns,
                   event->duration_ns, event->tid);
    }
    sight_profile_deinit(&profile);
    return 0;
}
