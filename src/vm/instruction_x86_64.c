#include "vm/instruction.h"

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    TWO_BYTE = 0x0f00,
};

struct decoder {
    const uint8_t *code;
    struct sight_instruction *out;
    uint8_t at, rex;
    bool relative; // the value counts from the instruction's end
    bool indexed;  // the operand has a scaled index, which instructions here cannot express
    bool in_memory;
    uint8_t reg; // ModRM's middle field: a register, or more of the opcode
};

static uint8_t next_byte(struct decoder *d)
{
    return d->at < SIGHT_INSTRUCTION_MAX ? d->code[d->at++] : 0;
}

static uint64_t next_signed(struct decoder *d, unsigned size)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)next_byte(d) << 8 * i;
    uint64_t sign = 1ULL << (8 * size - 1);
    return (value ^ sign) - sign;
}

static unsigned next_opcode(struct decoder *d)
{
    uint8_t byte = next_byte(d);
    for (; byte == 0x66 || byte == 0x67 || byte == 0xf2 || byte == 0xf3 || byte == 0x2e || byte == 0x3e ||
           byte == 0x64;
         byte = next_byte(d))
        d->out->thread_relative |= byte == 0x64;
    if ((byte & 0xf0) == 0x40) {
        d->rex = byte;
        byte = next_byte(d);
    }
    return byte == 0x0f ? TWO_BYTE | next_byte(d) : byte;
}

// ModRM, with its SIB byte and displacement, into the instruction's source and value.
static void next_operand(struct decoder *d)
{
    uint8_t modrm = next_byte(d);
    uint8_t mode = modrm >> 6;
    uint8_t base = modrm & 7;
    bool has_sib = mode != 3 && base == 4;
    d->reg = (modrm >> 3 & 7) | (d->rex & REX_R ? 8 : 0);
    d->in_memory = mode != 3;
    if (has_sib) {
        uint8_t sib = next_byte(d);
        uint8_t index = (sib >> 3 & 7) | (d->rex & REX_X ? 8 : 0);
        d->out->index = index == 4 ? SIGHT_NO_REGISTER : index;
        d->indexed = index != 4 && sib >> 6;
        base = sib & 7;
    }
    if (mode == 0 && base == 5) {
        d->relative = !has_sib;
        d->out->value = next_signed(d, 4);
        return;
    }
    d->out->source = base | (d->rex & REX_B ? 8 : 0);
    if (mode == 1 || mode == 2)
        d->out->value = next_signed(d, mode == 1 ? 1 : 4);
}

static bool is(struct decoder *d, enum sight_operation operation)
{
    d->out->operation = operation;
    return true;
}

static bool move(struct decoder *d, uint8_t width)
{
    next_operand(d);
    d->out->target = d->reg;
    d->out->width = d->in_memory ? width : 0;
    return !d->indexed && is(d, d->in_memory ? SIGHT_OP_LOAD : SIGHT_OP_SET);
}

static bool go(struct decoder *d, enum sight_operation operation, unsigned size)
{
    d->relative = true;
    d->out->value = next_signed(d, size);
    return is(d, operation);
}

// The operand is a register that the instruction also changes.
static bool in_place(struct decoder *d)
{
    next_operand(d);
    d->out->target = d->out->source;
    return !d->in_memory;
}

// cmp with 0, once the operand has been read.
static bool test_memory(struct decoder *d, unsigned size, uint8_t width)
{
    d->out->width = width;
    return d->reg == 7 && !d->indexed && !next_signed(d, size) && is(d, SIGHT_OP_TEST);
}

static bool arithmetic(struct decoder *d, unsigned size)
{
    if (!in_place(d))
        return test_memory(d, size, d->rex & REX_W ? 8 : 4);
    uint64_t constant = next_signed(d, size);
    d->out->value = d->reg == 5 ? -constant : constant;
    if (d->reg == 0 || d->reg == 5)
        return is(d, SIGHT_OP_SET);
    return d->reg == 4 ? is(d, SIGHT_OP_MASK) : d->reg == 7 && !constant && is(d, SIGHT_OP_TEST);
}

static bool add(struct decoder *d, bool to_middle_field)
{
    if (!in_place(d)) {
        d->out->target = d->reg;
        return to_middle_field && !d->indexed && is(d, SIGHT_OP_ADD_LOADED);
    }
    d->out->index = d->reg;
    d->out->target = to_middle_field ? d->reg : d->out->source;
    return is(d, SIGHT_OP_SET);
}

static bool step_or_go(struct decoder *d)
{
    if (in_place(d) && d->reg <= 1) {
        d->out->value = d->reg ? UINT64_MAX : 1;
        return is(d, SIGHT_OP_SET);
    }
    d->out->width = d->in_memory ? 8 : 0;
    return !d->indexed && (d->reg == 2 || d->reg == 4) && is(d, d->reg == 2 ? SIGHT_OP_CALL : SIGHT_OP_JUMP);
}

static bool decode_data(struct decoder *d, unsigned opcode)
{
    struct sight_instruction *out = d->out;
    switch (opcode) {
    case 0x8b: // mov
        return move(d, d->rex & REX_W ? 8 : 4);
    case 0x63: // movsxd
        return move(d, 4);
    case 0x8a:
    case TWO_BYTE | 0xb6: // movzx
        return move(d, 1);
    case TWO_BYTE | 0xb7:
        return move(d, 2);
    case 0x8d: // lea
        return move(d, 0) && is(d, SIGHT_OP_SET);
    case 0x89: // mov, from the middle field
        if (!in_place(d))
            return is(d, SIGHT_OP_STORE);
        out->source = d->reg;
        return is(d, SIGHT_OP_SET);
    case 0xc7: // mov, of a constant
        if (!in_place(d))
            return false;
        out->source = SIGHT_NO_REGISTER;
        out->value = next_signed(d, 4);
        return is(d, SIGHT_OP_SET);
    case 0xb8: // mov, of a constant to the accumulator
        out->target = 0;
        out->value = (uint32_t)next_signed(d, 4);
        return !d->rex && is(d, SIGHT_OP_SET);
    case 0x01: // add
    case 0x03:
        return add(d, opcode == 0x03);
    case 0x31: // xor with itself
        if (!in_place(d) || out->source != d->reg)
            return false;
        out->source = SIGHT_NO_REGISTER;
        return is(d, SIGHT_OP_SET);
    case 0x85: // test with itself
        return in_place(d) && out->source == d->reg && is(d, SIGHT_OP_TEST);
    case 0x80:
        return !in_place(d) && test_memory(d, 1, 1);
    case 0x81:
    case 0x83:
        return arithmetic(d, opcode == 0x83 ? 1 : 4);
    case 0x24: // and, on the accumulator
    case 0x25:
        out->source = 0;
        out->value = next_signed(d, opcode == 0x24 ? 1 : 4);
        return is(d, SIGHT_OP_MASK);
    case 0xc0: // shr
    case 0xc1:
        if (!in_place(d) || d->reg != 5)
            return false;
        out->value = next_byte(d);
        return is(d, SIGHT_OP_SHIFT);
    default:
        return false;
    }
}

static bool decode(struct decoder *d, unsigned opcode)
{
    switch (opcode) {
    case TWO_BYTE | 0x1e: // endbr64
    case TWO_BYTE | 0x1f: // nop
        next_operand(d);
        return true;
    case 0x90: // nop
    case 0xc9: // leave
        return true;
    case 0x74:
        return go(d, SIGHT_OP_BRANCH_ZERO, 1);
    case 0x75:
        return go(d, SIGHT_OP_BRANCH_NONZERO, 1);
    case TWO_BYTE | 0x84:
        return go(d, SIGHT_OP_BRANCH_ZERO, 4);
    case TWO_BYTE | 0x85:
        return go(d, SIGHT_OP_BRANCH_NONZERO, 4);
    case 0xe8:
        return go(d, SIGHT_OP_CALL, 4);
    case 0xe9:
        return go(d, SIGHT_OP_JUMP, 4);
    case 0xeb:
        return go(d, SIGHT_OP_JUMP, 1);
    case 0xff:
        return step_or_go(d);
    case 0xc3:
        return is(d, SIGHT_OP_RETURN);
    default:
        return (opcode & ~0xfU) == 0x50 || decode_data(d, opcode); // push and pop
    }
}

bool sight_instruction_decode_x86_64(const uint8_t *code, sight_addr address, struct sight_instruction *out)
{
    *out = (struct sight_instruction){ .source = SIGHT_NO_REGISTER, .index = SIGHT_NO_REGISTER };
    struct decoder d = { .code = code, .out = out };
    if (!decode(&d, next_opcode(&d)) || d.at == SIGHT_INSTRUCTION_MAX)
        return false;
    out->size = d.at;
    if (d.relative)
        out->value += address + d.at;
    return true;
}
