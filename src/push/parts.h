// Cuts a recording into the requests that a server takes: the same ones each time, so that an upload that
// was interrupted can go on where it stopped.
#pragma once

#include "push/destination.h"

struct sight_part {
    struct sight_buffer url, body;
};

struct sight_parts {
    struct sight_part *items;
    size_t count, capacity;
};

// Deinit is due either way.
bool sight_parts_init(struct sight_parts *parts, const struct sight_destination *destination,
                      const char *path, struct sight_error *err);
void sight_parts_deinit(struct sight_parts *parts);
