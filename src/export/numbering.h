// Numbers the ids that an export uses, from 1 in the order of first use, so that it writes only those.
#pragma once

#include "base/array.h"
#include "profile/catalog.h"

struct sight_numbering {
    sight_id *numbers; // by id; 0 while unused
    sight_id *ids;     // by number
    sight_id last;     // the highest number
};

// For the ids of `table`. False when out of memory; deinit is then still due.
bool sight_numbering_init(struct sight_numbering *numbering, const struct sight_table *table);
void sight_numbering_deinit(struct sight_numbering *numbering);
// Forgets the numbers above `last`, in time that goes by their count and not by the table's size.
void sight_numbering_keep(struct sight_numbering *numbering, sight_id last);

// Id 0 keeps the number 0.
static inline sight_id sight_number(struct sight_numbering *numbering, sight_id id)
{
    if (id && !numbering->numbers[id]) {
        numbering->ids[++numbering->last] = id;
        numbering->numbers[id] = numbering->last;
    }
    return numbering->numbers[id];
}

// A stack's prefixes, from the leaf. All zeros is an empty one, and running out of memory is sticky.
struct sight_path {
    SIGHT_ARRAY(sight_id) stacks;
    bool failed;
};

// Stops short of the first prefix that `known`, which may be NULL, has numbered, and returns that one, or 0.
sight_id sight_path_trace(struct sight_path *path, const struct sight_catalog *catalog, sight_id stack,
                          const struct sight_numbering *known);
