// list_samples RECORDING: a line for each event of Ruby's own CPU time, with its number of samples and then
// its frames from the leaf, between tabs. A frame is "name:line", with line 0 when that is unknown.
#include <stdio.h>

#include "import/load.h"

int main(int argc, char **argv)
{
    struct sight_profile profile;
    struct sight_error err = { .message = "usage: list_samples RECORDING" };
    if (argc != 2 || !sight_profile_load(&profile, argv + 1, 1, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    const struct sight_catalog *catalog = &profile.catalog;
    SIGHT_EACH (event, &profile.events) {
        if (event->kind != SIGHT_EVENT_TIME || !event->samples || !event->stack ||
            (event->activity != SIGHT_ACTIVITY_HOLDING && event->activity != SIGHT_ACTIVITY_GC))
            continue;
        printf("%u", event->samples);
        for (sight_id stack = event->stack; stack; stack = sight_stack_at(catalog, stack).parent) {
            struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
            printf("\t%s:%u", sight_string(catalog, sight_function_at(catalog, frame.function).name),
                   frame.line);
        }
        putchar('\n');
    }
    sight_profile_deinit(&profile);
    return 0;
}
