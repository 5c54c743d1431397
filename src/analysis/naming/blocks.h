// Tells a block that is a part of the code around it from one that is stored and run later.
#pragma once

#include "profile/catalog.h"

// A string. Ruby's backtraces call what define_method made a block, and reports call it a method.
static inline sight_id sight_own_name(struct sight_function function)
{
    return function.defined_name ? function.defined_name : function.name;
}

// Ruby's name for a block, taken apart.
struct sight_block_name {
    uint32_t level;   // 1 for "block in", 2 for "block (2 levels) in"; 0 for no block
    const char *body; // the name of the method or the body that it is in
};

struct sight_block_name sight_block_name_of(const char *name);
// Whether Ruby gives the name to the top level of a file, or to the body of a class or module.
bool sight_is_body(const char *name);
// Such as "block in <class:Api>" and "block in <main>", whose name says nothing of which one it is.
bool sight_is_loose_block(const struct sight_catalog *catalog, struct sight_function function);

struct sight_loose_block {
    sight_id around;  // the function that ran it from the line that it starts on; 0 for a stored block
    uint64_t callees; // three bits for each, by a hash of its name and of its line within the block
    uint8_t searches; // for `around`, so far
    bool loose;
};

// By function; the caller frees it. NULL when out of memory.
struct sight_loose_block *sight_find_loose_blocks(const struct sight_catalog *catalog);
