// Carries records from any number of writers, signal handlers included, to one reader.
//
// There are no locks. A writer owns the bytes by which it has moved `head`, and publishes them by storing
// their header last. The reader stops at the first header that is not committed, and zeroes all that it
// releases before it moves `tail`.
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Positions only grow; a position modulo `capacity` is an offset into `bytes`.
struct sight_ring {
    _Alignas(64) _Atomic uint64_t head; // where the next record will go
    _Alignas(64) _Atomic uint64_t tail; // all before it has been released
    uint8_t *bytes;                     // the caller's, all zeros at first, aligned to 8
    size_t capacity;                    // a power of two
};

// Context: signal. Room for a record, all zeros and aligned to 8; NULL when the ring is full.
// The reader gets no further than this record until it is committed.
void *sight_ring_reserve(struct sight_ring *ring, size_t size);
// Context: signal.
void sight_ring_commit(void *record);

// Context: the reader, or whoever keeps it from releasing. The committed record at `*position`, which starts
// at the tail and is moved past it; NULL when there is none yet.
void *sight_ring_next(struct sight_ring *ring, uint64_t *position);
// Context: the reader. Frees the room of all records before `position`; the tail may move beyond it.
void sight_ring_release(struct sight_ring *ring, uint64_t position);

static inline size_t sight_ring_used(struct sight_ring *ring)
{
    uint64_t tail = atomic_load_explicit(&ring->tail, memory_order_acquire);
    return atomic_load_explicit(&ring->head, memory_order_relaxed) - tail;
}

static inline uint8_t *sight_ring_at(const struct sight_ring *ring, uint64_t position)
{
    return ring->bytes + (position & (ring->capacity - 1));
}
