// Which files are one file, in whatever release or installation, and a short label for each.
#pragma once

#include "analysis/naming/sightings.h"

enum sight_place_kind {
    SIGHT_PLACE_APPLICATION,
    SIGHT_PLACE_LIBRARY, // a gem's file, the standard library's, or a shared object
    SIGHT_PLACE_BUILT_IN,
    SIGHT_PLACE_NOWHERE, // evaluated code, and frames that came without a file
};

struct sight_place {
    sight_id path;  // a string
    sight_id label; // a string, such as "app/models/post.rb", that no other place has
    sight_id same;  // the place that stands for this one; often itself
    enum sight_place_kind kind;
    struct sight_sighting seen;
    uint32_t directory_size; // of the process's directory that the path starts with; 0 for none
    bool has_main;
};

struct sight_places {
    struct sight_table table;
    sight_id *functions; // the place of each that was seen, by id
};

// Adds strings to the catalog. `earlier` may be NULL. False when out of memory; deinit is due either way.
bool sight_places_init(struct sight_places *places, struct sight_profile *profile,
                       const struct sight_earlier_code *earlier, const struct sight_sightings *sightings);
void sight_places_deinit(struct sight_places *places);

static inline struct sight_place *sight_place_at(const struct sight_places *places, sight_id id)
{
    return sight_table_row(&places->table, id);
}
