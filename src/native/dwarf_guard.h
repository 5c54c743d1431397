// When libdw cannot get memory it ends the process, which may be the profiled program. Calls that read a
// Dwarf go through here. Context: any thread.
#pragma once

#include <elfutils/libdw.h>

enum sight_dwarf_result {
    SIGHT_DWARF_DONE,
    SIGHT_DWARF_PUT_OFF, // memory is short, so the work was not begun
    SIGHT_DWARF_RUINED,  // it ran out meanwhile: no call may touch that Dwarf again, not even dwarf_end
};

// Due before any other use of `dwarf`, which may be NULL. Returns it.
Dwarf *sight_dwarf_guard(Dwarf *dwarf);
enum sight_dwarf_result sight_dwarf_try(void (*work)(void *context), void *context);
