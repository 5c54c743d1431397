#include "features/rss/slots.h"

#include <ruby.h>
#include <ruby/version.h>

#include "base/array.h"

enum {
    SMALLEST_SLOT = 4 * sizeof(VALUE),
    LARGEST_SLOT = 2048,
    LARGE_BUFFER_BYTES = 256 << 10,
    HASH_HAS_TABLE = RUBY_FL_USER3, // RHASH_ST_TABLE_FLAG of internal/hash.h
};

// A buffer that is shared has its owner's address in place of a capacity, and that is far larger.
static const uint64_t LARGEST_CAPACITY = UINT64_C(1) << 36;

bool sight_slot_page_is_likely(uint64_t head)
{
    return head > UINT16_MAX && head % sizeof head == 0 && !(head >> 56);
}

// A page begins with the address of its struct heap_page (gc.c). That begins with the size of its slots, and
// points back at the first of them, or when it has none, at the page.
bool sight_slot_page_find(struct sight_pages *pages, sight_addr address, uint64_t head,
                          struct sight_slot_page *page)
{
    uint64_t words[12];
    if (!sight_slot_page_is_likely(head) || !sight_pages_read(pages, head, words, sizeof words))
        return false;
    sight_addr first = 0;
    for (size_t i = 0; i < SIGHT_COUNT(words); i++) {
        if (words[i] - address <= LARGEST_SLOT && words[i] % sizeof head == 0 && first <= address)
            first = words[i];
    }
    size_t slot_bytes = (uint16_t)words[0];
    bool has_slots = first > address && slot_bytes >= SMALLEST_SLOT && slot_bytes <= LARGEST_SLOT &&
                     slot_bytes % sizeof head == 0;
    *page = (struct sight_slot_page){ has_slots ? first : 0, slot_bytes };
    return first != 0;
}

// What a large buffer has beyond its length is seldom resident.
static uint64_t resident_bytes(long capacity, long length, size_t item_bytes)
{
    if ((uint64_t)capacity >= LARGEST_CAPACITY)
        return 0;
    bool is_large = (uint64_t)capacity * item_bytes >= LARGE_BUFFER_BYTES;
    return (is_large ? SIGHT_MIN((uint64_t)length, (uint64_t)capacity) : (uint64_t)capacity) * item_bytes;
}

static uint64_t hash_bytes(struct sight_pages *pages, const uint64_t *slot, size_t slot_bytes)
{
    enum {
        ENTRY_BYTES = 3 * sizeof(VALUE),
        BIN_BYTES_PER_ENTRY = 8,
    };
    // From 3.3 on the table lies in the slot, after the default value.
    st_table table;
    if (RUBY_API_VERSION_CODE >= 30300 && slot_bytes >= 3 * sizeof *slot + sizeof table)
        memcpy(&table, &slot[3], sizeof table);
    else if (RUBY_API_VERSION_CODE >= 30300 || !sight_pages_read(pages, slot[2], &table, sizeof table))
        return 0;
    long capacity = table.entry_power < 32 ? 1L << table.entry_power : 0;
    return resident_bytes(capacity, (long)table.entries_bound, ENTRY_BYTES) +
           (uint64_t)capacity * BIN_BYTES_PER_ENTRY;
}

static uint64_t buffer_bytes(struct sight_pages *pages, const uint64_t *slot, size_t slot_bytes)
{
    uint64_t flags = slot[0];
    const struct RString *string = (const struct RString *)slot;
    const struct RArray *array = (const struct RArray *)slot;
    switch (flags & RUBY_T_MASK) {
    case RUBY_T_STRING:
        // Its length follows the header, though under another name from 3.3 on.
        return flags & RSTRING_NOEMBED ? resident_bytes(string->as.heap.aux.capa, (long)slot[2], 1) : 0;
    case RUBY_T_ARRAY:
        return flags & RARRAY_EMBED_FLAG
                   ? 0
                   : resident_bytes(array->as.heap.aux.capa, array->as.heap.len, sizeof(VALUE));
    case RUBY_T_HASH:
        return flags & HASH_HAS_TABLE ? hash_bytes(pages, slot, slot_bytes) : 0;
    default:
        return 0;
    }
}

void sight_slot_page_add(struct sight_pages *pages, struct sight_slot_page page, sight_addr end,
                         struct sight_slot_sums *sums)
{
    const uint64_t *slot =
        page.first_slot ? sight_pages_at(pages, page.first_slot, end - page.first_slot, 0) : NULL;
    for (sight_addr at = page.first_slot; slot && at + SIGHT_MAX(page.slot_bytes, 5 * sizeof *slot) <= end;
         at += page.slot_bytes, slot += page.slot_bytes / sizeof *slot) {
        if (!slot[0])
            continue;
        sums->slot_bytes += page.slot_bytes;
        sums->buffer_bytes += buffer_bytes(pages, slot, page.slot_bytes);
    }
}
