// Memory that reads ahead, for a short spell of small reads of things that hardly change. Naming a new frame
// follows some twenty pointers, most of which lead next to where one has led before.
#pragma once

#include "os/memory.h"

struct sight_memory_cache {
    struct sight_memory memory;
    struct sight_memory *source;
    struct sight_cached_lines *lines; // NULL until needed
    uint64_t spell;                   // odd during one
};

// Borrows `source`. Outside a spell, every read goes to it.
void sight_memory_cache_init(struct sight_memory_cache *cache, struct sight_memory *source);
// Accepts all zeros.
void sight_memory_cache_deinit(struct sight_memory_cache *cache);
// Between these, a read may give bytes from any time since the beginning. Both accept all zeros.
void sight_memory_cache_begin(struct sight_memory_cache *cache);
void sight_memory_cache_end(struct sight_memory_cache *cache);
