// This process's memory as the kernel shows it: which pages are resident, and what they hold. Reading takes
// no lock of the program's, cannot fault, and leaves a page that is shared with a fork shared, which
// process_vm_readv would not. Context: any one thread at a time.
#pragma once

#include "os/memory.h"

struct sight_rss_status {
    uint64_t anonymous_bytes, file_bytes, peak_bytes;
};

// False when the system does not tell.
bool sight_rss_status_read(struct sight_rss_status *status);
// The most memory that a page fault usually brings in.
uint64_t sight_bytes_per_fault(void);

enum {
    SIGHT_PAGES_READ_MAX = 64 << 10,
    SIGHT_PAGES_KNOWN_MAX = 512,
};

// Remembers what it has last read, until it is closed.
struct sight_pages {
    int contents_fd, states_fd;
    uint64_t page_bytes;
    sight_addr copied_from, copied_to;
    uint64_t first_known, known_count; // in pages
    uint64_t states[SIGHT_PAGES_KNOWN_MAX];
    uint64_t copy[SIGHT_PAGES_READ_MAX / sizeof(uint64_t)];
};

struct sight_residence {
    uint64_t bytes, private_bytes;
};

// False in a process that may not look at itself, such as one that has changed its user.
bool sight_pages_open(struct sight_pages *pages);
void sight_pages_close(struct sight_pages *pages);
struct sight_residence sight_pages_count(struct sight_pages *pages, sight_addr from, sight_addr to);
// The start of the first resident page from `from` on, or `to`.
sight_addr sight_pages_next_resident(struct sight_pages *pages, sight_addr from, sight_addr to);
// `size` bytes at an aligned address, valid until the next call; NULL when they are not mapped. When it has
// to read, it reads `ahead` bytes.
const uint64_t *sight_pages_at(struct sight_pages *pages, sight_addr address, size_t size, size_t ahead);
// The same into the caller's memory, which keeps the last copy valid.
bool sight_pages_read(struct sight_pages *pages, sight_addr address, void *bytes, size_t size);
