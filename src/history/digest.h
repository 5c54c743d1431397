// Keeps a profile small while a long input is read into it. Up to a limit, events stay as they were recorded.
// Beyond it they are summed in batches, by steps of time that grow with the input, and the catalog loses what
// no sum refers to. Totals stay exact; history/strata.h says by what.
#pragma once

#include "history/sum.h"
#include "history/when.h"
#include "profile/reader.h"

// Start with the fields up to the blank line.
struct sight_digest {
    struct sight_profile *profile;
    struct sight_span window; // what lies outside is dropped
    struct sight_kept_labels kept;
    size_t most_recorded; // events that may stay as they were recorded
    size_t most_sums;
    double strata_share; // of the sums. More strata make the steps shorter, and fewer the estimates better.
    struct sight_grain finest; // that the input allows

    struct sight_grain grain; // its step is 0 until the first batch
    struct sight_lightness lightness;
    unsigned pulse_step;
    size_t summed, sifted; // how many of the first events are sums, and are known to lie in the window
    size_t least_sums;     // that the last try could reach
    size_t compacted_rows; // of the catalog
    bool dropped_spells;
};

enum {
    SIGHT_DIGEST_BATCH = 1 << 18 // events
};

// For sight_loading's `digest`, with the digest as its context. These are false when out of memory.
bool sight_digest_more(void *context, struct sight_reader *reader);
// After the last file. Sums the last batch, if there were others.
bool sight_digest_finish(struct sight_digest *digest);
// In place of that: sums everything, into about `most_sums` at most. May be called again with fewer.
bool sight_digest_shrink(struct sight_digest *digest, size_t most_sums);
