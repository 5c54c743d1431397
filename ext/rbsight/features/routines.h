// Tells from the machine's pc what a sample was doing where no frame says so: the interpreter runs `=~`, `+`
// and interpolation without one.
#pragma once

#include <stdint.h>

// One of SIGHT_ROUTINE_*, or NULL. Under the collector's lock.
const char *sight_routine_at(uintptr_t pc);
// Context: gvl. Finds the routines, and notes whether this Ruby has a JIT worth using.
void sight_routines_prepare(void);
