#include "capture/zeros.h"

#include <sys/mman.h>

void *sight_zeros_map(size_t size)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    // Most of it is never touched, and one huge page would undo that.
    madvise(memory, size, MADV_NOHUGEPAGE);
    return memory;
}
