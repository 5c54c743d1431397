#include "native/spans.h"

static int by_start(const void *left, const void *right)
{
    const struct sight_span *a = left;
    const struct sight_span *b = right;
    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->value > b->value) - (a->value < b->value);
}

void sight_spans_sort(struct sight_spans *spans)
{
    if (spans->list.count)
        qsort(spans->list.items, spans->list.count, sizeof *spans->list.items, by_start);
}

const struct sight_span *sight_spans_find(const struct sight_spans *spans, uint64_t address)
{
    size_t low = 0;
    for (size_t high = spans->list.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (spans->list.items[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && address < spans->list.items[low - 1].end ? &spans->list.items[low - 1] : NULL;
}
