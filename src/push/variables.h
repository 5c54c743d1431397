// The environment of the uploader's helper: what bears on an upload, as it stood when the uploader was
// created.
#pragma once

#include "push/destination.h"

// Its last item is NULL.
struct sight_push_variables {
    char **items;
    size_t count, capacity;
};

// `destination` has been read from `text`. Deinit is due either way.
bool sight_push_variables_init(struct sight_push_variables *variables, const char *text,
                               const struct sight_destination *destination);
void sight_push_variables_deinit(struct sight_push_variables *variables);
