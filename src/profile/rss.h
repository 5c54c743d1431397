// What a process's RSS is made of. A reading is recorded as one COUNTER event for each figure that is known.
// They have one time, and each has their number as its `count`.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// All are bytes.
enum sight_rss_figure {
    // The parts, which add up to the RSS. One that is not known counts in `other`, or if it is malloc's free
    // memory, in its used memory.
    SIGHT_RSS_RUBY_HEAP, // the pages that hold objects' slots
    SIGHT_RSS_MALLOC_USED,
    SIGHT_RSS_MALLOC_FREE,
    SIGHT_RSS_JIT,
    SIGHT_RSS_FILES,
    SIGHT_RSS_PROFILER,
    SIGHT_RSS_OTHER,
    SIGHT_RSS_PARTS,

    SIGHT_RSS_SHARED = SIGHT_RSS_PARTS, // also resident in another process
    SIGHT_RSS_INHERITED,       // in a fork whose parent lives: the anonymous memory that it began with
    SIGHT_RSS_STILL_INHERITED, // how much of that has not been copied yet
    SIGHT_RSS_OBJECT_SLOTS,    // of `ruby_heap`: not free
    SIGHT_RSS_OBJECT_BUFFERS,  // of `malloc_used`: the buffers of Strings, Arrays and Hashes
    SIGHT_RSS_FIGURES,
};

// Attributes of the counter of `other`.
#define SIGHT_RSS_ALLOCATOR "allocator" // glibc or jemalloc; absent for any other
#define SIGHT_RSS_ARENAS "arenas"       // how many of glibc's hold megabytes

struct sight_rss_figures {
    uint64_t bytes[SIGHT_RSS_FIGURES];
    uint32_t known; // a bit for each figure
};

// Such as "ruby_heap", and "ruby_heap_bytes" for its counter.
const char *sight_rss_figure_name(enum sight_rss_figure figure);
const char *sight_rss_counter_name(enum sight_rss_figure figure);
// The sum of the parts.
uint64_t sight_rss_total(const struct sight_rss_figures *figures);

static inline bool sight_rss_knows(const struct sight_rss_figures *figures, enum sight_rss_figure figure)
{
    return figures->known & 1U << figure;
}

static inline void sight_rss_set(struct sight_rss_figures *figures, enum sight_rss_figure figure,
                                 uint64_t bytes)
{
    figures->bytes[figure] = bytes;
    figures->known |= 1U << figure;
}
