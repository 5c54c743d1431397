// A native thread's general registers, by their DWARF numbers on this machine.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct sight_task_registers {
    uint64_t pc, sp;
    uint64_t dwarf[32];
    uint32_t known; // a bit for each of `dwarf`
    bool computing; // it was in no system call; only x86-64 tells
};

// From the kernel's NT_PRSTATUS register set. False when that has another machine's size.
bool sight_task_registers_decode(struct sight_task_registers *registers, const void *set, size_t size);
// For when nothing else is known.
void sight_task_registers_init(struct sight_task_registers *registers, uint64_t pc, uint64_t sp);
