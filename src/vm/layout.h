// Where CRuby keeps things. Versions are rows of a generated table; readers test capabilities, never
// versions.
#pragma once

#include <stdint.h>

// Absence is explicit, because zero is a valid offset.
enum {
    SIGHT_ABSENT = -1
};
typedef int32_t sight_offset;

struct sight_layout {
    struct {
        sight_offset ec, ractor, locking_mutex;
    } thread;
    struct {
        sight_offset vm_stack, vm_stack_size, cfp;
    } ec;
    struct {
        int32_t size;
        sight_offset pc, iseq, self, ep, jit_return;
    } frame;
    // Bits of ep[0].
    struct {
        uint32_t magic_mask, magic_cfunc, cframe, finish, local, bmethod;
    } flag;
};
