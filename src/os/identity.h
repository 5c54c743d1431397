// Tells a file from a later one of the same name. `rbsight run` puts that of its recording in RBSIGHT_RUN, so
// that a daemon which it leaves behind never joins the next run's. Context: any thread.
#pragma once

#include <stdbool.h>
#include <string.h>

struct sight_identity {
    char text[64];
};

// Its text is empty when `fd` is not open.
struct sight_identity sight_identity_of(int fd);

static inline bool sight_identity_matches(int fd, const char *text)
{
    return *text && strcmp(sight_identity_of(fd).text, text) == 0;
}
