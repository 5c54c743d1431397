// Copies rows from one catalog to another, each once and with what it refers to. Running out of memory shows
// in the target catalog.
#pragma once

#include "base/array.h"
#include "profile/catalog.h"

struct sight_copy {
    const struct sight_catalog *from;
    struct sight_catalog *to;
    sight_id *strings, *functions, *frames, *stacks, *labels; // by the id in `from`; 0 until it is copied
    SIGHT_ARRAY(sight_id) uncopied;
};

// Covers the rows that `from` has now. False when out of memory; deinit is due either way.
bool sight_copy_init(struct sight_copy *copy, const struct sight_catalog *from, struct sight_catalog *to);
void sight_copy_deinit(struct sight_copy *copy);

// Each gives the id in `to`.
sight_id sight_copy_string(struct sight_copy *copy, sight_id id);
sight_id sight_copy_function(struct sight_copy *copy, sight_id id);
sight_id sight_copy_frame(struct sight_copy *copy, sight_id id);
sight_id sight_copy_stack(struct sight_copy *copy, sight_id id);
sight_id sight_copy_labels(struct sight_copy *copy, sight_id id);
