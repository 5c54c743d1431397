#include "native/ranges.h"

static int by_start(const void *left, const void *right)
{
    const struct sight_range *a = left;
    const struct sight_range *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->value > b->value) - (a->value < b->value);
}

void sight_ranges_sort(struct sight_ranges *ranges)
{
    if (ranges->list.count)
        qsort(ranges->list.items, ranges->list.count, sizeof *ranges->list.items, by_start);
}

const struct sight_range *sight_ranges_find(const struct sight_ranges *ranges, uint64_t address)
{
    size_t low = 0;
    for (size_t high = ranges->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (ranges->list.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < ranges->list.items[low - 1].end ? &ranges->list.items[low - 1] : NULL;
}
