// Growth as a walk of the heap shows it. The walk tells which of the sampled objects are garbage, who holds
// the rest, and when each was born. A leak still holds what it gained early on. A bounded cache has let that
// go.
#pragma once

#include "analysis/memory/holders.h"
#include "findings/memory/censuses.h"
#include "findings/memory/working_time.h"

enum {
    SIGHT_RISE_POINTS = 17,
};

// Sampled bytes of one walk: of a method, of a holder, or of both.
struct sight_held_share {
    sight_id walk, method, holder;
    double born[SIGHT_RISE_POINTS];    // of those that are held: by the first point after their birth
    double garbage[SIGHT_RISE_POINTS]; // the same of those that are not
    double bytes, garbage_bytes;
    uint64_t samples;
    sight_id next; // of a holder's shares by method, and for a method its largest share
    struct sight_held_site {
        uint64_t bytes, samples, largest;
        sight_id stack, class_name;
    } all, entries;
};

struct sight_held_growth {
    const struct sight_holders *holders;
    const struct sight_censuses *censuses;
    struct sight_table shares;
    struct sight_working_time *working; // by process
    struct sight_growth_span {
        uint64_t from_ns, to_ns;
    } * spans;      // by walk: the time that its points divide
    double *recent; // by node: the bytes at or below it that were born after the first quarter
    double *floors;
};

// False when out of memory; deinit is due either way.
bool sight_held_growth_init(struct sight_held_growth *growth, const struct sight_holders *holders,
                            const struct sight_censuses *censuses);
void sight_held_growth_deinit(struct sight_held_growth *growth);
// All zeros when there is none. A method or a holder of 0 stands for all.
const struct sight_held_share *sight_held_share_of(const struct sight_held_growth *growth, sight_id walk,
                                                   sight_id method, sight_id holder);
// The share that `next` names; NULL for none.
const struct sight_held_share *sight_held_share_next(const struct sight_held_growth *growth,
                                                     const struct sight_held_share *share);
// In bytes a second; 0 unless the holder keeps growing.
double sight_held_rate(const struct sight_held_growth *growth, sight_id holder);
