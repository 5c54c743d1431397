// What unwinding needs to know of this processor. Registers go by their DWARF numbers.
#pragma once

#include <string.h>

#include "os/memory.h"

enum sight_call {
    SIGHT_CALL_NONE,
    SIGHT_CALL_DIRECT,
    SIGHT_CALL_INDIRECT,
};

enum {
    SIGHT_CALL_BYTES = 8, // how much of the code before a return address sight_call_before reads
    SIGHT_STUB_BYTES = 8,
};

#if defined(__x86_64__)

enum {
    SIGHT_REGISTER_SP = 7,
    SIGHT_REGISTER_FP = 6,
    SIGHT_REGISTER_BASE = 3,  // the only other one that callers find their frames by, as the lazy binder does
    SIGHT_REGISTER_LINK = -1, // a call pushes its return address
};

static inline sight_addr sight_return_address(uint64_t word)
{
    return word;
}

// Whether generated code that begins so links its frames: push %rbp; mov %rsp,%rbp.
static inline bool sight_code_links_frames(const uint8_t start[4])
{
    return memcmp(start, "\x55\x48\x89\xe5", 4) == 0;
}

// Whether a function begins as an entry of the PLT does: jmp *slot(%rip), maybe after endbr64 and bnd.
static inline bool sight_code_is_stub(const uint8_t code[SIGHT_STUB_BYTES])
{
    code += memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0 ? 4 : 0;
    code += code[0] == 0xf2;
    return code[0] == 0xff && code[1] == 0x25;
}

// The kind of call that `code` ends in, which is at `end` in the target. Sets `target` for a direct one.
static inline enum sight_call sight_call_before(const uint8_t code[SIGHT_CALL_BYTES], sight_addr end,
                                                sight_addr *target)
{
    if (code[SIGHT_CALL_BYTES - 5] == 0xe8) {
        int32_t distance;
        memcpy(&distance, code + SIGHT_CALL_BYTES - 4, sizeof distance);
        *target = end + (uint64_t)(int64_t)distance;
        return SIGHT_CALL_DIRECT;
    }
    for (int size = 2; size <= 7; size++) {
        const uint8_t *call = code + SIGHT_CALL_BYTES - size;
        int mode = call[1] >> 6;
        int base = call[1] & 7;
        int displacement = mode == 1 ? 1 : mode == 2 || (mode == 0 && base == 5) ? 4 : 0;
        if (call[0] == 0xff && (call[1] >> 3 & 7) == 2 && size == 2 + (mode != 3 && base == 4) + displacement)
            return SIGHT_CALL_INDIRECT;
    }
    return SIGHT_CALL_NONE;
}

#else

enum {
    SIGHT_REGISTER_SP = 31,
    SIGHT_REGISTER_FP = 29,
    SIGHT_REGISTER_BASE = 19,
    SIGHT_REGISTER_LINK = 30,
};

// Without the signature that pointer authentication puts in its top bits.
static inline sight_addr sight_return_address(uint64_t word)
{
    return word & ((UINT64_C(1) << 48) - 1);
}

static inline bool sight_code_links_frames(const uint8_t start[4])
{
    (void)start;
    return true;
}

// adrp x16, maybe after bti.
static inline bool sight_code_is_stub(const uint8_t code[SIGHT_STUB_BYTES])
{
    uint32_t instructions[2];
    memcpy(instructions, code, sizeof instructions);
    return (instructions[instructions[0] == 0xd503245f] & 0x9f00001f) == 0x90000010;
}

static inline enum sight_call sight_call_before(const uint8_t code[SIGHT_CALL_BYTES], sight_addr end,
                                                sight_addr *target)
{
    uint32_t instruction;
    memcpy(&instruction, code + SIGHT_CALL_BYTES - 4, sizeof instruction);
    if (instruction >> 26 == 0x25) { // bl
        *target = end - 4 + (uint64_t)(int64_t)((int32_t)(instruction << 6) >> 4);
        return SIGHT_CALL_DIRECT;
    }
    return (instruction & 0xfefff000) == 0xd63f0000 ? SIGHT_CALL_INDIRECT : SIGHT_CALL_NONE; // blr, blraa
}

#endif
