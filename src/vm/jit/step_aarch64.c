#include <string.h>

#include "vm/jit/step.h"

static uint64_t bits(uint32_t word, unsigned low, unsigned count)
{
    return word >> low & ((1ULL << count) - 1);
}

static uint64_t signed_bits(uint32_t word, unsigned low, unsigned count)
{
    uint64_t sign = 1ULL << (count - 1);
    return (bits(word, low, count) ^ sign) - sign;
}

static enum sight_step_kind classify_transfer(uint32_t word, sight_addr address, struct sight_step *step)
{
    if ((word & 0xfc000000) == 0x94000000 || (word & 0xfffffc1f) == 0xd63f0000) // bl, blr
        return SIGHT_STEP_CALL;
    if ((word & 0xfffffc1f) == 0xd65f0000) // ret
        return SIGHT_STEP_RETURN;
    if ((word & 0xfffffc1f) == 0xd61f0000) { // br
        step->reg = step->base;
        return SIGHT_STEP_JUMP_INDIRECT;
    }
    if ((word & 0xfc000000) == 0x14000000) { // b
        step->value = address + (signed_bits(word, 0, 26) << 2);
        return SIGHT_STEP_JUMP;
    }
    bool tests_bit = (word & 0x7e000000) == 0x36000000;                                        // tbz, tbnz
    if (tests_bit || (word & 0xff000010) == 0x54000000 || (word & 0x7e000000) == 0x34000000) { // b.cond, cbz
        step->value = address + (signed_bits(word, 5, tests_bit ? 14 : 19) << 2);
        return SIGHT_STEP_BRANCH;
    }
    return SIGHT_STEP_OTHER;
}

static enum sight_step_kind classify(uint32_t word, sight_addr address, struct sight_step *step)
{
    // udf, brk, and the byte with which the JITs fill unused code
    if (word >> 16 == 0 || (word & 0xffe0001f) == 0xd4200000 || word == 0x1e1e1e1e)
        return SIGHT_STEP_INVALID;
    if ((word & 0x5f800000) == 0x52800000) { // movz, movk
        step->value = bits(word, 5, 16) << 16 * bits(word, 21, 2);
        return bits(word, 29, 1) ? SIGHT_STEP_INSERT : SIGHT_STEP_CONSTANT;
    }
    if ((word & 0xffe0ffe0) == 0xaa0003e0) { // mov
        step->base = (uint8_t)bits(word, 16, 5);
        return SIGHT_STEP_COPY;
    }
    bool scaled = (word & 0xff800000) == 0xf9000000;   // str, ldr
    if (scaled || (word & 0xffa00c00) == 0xf8000000) { // stur, ldur
        step->offset = (int32_t)(scaled ? bits(word, 10, 12) * 8 : signed_bits(word, 12, 9));
        return bits(word, 22, 1) ? SIGHT_STEP_LOAD : SIGHT_STEP_STORE;
    }
    return classify_transfer(word, address, step);
}

static struct sight_step decode(const uint8_t *code, sight_addr address)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    struct sight_step step = { .size = sizeof word, .reg = word & 31, .base = word >> 5 & 31 };
    step.kind = classify(word, address, &step);
    return step;
}

const struct sight_jit_machine sight_jit_aarch64 = {
    .decode = decode, .alignment = 4, .cfp = 19, .ec = 20, .sp = 21, .arguments = { 0, 1 }
};
