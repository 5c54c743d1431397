#include "vm/jit/step.h"

enum {
    REX_B = 1,
    REX_R = 4,
    REX_W = 8,
    TWO_BYTE = 0x0f00,
};

// What follows each one-byte opcode. 'm' is an operand (ModRM); 'b' and 'z' are constants of one byte and of
// the operand's size, and their capitals come after an operand. No JIT emits those with a space.
static const char shapes[] = "mmmmbz  mmmmbz  "
                             "mmmmbz  mmmmbz  "
                             "mmmmbz  mmmmbz  "
                             "mmmmbz  mmmmbz  "
                             "                "
                             "................"
                             "   m    zZbB    "
                             "bbbbbbbbbbbbbbbb"
                             "BZ Bmmmmmmmm m m"
                             "..........  ..  "
                             "        bz      "
                             "bbbbbbbbzzzzzzzz"
                             "BB .  BZ .      "
                             "mmmm            "
                             "        zz b    "
                             "      mm      mm";

struct cursor {
    const uint8_t *code;
    struct sight_step step;
    uint8_t rex;
    bool narrow;   // the operand has 16 bits
    uint8_t field; // ModRM's middle: a register, or more of the opcode
    uint8_t other; // the register that ModRM names, if it names no memory
};

static uint8_t next_byte(struct cursor *cursor)
{
    return cursor->step.size < SIGHT_STEP_BYTES_MAX ? cursor->code[cursor->step.size++] : 0;
}

static uint64_t next_signed(struct cursor *cursor, unsigned size)
{
    uint64_t value = 0;
    for (unsigned i = 0; i < size; i++)
        value |= (uint64_t)next_byte(cursor) << 8 * i;
    uint64_t sign = 1ULL << (8 * size - 1);
    return (value ^ sign) - sign;
}

static unsigned next_opcode(struct cursor *cursor)
{
    uint8_t byte = next_byte(cursor);
    for (; byte == 0x66 || byte == 0xf0; byte = next_byte(cursor))
        cursor->narrow |= byte == 0x66;
    if ((byte & 0xf0) == 0x40) {
        cursor->rex = byte;
        byte = next_byte(cursor);
    }
    return byte == 0x0f ? TWO_BYTE | next_byte(cursor) : byte;
}

static uint8_t register_of(const struct cursor *cursor, unsigned low_bits, unsigned rex_bit)
{
    return (low_bits & 7) | (cursor->rex & rex_bit ? 8 : 0);
}

static void next_operand(struct cursor *cursor)
{
    uint8_t modrm = next_byte(cursor);
    uint8_t mode = modrm >> 6;
    uint8_t base = modrm & 7;
    cursor->field = modrm >> 3 & 7;
    if (mode == 3) {
        cursor->other = register_of(cursor, base, REX_B);
        return;
    }
    if (base == 4)
        base = next_byte(cursor) & 7;
    bool baseless = mode == 0 && base == 5;
    if (!baseless)
        cursor->step.base = register_of(cursor, base, REX_B);
    if (mode || baseless)
        cursor->step.offset = (int32_t)next_signed(cursor, mode == 1 ? 1 : 4);
}

static char shape_of(unsigned opcode)
{
    if (opcode < TWO_BYTE)
        return shapes[opcode];
    uint8_t low = opcode & 0xff;
    if (low >> 4 == 8) // jcc
        return 'z';
    // cmov, set, nop, imul, movzx and movsx
    return low >> 4 == 4 || low >> 4 == 9 || low == 0x1f || low == 0xaf || (low & 0xf6) == 0xb6 ? 'm' : ' ';
}

static bool next_operands(struct cursor *cursor, unsigned opcode)
{
    char shape = shape_of(opcode);
    if (shape == 'm' || shape == 'B' || shape == 'Z')
        next_operand(cursor);
    if ((opcode == 0xf6 || opcode == 0xf7) && !cursor->field) // test, alone in its group, has a constant
        shape = opcode == 0xf6 ? 'B' : 'Z';
    if (shape == 'b' || shape == 'B')
        cursor->step.value = next_signed(cursor, 1);
    else if (opcode >> 3 == 0xb8 >> 3 && cursor->rex & REX_W) // movabs
        cursor->step.value = next_signed(cursor, 8);
    else if (shape == 'z' || shape == 'Z')
        cursor->step.value = next_signed(cursor, cursor->narrow ? 2 : 4);
    return shape != ' ' && cursor->step.size < SIGHT_STEP_BYTES_MAX;
}

static enum sight_step_kind classify(struct cursor *cursor, unsigned opcode)
{
    struct sight_step *step = &cursor->step;
    bool in_memory = step->base != SIGHT_STEP_NO_REGISTER;
    bool moves_word = in_memory && cursor->rex & REX_W;
    if (opcode >> 4 == 7 || opcode >> 4 == (TWO_BYTE | 0x80) >> 4)
        return SIGHT_STEP_BRANCH;
    if (opcode >> 3 == 0xb8 >> 3) {
        step->reg = register_of(cursor, opcode, REX_B);
        step->value = cursor->rex & REX_W ? step->value : (uint32_t)step->value;
        return SIGHT_STEP_CONSTANT;
    }
    switch (opcode) {
    case 0x89:
    case 0x8b:
        step->reg = register_of(cursor, cursor->field, REX_R);
        return !moves_word ? SIGHT_STEP_OTHER : opcode == 0x89 ? SIGHT_STEP_STORE : SIGHT_STEP_LOAD;
    case 0xc7:
        return moves_word ? SIGHT_STEP_STORE : SIGHT_STEP_OTHER;
    case 0x39:
    case 0x81:
    case 0x83:
        return in_memory && (opcode == 0x39 || cursor->field == 7) ? SIGHT_STEP_COMPARE : SIGHT_STEP_OTHER;
    case 0xc3:
        return SIGHT_STEP_RETURN;
    case 0xe8:
        return SIGHT_STEP_CALL;
    case 0xe9:
    case 0xeb:
        return SIGHT_STEP_JUMP;
    case 0xff:
        step->reg = cursor->other;
        return cursor->field == 2   ? SIGHT_STEP_CALL
               : cursor->field == 4 ? SIGHT_STEP_JUMP_INDIRECT
                                    : SIGHT_STEP_OTHER;
    default:
        return SIGHT_STEP_OTHER;
    }
}

static struct sight_step decode(const uint8_t *code, sight_addr address)
{
    struct cursor cursor = { .code = code,
                             .step = { .reg = SIGHT_STEP_NO_REGISTER, .base = SIGHT_STEP_NO_REGISTER },
                             .other = SIGHT_STEP_NO_REGISTER };
    unsigned opcode = next_opcode(&cursor);
    if (next_operands(&cursor, opcode))
        cursor.step.kind = classify(&cursor, opcode);
    if (cursor.step.kind == SIGHT_STEP_BRANCH || cursor.step.kind == SIGHT_STEP_JUMP)
        cursor.step.value += address + cursor.step.size;
    return cursor.step;
}

const struct sight_jit_machine sight_jit_x86_64 = {
    .decode = decode, .alignment = 1, .cfp = 13, .ec = 12, .sp = 3, .arguments = { 7, 6 }
};
