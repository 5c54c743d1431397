// The layout of a Ruby that is newer than the table, from its own debug information.
#pragma once

#include <stdbool.h>

#include "vm/layout.h"

struct Dwarf;

// Corrects `layout`, which starts as the newest known one. False when `dwarf`, which may be NULL, lacks the
// VM's types.
bool sight_ruby_layout_from_dwarf(struct Dwarf *dwarf, struct sight_layout *layout);
// The same from the ELF file at `path`, inside the profiled program. False too where elfutils is missing.
bool sight_ruby_layout_from_file(const char *path, struct sight_layout *layout);

// How each member of a layout is found. The table's generator reads these too.
struct sight_layout_source {
    const char *member;
    uint16_t offset;
    enum {
        SIGHT_SOURCE_OFFSET,
        SIGHT_SOURCE_BIT_OFFSET,
        SIGHT_SOURCE_SIZE,
        SIGHT_SOURCE_ENUMERATOR
    } kind;
    const char *names; // alternatives between spaces: an enumerator, or a type and members between dots
};
extern const struct sight_layout_source sight_layout_sources[];
extern const size_t sight_layout_source_count;
