// Sums events within their strata. Events that differ in nothing are always summed. If that leaves too many,
// the light ones of a stratum are summed too, under the details of one of them, which is drawn in proportion
// to its size. Every stack then keeps its expected value, as it does at a lower sampling rate.
#pragma once

#include "history/strata.h"

// Sizes below which events count as light. All zeros for none.
struct sight_lightness {
    double time, bytes;
};

// Whether events of the kind add up over time. Censuses, counters, spells and crashes do not.
bool sight_kind_adds_up(enum sight_event_kind kind);

// Sums the profile's events from `first` up to `*end`, which it lowers, and leaves a gap after it. Events
// that do not add up stay as they are. Raises `lightness` until at most `most_events` sums are left, if the
// strata allow that. False when out of memory.
bool sight_events_sum(struct sight_strata *strata, size_t first, size_t *end, struct sight_grain grain,
                      size_t most_events, struct sight_lightness *lightness);
