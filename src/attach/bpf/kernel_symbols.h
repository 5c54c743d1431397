// The names of the kernel's functions.
#pragma once

#include "base/buffer.h"
#include "native/ranges.h"

// All zeros is empty.
struct sight_kernel_symbols {
    struct sight_ranges ranges; // a value is an offset into `names`
    struct sight_buffer names;
};

// Stays empty where the kernel hides its addresses.
void sight_kernel_symbols_read(struct sight_kernel_symbols *symbols);
void sight_kernel_symbols_deinit(struct sight_kernel_symbols *symbols);
// NULL when it has none.
const char *sight_kernel_symbol_at(const struct sight_kernel_symbols *symbols, uint64_t address);
