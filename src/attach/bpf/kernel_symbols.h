// The names of the kernel's functions.
#pragma once

#include "base/array.h"
#include "base/buffer.h"

// All zeros is empty.
struct sight_kernel_symbols {
    SIGHT_ARRAY(struct sight_kernel_symbol) list; // by address
    struct sight_buffer names;
};

// Stays empty where the kernel hides its addresses.
void sight_kernel_symbols_read(struct sight_kernel_symbols *symbols);
void sight_kernel_symbols_deinit(struct sight_kernel_symbols *symbols);
// NULL when it has none.
const char *sight_kernel_symbol_at(const struct sight_kernel_symbols *symbols, uint64_t address);
