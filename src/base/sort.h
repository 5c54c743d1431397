// Sorts in time that grows with the count alone, for arrays as long as a recording.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// By rising key. Items with equal keys keep their order, so several keys take a call each, the least
// important first. False when out of memory, with the items as they were.
bool sight_sort(void *items, size_t count, size_t item_size, uint64_t (*key_of)(const void *item));

// For anything with `items` and `count`.
#define SIGHT_SORT(array, key_of) sight_sort((array)->items, (array)->count, sizeof *(array)->items, key_of)
