#include "attach/memory_cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

enum {
    LINE_BYTES = 1024, // it lies in one page, so it can be read if any of its bytes can
    LINE_BITS = 7,
};

struct tag {
    sight_addr start;
    uint64_t spell;
};

struct sight_cached_lines {
    struct tag tags[1 << LINE_BITS];
    uint8_t bytes[1 << LINE_BITS][LINE_BYTES];
};

// NULL when it is not there, and is not to be fetched or cannot be.
static const uint8_t *find_line(struct sight_memory_cache *cache, sight_addr start, bool fetch)
{
    size_t index = start / LINE_BYTES * UINT64_C(0x9e3779b97f4a7c15) >> (64 - LINE_BITS);
    struct tag *tag = &cache->lines->tags[index];
    uint8_t *bytes = cache->lines->bytes[index];
    if (tag->start == start && tag->spell == cache->spell)
        return bytes;
    if (!fetch)
        return NULL;
    bool read = sight_memory_read(cache->source, start, bytes, LINE_BYTES);
    *tag = (struct tag){ start, read ? cache->spell : 0 };
    return read ? bytes : NULL;
}

static bool copy_from_lines(struct sight_memory_cache *cache, const struct sight_read *read, bool fetch)
{
    for (size_t done = 0; done < read->size;) {
        size_t offset = (read->address + done) % LINE_BYTES;
        size_t size = SIGHT_MIN(read->size - done, LINE_BYTES - offset);
        const uint8_t *line = find_line(cache, read->address + done - offset, fetch);
        if (!line)
            return false;
        memcpy((uint8_t *)read->into + done, line + offset, size);
        done += size;
    }
    return true;
}

static bool is_on(struct sight_memory_cache *cache)
{
    if (cache->spell % 2 && !cache->lines)
        cache->lines = calloc(1, sizeof *cache->lines);
    return cache->spell % 2 && cache->lines;
}

// Only a lone read fetches lines: a batch takes one system call as it is.
static size_t read_many(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    struct sight_memory_cache *cache = (struct sight_memory_cache *)memory;
    size_t done = 0;
    if (is_on(cache)) {
        while (done < count && reads[done].size <= LINE_BYTES &&
               copy_from_lines(cache, &reads[done], count == 1))
            done++;
    }
    return done == count ? done : done + cache->source->read_many(cache->source, reads + done, count - done);
}

void sight_memory_cache_init(struct sight_memory_cache *cache, struct sight_memory *source)
{
    *cache = (struct sight_memory_cache){ .memory.read_many = read_many, .source = source };
}

void sight_memory_cache_deinit(struct sight_memory_cache *cache)
{
    free(cache->lines);
    cache->lines = NULL;
}

void sight_memory_cache_begin(struct sight_memory_cache *cache)
{
    cache->spell += 1 + cache->spell % 2;
}

void sight_memory_cache_end(struct sight_memory_cache *cache)
{
    cache->spell += cache->spell % 2;
}
