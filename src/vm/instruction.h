// Reads the few machine instructions that small accessor functions are made of. Exported accessors lead to
// variables whose symbols have been stripped.
#pragma once

#include "os/memory.h"
#include "vm/layout.h"

enum {
    SIGHT_REGISTERS = 32,
    SIGHT_NO_REGISTER = SIGHT_REGISTERS, // reads as zero, so an operand without a source is a constant
    SIGHT_INSTRUCTION_MAX = 16,
};

// The operand is `source + index + value`. Addresses relative to the instruction are already absolute.
enum sight_operation {
    SIGHT_OP_NOTHING,        // no effect on what is traced: padding, landing pads, saving and restoring
    SIGHT_OP_SET,            // target = operand
    SIGHT_OP_LOAD,           // target = `width` bytes at operand
    SIGHT_OP_STORE,          // changes memory, and no register
    SIGHT_OP_INSERT,         // target = source, with its low 16 bits replaced by value
    SIGHT_OP_ADD_LOADED,     // target += the word at operand
    SIGHT_OP_SHIFT,          // target = source >> value
    SIGHT_OP_MASK,           // target = some bits of source
    SIGHT_OP_THREAD_POINTER, // target = the thread pointer
    SIGHT_OP_TEST,           // remembers source or, with a `width`, what is at operand, for a branch
    SIGHT_OP_BRANCH_ZERO,    // to value
    SIGHT_OP_BRANCH_NONZERO,
    SIGHT_OP_JUMP, // to operand or, with a `width`, to the address stored there
    SIGHT_OP_CALL,
    SIGHT_OP_RETURN,
};

struct sight_instruction {
    enum sight_operation operation;
    uint64_t value;
    uint8_t size, target, source, index, width;
    bool thread_relative; // x86-64's %fs prefix
};

// `code` holds SIGHT_INSTRUCTION_MAX bytes. False for an instruction that is not among the few.
bool sight_instruction_decode_x86_64(const uint8_t *code, sight_addr address, struct sight_instruction *out);
bool sight_instruction_decode_aarch64(const uint8_t *code, sight_addr address, struct sight_instruction *out);
bool sight_instruction_read(struct sight_memory *memory, enum sight_vm_machine machine, sight_addr address,
                            struct sight_instruction *out);

// What a function without arguments reads on its way to its result.
struct sight_loads {
    struct {
        sight_addr address;
        uint64_t value;
    } loads[12];
    size_t count;
    unsigned shift; // by how much the last load was shifted right
};

// Steps through the function on paper, following calls. False unless it loads something and returns; the
// loads up to there are in `trace` even so.
bool sight_loads_trace(struct sight_memory *memory, enum sight_vm_machine machine, sight_addr function,
                       struct sight_loads *trace);
// The same, with each null pointer that it loads taken to be `stand_in`.
bool sight_loads_trace_with(struct sight_memory *memory, enum sight_vm_machine machine, sight_addr function,
                            sight_addr stand_in, struct sight_loads *trace);
