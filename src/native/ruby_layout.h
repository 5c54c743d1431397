// The layout of a Ruby that is newer than the table, from its own debug information.
#pragma once

#include <stdbool.h>

#include "vm/layout.h"

struct Dwarf;

// Corrects `layout`, which starts as the newest known one. False when `dwarf`, which may be NULL, lacks the
// VM's types.
bool sight_ruby_layout_from_dwarf(struct Dwarf *dwarf, struct sight_layout *layout);
