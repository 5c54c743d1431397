#include "vm/instruction.h"

#include <string.h>

enum {
    STACK_POINTER = 31
};

static uint64_t bits(uint32_t word, unsigned low, unsigned count)
{
    return word >> low & ((1ULL << count) - 1);
}

static uint64_t signed_bits(uint32_t word, unsigned low, unsigned count)
{
    uint64_t sign = 1ULL << (count - 1);
    return (bits(word, low, count) ^ sign) - sign;
}

static bool is(struct sight_instruction *out, enum sight_operation operation, uint64_t source, uint64_t value)
{
    out->operation = operation;
    out->source = (uint8_t)source;
    out->value = value;
    return true;
}

static bool decode_data(uint32_t word, sight_addr address, struct sight_instruction *out)
{
    uint64_t base = bits(word, 5, 5);
    uint64_t page_or_byte = signed_bits(word, 5, 19) << 2 | bits(word, 29, 2);
    uint64_t constant = bits(word, 10, 12) << (bits(word, 22, 1) ? 12 : 0);
    if ((word & 0x9f000000) == 0x90000000) // adrp
        return is(out, SIGHT_OP_SET, SIGHT_NO_REGISTER, (address & ~0xfffULL) + (page_or_byte << 12));
    if ((word & 0x9f000000) == 0x10000000) // adr
        return is(out, SIGHT_OP_SET, SIGHT_NO_REGISTER, address + page_or_byte);
    if ((word & 0x3f800000) == 0x11000000) // add, sub
        return is(out, SIGHT_OP_SET, base, bits(word, 30, 1) ? -constant : constant);
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) // mov
        return is(out, SIGHT_OP_SET, bits(word, 16, 5) == 31 ? SIGHT_NO_REGISTER : bits(word, 16, 5), 0);
    if ((word & 0x7f800000) == 0x52800000) // movz
        return is(out, SIGHT_OP_SET, SIGHT_NO_REGISTER, bits(word, 5, 16) << 16 * bits(word, 21, 2));
    if ((word & 0xffe00000) == 0xf2800000) // movk, into the low bits
        return is(out, SIGHT_OP_INSERT, out->target, bits(word, 5, 16));
    if ((word & 0xffe0fc00) == 0x8b000000 ||
        (word & 0xffe0fc00) == 0xf8606800) { // add and ldr, by a register
        out->index = (uint8_t)bits(word, 16, 5);
        out->width = 8;
        return is(out, word >> 28 == 8 ? SIGHT_OP_SET : SIGHT_OP_LOAD, base, 0);
    }
    if ((word & 0x3fc00000) == 0x39000000 || (word & 0x3fe00000) == 0x38000000) // str, stur
        return is(out, SIGHT_OP_STORE, base, 0);
    if ((word & 0x7f800000) == 0x53000000 && bits(word, 10, 6) >= bits(word, 16, 6)) // ubfx, lsr
        return is(out, SIGHT_OP_SHIFT, base, bits(word, 16, 6));
    if ((word & 0x7f800000) == 0x12000000) // and
        return is(out, SIGHT_OP_MASK, base, 0);
    if ((word & 0xffffffe0) == 0xd53bd040) // mrs tpidr_el0
        return is(out, SIGHT_OP_THREAD_POINTER, SIGHT_NO_REGISTER, 0);

    out->width = (uint8_t)(1U << bits(word, 30, 2));
    if ((word & 0x3fc00000) == 0x39400000) // ldr
        return is(out, SIGHT_OP_LOAD, base, bits(word, 10, 12) * out->width);
    if ((word & 0x3fe00c00) == 0x38400000) // ldur
        return is(out, SIGHT_OP_LOAD, base, signed_bits(word, 12, 9));
    if ((word & 0x3ffffc00) == 0x08dffc00) // ldar
        return is(out, SIGHT_OP_LOAD, base, 0);
    return false;
}

bool sight_instruction_decode_aarch64(const uint8_t *code, sight_addr address, struct sight_instruction *out)
{
    uint32_t word;
    memcpy(&word, code, sizeof word);
    *out = (struct sight_instruction){
        .size = 4, .target = word & 31, .source = SIGHT_NO_REGISTER, .index = SIGHT_NO_REGISTER
    };
    if ((word & 0xfffff01f) == 0xd503201f) // nop, bti, pointer authentication
        return true;
    if ((word & 0x3e000000) == 0x28000000 && bits(word, 5, 5) == STACK_POINTER) // stp, ldp
        return true;
    if (word == 0xd65f03c0 || word == 0xd65f0bff) // ret, retaa
        return is(out, SIGHT_OP_RETURN, SIGHT_NO_REGISTER, 0);
    if ((word & 0x7c000000) == 0x14000000) // b, bl
        return is(out, word >> 31 ? SIGHT_OP_CALL : SIGHT_OP_JUMP, SIGHT_NO_REGISTER,
                  address + (signed_bits(word, 0, 26) << 2));
    if ((word & 0xffdffc1f) == 0xd61f0000) // br, blr
        return is(out, bits(word, 21, 1) ? SIGHT_OP_CALL : SIGHT_OP_JUMP, bits(word, 5, 5), 0);
    if ((word & 0x7e000000) == 0x34000000) // cbz, cbnz
        return is(out, bits(word, 24, 1) ? SIGHT_OP_BRANCH_NONZERO : SIGHT_OP_BRANCH_ZERO, out->target,
                  address + (signed_bits(word, 5, 19) << 2));
    return decode_data(word, address, out);
}
