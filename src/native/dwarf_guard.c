#include "native/dwarf_guard.h"

#include <setjmp.h>
#include <stdbool.h>
#include <sys/mman.h>

enum {
    SPARE_BYTES = 64 << 20
};

static _Thread_local jmp_buf *way_out;

__attribute__((noreturn)) static void leave_libdw(void)
{
    longjmp(*way_out, 1);
}

Dwarf *sight_dwarf_guard(Dwarf *dwarf)
{
    if (dwarf)
        dwarf_new_oom_handler(dwarf, leave_libdw);
    return dwarf;
}

// The handler alone is not enough: libdw's hash tables assert that they get their memory. And what is left is
// better spent by the program.
static bool has_memory_to_spare(void)
{
    void *spare = mmap(NULL, SPARE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return spare != MAP_FAILED && munmap(spare, SPARE_BYTES) == 0;
}

enum sight_dwarf_result sight_dwarf_try(void (*work)(void *context), void *context)
{
    if (!has_memory_to_spare())
        return SIGHT_DWARF_PUT_OFF;
    jmp_buf here;
    way_out = &here;
    if (setjmp(here)) {
        way_out = NULL;
        return SIGHT_DWARF_RUINED;
    }
    work(context);
    way_out = NULL;
    return SIGHT_DWARF_DONE;
}
