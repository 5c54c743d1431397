// Many small reads at once. The kernel pins a page anew for each, so those of one page are done as one.
#include "vm/reader.h"

enum {
    PAGE_BYTES = 4096,
    GAP_MAX = 512, // copying more than this costs as much as pinning
    MERGE_FROM = 24,
    SPANS_PER_CALL = 128,
    SPAN_BYTES = 16384,
};

static void read_each(struct sight_vm *vm, const struct sight_read *reads, size_t count)
{
    for (size_t done = 0; done < count; done++) {
        done += vm->memory->read_many(vm->memory, reads + done, count - done);
        if (done < count)
            memset(reads[done].into, 0, reads[done].size);
    }
}

static int by_address(const void *a, const void *b)
{
    sight_addr left = ((const struct sight_read *)a)->address;
    sight_addr right = ((const struct sight_read *)b)->address;
    return (left > right) - (left < right);
}

static bool lies_in_page(const struct sight_read *read, sight_addr page)
{
    return read->address / PAGE_BYTES == page && read->address % PAGE_BYTES + read->size <= PAGE_BYTES;
}

// Sets the place of a span that starts with the first of the sorted `reads`, and gives how many it covers.
static size_t find_span(const struct sight_read *reads, size_t count, struct sight_read *span)
{
    *span = reads[0];
    sight_addr page = span->address / PAGE_BYTES;
    size_t covered = 1;
    for (; covered < count && lies_in_page(span, page) && lies_in_page(&reads[covered], page); covered++) {
        size_t offset = reads[covered].address - span->address;
        if (offset > span->size + GAP_MAX)
            break;
        span->size = SIGHT_MAX(span->size, offset + reads[covered].size);
    }
    return covered;
}

// Gives how many of the sorted `reads` it has done.
static size_t read_spans(struct sight_vm *vm, const struct sight_read *reads, size_t count)
{
    uint8_t bytes[SPAN_BYTES];
    struct sight_read spans[SPANS_PER_CALL];
    size_t covered[SPANS_PER_CALL];
    size_t span_count = 0;
    size_t done = 0;
    for (size_t used = 0; done < count && span_count < SPANS_PER_CALL && used + PAGE_BYTES <= sizeof bytes;
         span_count++) {
        covered[span_count] = find_span(reads + done, count - done, &spans[span_count]);
        done += covered[span_count];
        if (covered[span_count] > 1) {
            spans[span_count].into = bytes + used;
            used += spans[span_count].size;
        }
    }
    if (span_count)
        read_each(vm, spans, span_count);
    for (size_t i = 0; i < span_count; reads += covered[i++]) {
        for (size_t j = 0; covered[i] > 1 && j < covered[i]; j++)
            memcpy(reads[j].into, (uint8_t *)spans[i].into + (reads[j].address - spans[i].address),
                   reads[j].size);
    }
    return done;
}

void sight_vm_read_batch(struct sight_vm *vm)
{
    struct sight_read *reads = vm->reads.items;
    size_t count = vm->reads.count;
    vm->reads.count = 0;
    if (count < MERGE_FROM) {
        read_each(vm, reads, count);
        return;
    }
    qsort(reads, count, sizeof *reads, by_address);
    for (size_t done = 0; done < count;)
        done += read_spans(vm, reads + done, count - done);
}
