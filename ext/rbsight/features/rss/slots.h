// The pages of Ruby's heap, read without the GVL. An object may be half built, so these are for sums alone.
#pragma once

#include "features/rss/pages.h"

struct sight_slot_page {
    sight_addr first_slot; // 0 for a page that is empty
    size_t slot_bytes;
};

struct sight_slot_sums {
    uint64_t slot_bytes, buffer_bytes;
};

// Whether `head`, the first word of an aligned page, could be that of one of Ruby's.
bool sight_slot_page_is_likely(uint64_t head);
bool sight_slot_page_find(struct sight_pages *pages, sight_addr address, uint64_t head,
                          struct sight_slot_page *page);
// Adds the objects from the first slot up to `end`.
void sight_slot_page_add(struct sight_pages *pages, struct sight_slot_page page, sight_addr end,
                         struct sight_slot_sums *sums);
