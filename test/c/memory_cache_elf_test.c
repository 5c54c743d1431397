#include "attach/memory_cache.h"
#include "base/array.h"
#include "check.h"

enum {
    START = 1 << 20,
    SIZE = 1 << 20
};

static uint8_t target[SIZE];
static size_t calls;

static size_t read_target(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    (void)memory;
    calls++;
    for (size_t i = 0; i < count; i++) {
        if (reads[i].address < START || reads[i].address + reads[i].size > START + SIZE)
            return i;
        memcpy(reads[i].into, target + (reads[i].address - START), reads[i].size);
    }
    return count;
}

static struct sight_memory source = { read_target };

static uint32_t below(uint32_t limit)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1;
    return (uint32_t)(state >> 32) % limit;
}

static uint8_t byte_at(struct sight_memory_cache *cache, sight_addr address)
{
    uint8_t byte = 0;
    CHECK(sight_memory_read(&cache->memory, address, &byte, 1));
    return byte;
}

TEST(neighbours_share_a_read_and_nothing_outlasts_its_spell)
{
    struct sight_memory_cache cache;
    sight_memory_cache_init(&cache, &source);
    sight_memory_cache_begin(&cache);
    calls = 0;
    for (sight_addr address = START; address < START + 100; address++)
        byte_at(&cache, address);
    CHECK_EQUAL(1, calls);
    sight_memory_cache_end(&cache);
    target[0] = 1;
    CHECK_EQUAL(1, byte_at(&cache, START));
    target[0] = 2;
    sight_memory_cache_begin(&cache);
    CHECK_EQUAL(2, byte_at(&cache, START));
    sight_memory_cache_deinit(&cache);
}

TEST(reads_and_failures_are_those_of_the_source)
{
    for (size_t i = 0; i < SIZE; i++)
        target[i] = (uint8_t)below(256);
    struct sight_memory_cache cache;
    sight_memory_cache_init(&cache, &source);
    sight_memory_cache_begin(&cache);
    for (int round = 0; round < 20000; round++) {
        uint8_t bytes[3][1500];
        struct sight_read reads[3];
        size_t count = 1 + below(3);
        for (size_t i = 0; i < count; i++) {
            sight_addr address = START - 4096 + (below(2) ? below(SIZE + 8192) : below(16384));
            reads[i] = (struct sight_read){ address, bytes[i], below(sizeof *bytes) + 1 };
        }
        size_t done = cache.memory.read_many(&cache.memory, reads, count);
        for (size_t i = 0; i < done; i++)
            CHECK(memcmp(bytes[i], target + (reads[i].address - START), reads[i].size) == 0);
        CHECK_EQUAL(read_target(NULL, reads, count), done);
    }
    sight_memory_cache_deinit(&cache);
}
