// What the kernel tells a thread of its page faults, which is how a process grows. Context: signal.
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sight_paging {
    uint64_t faults;     // of the calling thread
    uint64_t peak_bytes; // of the process's RSS
};

// All zeros when it is not known.
struct sight_paging sight_own_paging(void);
// Whether the signal with this context came due while the kernel handled a page fault. Only x86-64 tells.
bool sight_is_after_page_fault(const void *context);
