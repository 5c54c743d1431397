// list_spans RECORDING...: a line for each span but the GC's, with these fields between tabs: name, text,
// endpoint or job, count, repeats, requests, latency, duration_ns, longest_ns, stack id.
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "import/load.h"

static const char *value(const struct sight_catalog *catalog, sight_id labels, const char *key)
{
    return sight_string(catalog, sight_label_value(catalog, labels, key));
}

int main(int argc, char **argv)
{
    struct sight_profile profile;
    struct sight_error err = { .message = "usage: list_spans RECORDING..." };
    if (argc < 2 || !sight_profile_load(&profile, argv + 1, (size_t)argc - 1, &err)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    const struct sight_catalog *catalog = &profile.catalog;
    SIGHT_EACH (event, &profile.events) {
        const char *name = sight_string(catalog, event->name);
        if (event->kind == SIGHT_EVENT_SPAN && strcmp(name, SIGHT_SPAN_GC) != 0)
            printf("%s\t%s\t%s%s\t%u\t%u\t%u\t%u\t%" PRIu64 "\t%" PRIu64 "\t%u\n", name,
                   value(catalog, event->attributes, "text"), value(catalog, event->labels, "endpoint"),
                   value(catalog, event->labels, "job"), event->count, event->repeats, event->requests,
                   event->latency, event->duration_ns, event->longest_ns, event->stack);
    }
    sight_profile_deinit(&profile);
    return 0;
}
