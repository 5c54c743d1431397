#include "base/sort.h"

#include <stdlib.h>
#include <string.h>

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS,
};

struct entry {
    uint64_t key;
    size_t place;
};

static void sort_by_digit(const struct entry *from, struct entry *to, size_t count, unsigned shift)
{
    size_t starts[DIGITS + 1] = { 0 };
    for (size_t i = 0; i < count; i++)
        starts[(from[i].key >> shift) % DIGITS + 1]++;
    for (size_t digit = 1; digit < DIGITS; digit++)
        starts[digit] += starts[digit - 1];
    for (size_t i = 0; i < count; i++)
        to[starts[(from[i].key >> shift) % DIGITS]++] = from[i];
}

// `entries` has room for twice `count`. Returns the half that ends up sorted.
static const struct entry *sort_entries(struct entry *entries, size_t count)
{
    uint64_t differing = 0;
    for (size_t i = 1; i < count; i++)
        differing |= entries[i].key ^ entries[0].key;
    struct entry *spare = entries + count;
    while (differing) {
        unsigned shift = (unsigned)__builtin_ctzll(differing);
        differing &= ~((uint64_t)(DIGITS - 1) << shift);
        sort_by_digit(entries, spare, count, shift);
        struct entry *sorted = spare;
        spare = entries;
        entries = sorted;
    }
    return entries;
}

bool sight_sort(void *items, size_t count, size_t item_size, uint64_t (*key_of)(const void *item))
{
    const uint8_t *bytes = items;
    size_t in_order = 1;
    while (in_order < count &&
           key_of(bytes + (in_order - 1) * item_size) <= key_of(bytes + in_order * item_size))
        in_order++;
    if (in_order >= count)
        return true;
    struct entry *entries = calloc(count, 2 * sizeof *entries);
    uint8_t *copy = entries ? malloc(count * item_size) : NULL;
    bool sorted = copy != NULL;
    if (sorted) {
        for (size_t i = 0; i < count; i++)
            entries[i] = (struct entry){ key_of(bytes + i * item_size), i };
        const struct entry *order = sort_entries(entries, count);
        for (size_t i = 0; i < count; i++)
            memcpy(copy + i * item_size, bytes + order[i].place * item_size, item_size);
        memcpy(items, copy, count * item_size);
    }
    free(entries);
    free(copy);
    return sorted;
}
