// Machine instructions of a JIT, as far as they bear on where the code goes and on what it tells the VM.
// Unlike vm/instruction.h, this steps over any instruction, and knows the effect of very few.
#pragma once

#include "os/memory.h"

enum {
    SIGHT_STEP_BYTES_MAX = 16,
    SIGHT_STEP_NO_REGISTER = 0xff,
};

enum sight_step_kind {
    SIGHT_STEP_INVALID,
    SIGHT_STEP_OTHER,
    SIGHT_STEP_CONSTANT, // reg = value
    SIGHT_STEP_INSERT,   // reg |= value
    SIGHT_STEP_COPY,     // reg = base
    SIGHT_STEP_LOAD,     // reg = the word at base + offset
    SIGHT_STEP_STORE,    // the word at base + offset = reg, or without a register, value
    SIGHT_STEP_COMPARE,  // of what is at base + offset
    SIGHT_STEP_BRANCH,   // to value, or on
    SIGHT_STEP_JUMP,     // to value
    SIGHT_STEP_JUMP_INDIRECT,
    SIGHT_STEP_CALL,
    SIGHT_STEP_RETURN,
};

struct sight_step {
    enum sight_step_kind kind;
    uint8_t size, reg, base;
    int32_t offset;
    uint64_t value;
};

// An architecture. YJIT and ZJIT give its registers the same roles: see their backend/*/mod.rs.
struct sight_jit_machine {
    // `code` holds SIGHT_STEP_BYTES_MAX bytes.
    struct sight_step (*decode)(const uint8_t *code, sight_addr address);
    uint8_t alignment;
    uint8_t cfp, ec, sp; // the registers of the control frame, the execution context and the VM's stack
    uint8_t arguments[2];
};

extern const struct sight_jit_machine sight_jit_x86_64, sight_jit_aarch64;
