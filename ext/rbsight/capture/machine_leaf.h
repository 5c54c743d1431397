// Copies what vm/jit needs to find the line of a compiled frame. Context: signal.
#pragma once

#include "capture/shared.h"
#include "os/context.h"

// The kernel does the copying, since the code or the stack may end within reach.
static inline void sight_copy_machine_leaf(const void *context, sight_addr saved_pc,
                                           struct sight_machine_leaf *leaf)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    *leaf = (struct sight_machine_leaf){ .pc = registers.pc, .saved_pc = saved_pc };
#ifdef __aarch64__
    leaf->words[0] = registers.dwarf[30];
#endif
    const struct sight_read reads[] = {
        { registers.sp, &leaf->words[1], sizeof leaf->words - sizeof *leaf->words },
        { registers.pc, &leaf->code, sizeof leaf->code },
    };
    struct sight_memory *memory = &sight_shared.memory.memory;
    if (!memory->read_many(memory, reads, SIGHT_COUNT(reads)))
        leaf->saved_pc = 0;
}
