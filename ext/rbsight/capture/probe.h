// Opens this process's VM for reading, and checks its layout against what Ruby itself says.
#pragma once

#include "capture/shared.h"

// Context: gvl. Done once. NULL, with the reason, when the layout is unknown or fails the check.
struct sight_vm *sight_probe_vm(struct sight_error *err);
// Context: gvl. Looks whether a JIT that leaves no mark on its frames is on. It calls Ruby.
void sight_probe_jit(void);
