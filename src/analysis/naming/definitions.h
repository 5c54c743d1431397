// Groups functions into definitions. A definition is a method with its blocks, the body of a file or a class,
// or a block that such a body hands over to be run later: a route, a test, an initializer.
#pragma once

#include "analysis/naming/places.h"

struct sight_definition {
    sight_id name; // a string: the method's or the body's, or Ruby's for a block
    sight_id body; // a string: the same without "block in"
    sight_id place;
    sight_id function; // that stands for it: of its latest version
    sight_id same;     // the definition that stands for this one; often itself
    uint32_t line;     // where it starts; 0 when that tells nothing
    struct sight_sighting seen;
};

struct sight_membership {
    sight_id definition;  // 0 for a function that was never seen
    sight_id body;        // a string: the name without "block in" and without a template's numbers
    uint32_t prefix_size; // of its "block in "
    uint32_t line;        // of its definition, in the function's own version of the file
};

struct sight_definitions {
    SIGHT_ARRAY(struct sight_definition) all; // by id, from 1
    struct sight_membership *functions;       // by id
};

// Adds strings to the catalog. False when out of memory; deinit is due either way.
bool sight_definitions_init(struct sight_definitions *definitions, struct sight_catalog *catalog,
                            const struct sight_places *places, const struct sight_sightings *sightings);
void sight_definitions_deinit(struct sight_definitions *definitions);
