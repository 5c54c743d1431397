// Which processes each function was seen in. Two functions that one process has are two pieces of code; two
// that never met may be one, before and after a deploy.
#pragma once

#include "profile/profile.h"

// The profile that a diff compares with, whose functions have been copied into the later catalog.
struct sight_earlier_code {
    const struct sight_profile *profile;
    const sight_id *functions; // the later ids, by the earlier
};

// The first and the last process, by rank; zeros for never.
struct sight_sighting {
    uint32_t first, last;
};

// An era is the processes of one host and directory whose lives overlap, which are taken to run the same
// code. Processes are ranked from 1 by era, and by start within it, after those of the earlier profile.
struct sight_sightings {
    struct sight_sighting *functions; // by id
    uint32_t *eras;                   // by rank
    uint32_t earlier_ranks;           // how many the earlier profile has
};

// `earlier` may be NULL. False when out of memory; deinit is due either way.
bool sight_sightings_init(struct sight_sightings *sightings, const struct sight_profile *profile,
                          const struct sight_earlier_code *earlier);
void sight_sightings_deinit(struct sight_sightings *sightings);

void sight_sighting_add(struct sight_sighting *sum, struct sight_sighting more);
// These two are true only for what certainly met.
bool sight_met_in_process(struct sight_sighting a, struct sight_sighting b);
bool sight_met_in_era(const struct sight_sightings *sightings, struct sight_sighting a,
                      struct sight_sighting b);

enum sight_sides {
    SIGHT_SEEN_EARLIER = 1,
    SIGHT_SEEN_LATER,
    SIGHT_SEEN_ON_BOTH,
};
enum sight_sides sight_sides_of(const struct sight_sightings *sightings, struct sight_sighting seen);
