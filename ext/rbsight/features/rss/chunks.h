// The chunks of glibc's malloc, read from their headers (malloc/malloc.c and arena.c) while they change.
// mallinfo2 tells the same, but it holds each arena's lock while it follows every free chunk, and counts
// memory that is not resident.
#pragma once

#include "features/rss/pages.h"

enum {
    SIGHT_CHUNK_HEAD_BYTES = 4 * sizeof(uint64_t)
};

// `head` is the start of a page. Gives the size of the chunk that is mapped by itself there, or 0.
uint64_t sight_mapped_chunk_size(const uint64_t *head, uint64_t page_bytes);

// A run of chunks: the main arena's, or one of the heaps of a thread's arena.
struct sight_chunk_walk {
    sight_addr next, end;
    bool lost;    // the header that was expected at `next` has been overwritten
    size_t ahead; // how much is worth reading at once
};

// Whether the page at `address` begins a heap of a thread's arena, and the arena itself.
bool sight_chunk_walk_of_heap(sight_addr address, const uint64_t *head, uint64_t page_bytes,
                              struct sight_chunk_walk *walk, bool *begins_arena);

struct sight_free_chunk {
    sight_addr from, to;
};

// Finds the next free chunk that begins before `limit`. False when there is none.
bool sight_chunk_walk_next_free(struct sight_chunk_walk *walk, struct sight_pages *pages, sight_addr limit,
                                struct sight_free_chunk *chunk);
