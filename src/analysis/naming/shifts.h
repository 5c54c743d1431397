// Pairs the namesakes in one file with those of its previous version. An edit moves all that is below it by
// the same number of lines, so the shift that most pairs agree on is taken.
#pragma once

#include "analysis/naming/sightings.h"

struct sight_namesake {
    uint32_t line;
    sight_id definition; // 0 until it is paired
    struct sight_sighting seen;
    uint64_t callees; // as in blocks.h
    bool paired;
};

struct sight_namesakes {
    struct sight_namesake *items; // by line
    size_t count;
};

struct sight_pairing {
    const struct sight_sightings *sightings;
    bool blocks;       // which have no name to go by, so that they must also call alike
    uint64_t compared; // pairs so far; past a limit, only equal lines are paired
    struct sight_table votes;
};

void sight_pairing_init(struct sight_pairing *pairing, const struct sight_sightings *sightings);
// False if memory ran out.
bool sight_pairing_deinit(struct sight_pairing *pairing);
// Gives each of `fresh` that has a partner in `known` its definition, and marks both as paired.
void sight_pair_namesakes(struct sight_pairing *pairing, struct sight_namesakes known,
                          struct sight_namesakes fresh);
