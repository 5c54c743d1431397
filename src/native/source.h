// Files, lines and inlined functions, from DWARF. Addresses are the binary's own.
#pragma once

#include <elfutils/libdw.h>

#include "native/ranges.h"

enum {
    SIGHT_PLACES_MAX = 32
};

// Its strings last as long as the Dwarf. Any of them may be NULL, and a line 0.
struct sight_place {
    const char *symbol, *file;
    uint32_t first_line, line;
};

struct sight_source_unit {
    Dwarf_Die die;
    struct sight_ranges functions; // their values are the offsets of DIEs
    bool indexed;
};

// All zeros knows nothing.
struct sight_source {
    Dwarf *dwarf;
    SIGHT_ARRAY(struct sight_source_unit) units;
    struct sight_ranges unit_ranges; // not .debug_aranges, which clang leaves out
};

// Borrows `dwarf`, which may be NULL.
void sight_source_init(struct sight_source *source, Dwarf *dwarf);
void sight_source_deinit(struct sight_source *source);
// The function that holds `address`, then those inlined into it there. Returns how many, at least 1.
size_t sight_source_places(struct sight_source *source, uint64_t address,
                           struct sight_place places[SIGHT_PLACES_MAX]);
