#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "base/ring.h"
#include "check.h"

enum {
    CAPACITY = 4096,
    WRITERS = 3,
    RECORDS = 20000
};

struct record {
    uint32_t writer, number;
    uint8_t filling[];
};

static struct sight_ring ring;
static uint64_t memory[CAPACITY / 8];

static void reset(void)
{
    memset(memory, 0, sizeof memory);
    ring = (struct sight_ring){ .bytes = (uint8_t *)memory, .capacity = CAPACITY };
}

TEST(a_full_ring_refuses_until_room_is_released)
{
    reset();
    size_t count = 0;
    for (void *record; (record = sight_ring_reserve(&ring, 56)); count++)
        sight_ring_commit(record);
    CHECK_EQUAL(CAPACITY / 64, count);

    uint64_t position = 0;
    for (count = 0; sight_ring_next(&ring, &position); count++)
        continue;
    CHECK_EQUAL(CAPACITY / 64, count);
    CHECK(!sight_ring_reserve(&ring, 56));
    sight_ring_release(&ring, position);
    CHECK(sight_ring_reserve(&ring, 56));
}

TEST(the_reader_waits_for_a_record_that_is_being_written)
{
    reset();
    void *first = sight_ring_reserve(&ring, 8);
    void *second = sight_ring_reserve(&ring, 8);
    uint64_t position = 0;
    sight_ring_commit(second);
    CHECK(!sight_ring_next(&ring, &position));
    sight_ring_commit(first);
    CHECK(sight_ring_next(&ring, &position) == first);
    CHECK(sight_ring_next(&ring, &position) == second);
}

static size_t filling_size(uint32_t number)
{
    return number * 37 % 300;
}

static void *write_records(void *writer)
{
    for (uint32_t number = 0; number < RECORDS; number++) {
        struct record *record;
        while (!(record = sight_ring_reserve(&ring, sizeof *record + filling_size(number))))
            sched_yield();
        record->writer = *(const uint32_t *)writer;
        record->number = number;
        memset(record->filling, (uint8_t)number, filling_size(number));
        sight_ring_commit(record);
    }
    return NULL;
}

TEST(records_of_many_writers_arrive_whole_and_in_order)
{
    reset();
    static uint32_t names[WRITERS] = { 0, 1, 2 };
    pthread_t writers[WRITERS];
    for (size_t i = 0; i < WRITERS; i++)
        pthread_create(&writers[i], NULL, write_records, &names[i]);

    uint32_t expected[WRITERS] = { 0 };
    size_t wrong = 0;
    uint64_t position = 0;
    for (size_t count = 0; count < (size_t)WRITERS * RECORDS; sched_yield()) {
        for (const struct record *record; (record = sight_ring_next(&ring, &position)); count++) {
            wrong += record->number != expected[record->writer % WRITERS]++;
            for (size_t i = 0; i < filling_size(record->number); i++)
                wrong += record->filling[i] != (uint8_t)record->number;
        }
        sight_ring_release(&ring, position);
        position = ring.tail;
    }
    for (size_t i = 0; i < WRITERS; i++)
        pthread_join(writers[i], NULL);
    CHECK_EQUAL(0, wrong);
    CHECK_EQUAL(0, sight_ring_used(&ring));
}
