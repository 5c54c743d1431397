#include "capture/paging.h"

#include <sys/resource.h>
#include <ucontext.h>

#include "capture/shared.h"

struct sight_paging sight_own_paging(void)
{
    struct rusage usage;
    if (getrusage(RUSAGE_THREAD, &usage) != 0)
        return (struct sight_paging){ 0 };
    return (struct sight_paging){ (uint64_t)(usage.ru_minflt + usage.ru_majflt),
                                  (uint64_t)usage.ru_maxrss * 1024 };
}

// The processor sets the resume flag in the state that it saves for a fault. It may also do so when a string
// instruction is interrupted, as in memcpy, which then is seldom at the edge of a page.
bool sight_is_after_page_fault(const void *context)
{
#if defined(__x86_64__)
    enum {
        RESUME_FLAG = 1 << 16,
        REPEAT_PREFIX = 0xf3,
        PAGE_BYTES = 4096,
        EDGE_BYTES = 128,
    };
    const greg_t *registers = ((const ucontext_t *)context)->uc_mcontext.gregs;
    if (!(registers[REG_EFL] & RESUME_FLAG))
        return false;
    uintptr_t code = sight_peek((uintptr_t)registers[REG_RIP], 0);
    uint8_t operation =
        (uint8_t)(code >> ((code >> 8 & 0xff) == 0x48 ? 16 : 8)); // after a prefix for 64 bits
    bool repeats = (code & 0xff) == REPEAT_PREFIX && (operation & 0xf0) == 0xa0;
    return !repeats || ((uintptr_t)registers[REG_RDI] + EDGE_BYTES) % PAGE_BYTES < 2 * EDGE_BYTES;
#else
    (void)context;
    return false;
#endif
}
