#include "base/ring.h"

#include <string.h>

#include "base/array.h"

// A record follows a word that holds its whole size, a multiple of 8, and these flags.
typedef _Atomic uint64_t header;
enum {
    COMMITTED = 1,
    PADDING = 2, // fills the end of the ring, since a record never wraps
    FLAGS = 7,
    SHORTEST_LAP_DIVISOR = 32,
};

void *sight_ring_reserve(struct sight_ring *ring, size_t size)
{
    size = (sizeof(header) + size + FLAGS) & ~(size_t)FLAGS;
    uint64_t head;
    size_t padding;
    do {
        uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
        head = atomic_load_explicit(&ring->head, memory_order_relaxed);
        size_t to_end = ring->capacity - (head & (ring->capacity - 1));
        padding = size > to_end ? to_end : 0;
        if (head + padding + size - tail > ring->capacity)
            return NULL;
    } while (!atomic_compare_exchange_weak(&ring->head, &head, head + padding + size));

    if (padding)
        atomic_store_explicit((header *)sight_ring_at(ring, head), padding | PADDING | COMMITTED,
                              memory_order_release);
    header *start = (header *)sight_ring_at(ring, head + padding);
    atomic_store_explicit(start, size, memory_order_relaxed);
    return (void *)(start + 1);
}

void sight_ring_commit(void *record)
{
    header *start = (header *)record - 1;
    atomic_store_explicit(start, atomic_load_explicit(start, memory_order_relaxed) | COMMITTED,
                          memory_order_release);
}

void *sight_ring_next(struct sight_ring *ring, uint64_t *position)
{
    // In a full ring, the header at the head is that of the first record.
    while (*position - atomic_load_explicit(&ring->tail, memory_order_relaxed) < ring->capacity) {
        header *start = (header *)sight_ring_at(ring, *position);
        uint64_t word = atomic_load_explicit(start, memory_order_acquire);
        if (!(word & COMMITTED))
            break;
        *position += word & ~(uint64_t)FLAGS;
        if (!(word & PADDING))
            return (void *)(start + 1);
    }
    return NULL;
}

void sight_ring_release(struct sight_ring *ring, uint64_t position)
{
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_relaxed);
    size_t size = position - tail;
    size_t before_end = SIGHT_MIN(size, ring->capacity - (tail & (ring->capacity - 1)));
    memset(sight_ring_at(ring, tail), 0, before_end);
    memset(ring->bytes, 0, size - before_end);
    // An empty ring starts its next lap early, so that only as much of it is ever touched as a backlog needs.
    uint64_t next_lap = (position | (ring->capacity - 1)) + 1;
    uint64_t head = position;
    if (next_lap - position <= ring->capacity - ring->capacity / SHORTEST_LAP_DIVISOR &&
        atomic_compare_exchange_strong(&ring->head, &head, next_lap))
        position = next_lap;
    atomic_store_explicit(&ring->tail, position, memory_order_release);
}
