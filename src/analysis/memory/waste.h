// Memory that processes have and need not, by their last readings.
#pragma once

#include "analysis/memory/readings.h"

enum sight_waste_kind {
    SIGHT_WASTE_MALLOC,  // free, between chunks that are in use
    SIGHT_WASTE_SLOTS,   // free, in the pages of Ruby's heap
    SIGHT_WASTE_SHARING, // inherited by a fork, and copied since
    SIGHT_WASTE_KINDS,
};

// Summed over the processes in which it is a large part of the RSS.
struct sight_waste {
    size_t processes;
    uint64_t bytes;
    uint64_t of_bytes;                     // their RSS, or what they inherited
    const struct sight_rss_reading *worst; // NULL for none
};

struct sight_waste sight_waste_of(const struct sight_rss_readings *readings, enum sight_waste_kind kind);
// 0 when the reading does not tell.
uint64_t sight_wasted_bytes(const struct sight_rss_figures *figures, enum sight_waste_kind kind);
