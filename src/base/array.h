// Growable arrays of any type, and the arithmetic that goes with indexes. All zeros is an empty array.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#define SIGHT_COUNT(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))
#define SIGHT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SIGHT_MAX(a, b) ((a) > (b) ? (a) : (b))
// For unsigned values: stops at zero. It reads each once, since an atomic's second reading could wrap it.
#define SIGHT_EXCESS(a, b) sight_excess(a, b)

static inline uint64_t sight_excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

#define SIGHT_ARRAY(type)        \
    struct {                     \
        __typeof__(type) *items; \
        size_t count, capacity;  \
    }

// These two are false when out of memory, and leave the array as it was.
#define SIGHT_RESERVE(array, wanted)  \
    ((wanted) <= (array)->capacity || \
     sight_array_grow(&(array)->items, &(array)->capacity, (wanted), sizeof(__typeof__(*(array)->items))))
#define SIGHT_PUSH(array, ...) \
    (SIGHT_RESERVE(array, (array)->count + 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define SIGHT_FREE(array) \
    (free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

// NOLINTBEGIN(bugprone-macro-parentheses): `item` is a name being declared
#define SIGHT_EACH(item, array)                                                                              \
    for (__typeof__(*(array)->items) *item = (array)->items; item && item < (array)->items + (array)->count; \
         item++)
// NOLINTEND(bugprone-macro-parentheses)

// `items` is the address of the array's pointer. New room is not cleared.
bool sight_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);
