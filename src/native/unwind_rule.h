// How to get from a frame to its caller: one row of call-frame information, boiled down to a few numbers.
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    SIGHT_BASE_CFA = 0xff // in place of a register: the canonical frame address, which is the caller's sp
};

enum sight_recipe_kind {
    SIGHT_RECIPE_LOST,
    SIGHT_RECIPE_SUM,    // base + offset
    SIGHT_RECIPE_STORED, // the word at base + offset
};

struct sight_recipe {
    int32_t offset;
    uint8_t base; // a register of the frame, or SIGHT_BASE_CFA
    uint8_t kind; // enum sight_recipe_kind
};

struct sight_unwind_rule {
    struct sight_recipe cfa, return_address, fp, base;
    int32_t cfa_addend; // added last
    bool known;
    bool root;   // it has no caller
    bool signal; // its caller was interrupted, and made no call
};

// `address` is the binary's own. The rule is not `known` when there is none, or when it is of no usual form.
struct sight_unwind_rule sight_unwind_rule_find(Dwarf_CFI *cfi, uint64_t address);
