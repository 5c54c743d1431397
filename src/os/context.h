// The registers that a signal handler is given. Context: signal.
#pragma once

#include <ucontext.h>

#include "os/registers.h"

static inline void sight_context_registers(const void *context, struct sight_task_registers *registers)
{
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
    static const uint8_t slots[] = { REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                                     REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15 };
    for (size_t i = 0; i < sizeof slots; i++)
        registers->dwarf[i] = (uint64_t)machine->gregs[slots[i]];
    registers->pc = (uint64_t)machine->gregs[REG_RIP];
    registers->sp = (uint64_t)machine->gregs[REG_RSP];
    registers->known = UINT16_MAX;
#else
    for (size_t i = 0; i < 31; i++)
        registers->dwarf[i] = machine->regs[i];
    registers->pc = machine->pc;
    registers->sp = registers->dwarf[31] = machine->sp;
    registers->known = UINT32_MAX;
#endif
}
