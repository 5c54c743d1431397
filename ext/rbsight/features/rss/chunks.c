#include "features/rss/chunks.h"

#include "base/array.h"

// The words of a header. The first is valid only after a free chunk, and the links only in one.
enum {
    PREVIOUS_SIZE,
    SIZE,
    FORWARD_LINK,
    BACKWARD_LINK,
};

enum {
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    FLAGS = 7,
    ALIGNMENT = 16,
    SMALLEST_CHUNK = 32,
    HEAP_BYTES = 64 << 20, // also its alignment
    ARENA_BYTES = 2200,
    LEAST_AHEAD = 64,
};

static uint64_t size_of(const uint64_t *header)
{
    return header[SIZE] & ~(uint64_t)FLAGS;
}

uint64_t sight_mapped_chunk_size(const uint64_t *head, uint64_t page_bytes)
{
    return !head[PREVIOUS_SIZE] && (head[SIZE] & (page_bytes - 1)) == IS_MAPPED ? size_of(head) : 0;
}

bool sight_chunk_walk_of_heap(sight_addr address, const uint64_t *head, uint64_t page_bytes,
                              struct sight_chunk_walk *walk, bool *begins_arena)
{
    // An arena follows the header of its first heap, whose size differs between releases.
    uint64_t header_bytes = head[0] % HEAP_BYTES;
    uint64_t size = head[2];
    if (address % HEAP_BYTES || (header_bytes != 32 && header_bytes != 48) || head[1] % HEAP_BYTES || !size ||
        size % page_bytes || size > head[3] || head[3] > HEAP_BYTES)
        return false;
    *begins_arena = !head[1];
    sight_addr first = address + header_bytes + (*begins_arena ? ARENA_BYTES : 0);
    *walk = (struct sight_chunk_walk){ (first + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT, address + size, false,
                                       0 };
    return true;
}

static bool is_sound(const struct sight_chunk_walk *walk, const uint64_t *header)
{
    uint64_t size = size_of(header);
    return size >= SMALLEST_CHUNK && size % ALIGNMENT == 0 && !(header[SIZE] & IS_MAPPED) &&
           size <= walk->end - walk->next;
}

static bool follows_free_chunk(const uint64_t *header, uint64_t size)
{
    return !(header[SIZE] & PREVIOUS_IN_USE) && header[PREVIOUS_SIZE] == size;
}

static bool is_link(uint64_t word)
{
    return word > UINT16_MAX && word % ALIGNMENT == 0 && !(word >> 56);
}

// Only a free chunk can be told from data: it has its size at both ends. The last one ends where the heap
// does.
static void find_way(struct sight_chunk_walk *walk, struct sight_pages *pages, sight_addr limit)
{
    for (; walk->next < limit; walk->next += ALIGNMENT) {
        if (walk->next % pages->page_bytes == 0)
            walk->next = sight_pages_next_resident(pages, walk->next, limit);
        const uint64_t *header =
            sight_pages_at(pages, walk->next, SIGHT_CHUNK_HEAD_BYTES, 4 * pages->page_bytes);
        if (!header)
            walk->next = walk->end;
        if (!header || !(header[SIZE] & PREVIOUS_IN_USE) || !is_sound(walk, header))
            continue;
        uint64_t size = size_of(header);
        uint64_t after[2];
        if (walk->next + size == walk->end ||
            (is_link(header[FORWARD_LINK]) && is_link(header[BACKWARD_LINK]) &&
             sight_pages_read(pages, walk->next + size, after, sizeof after) &&
             follows_free_chunk(after, size))) {
            walk->lost = false;
            return;
        }
    }
}

// Among small chunks it reads more and more at once, and after a large one the header alone.
static const uint64_t *header_at(struct sight_chunk_walk *walk, struct sight_pages *pages, uint64_t last_size)
{
    walk->ahead =
        last_size > 2 * pages->page_bytes ? 0 : SIGHT_MIN(walk->ahead + last_size, SIGHT_PAGES_READ_MAX);
    return sight_pages_at(pages, walk->next, 2 * sizeof(uint64_t), walk->ahead + LEAST_AHEAD);
}

bool sight_chunk_walk_next_free(struct sight_chunk_walk *walk, struct sight_pages *pages, sight_addr limit,
                                struct sight_free_chunk *chunk)
{
    for (const uint64_t *header = NULL; walk->next < limit;) {
        if (walk->lost) {
            find_way(walk, pages, limit);
            header = NULL;
            continue;
        }
        header = header ? header : header_at(walk, pages, 0);
        if (!header || !is_sound(walk, header)) {
            walk->lost = true;
            walk->next += ALIGNMENT;
            continue;
        }
        uint64_t size = size_of(header);
        *chunk = (struct sight_free_chunk){ walk->next, walk->next + size };
        walk->next += size;
        if (walk->next == walk->end)
            return true;
        header = header_at(walk, pages, size);
        if (header && follows_free_chunk(header, size))
            return true;
    }
    return false;
}
