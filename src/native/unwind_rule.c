#include "native/unwind_rule.h"

#include <dwarf.h>
#include <stdlib.h>

#include "native/machine.h"

enum {
    REGISTERS = 32,
    BASE_NONE = 0xfe,
    X86_PC = 16,
    DEPTH_MAX = 8,
};

// A value of a DWARF expression, worked out as far as it can be without the registers.
struct term {
    unsigned base;
    uint64_t offset, addend;
    bool loaded; // it is the word at base + offset, plus the addend
};

struct evaluation {
    struct term terms[DEPTH_MAX];
    size_t depth;
    uint64_t address;
    bool is_value; // and not the place of one
};

static bool push(struct evaluation *evaluation, uint64_t base, uint64_t offset)
{
    if (evaluation->depth == DEPTH_MAX)
        return false;
    evaluation->terms[evaluation->depth++] = (struct term){ .base = (unsigned)base, .offset = offset };
    return true;
}

static bool push_register(struct evaluation *evaluation, uint64_t number, uint64_t offset)
{
    // The rule of a PLT depends on the pc's place in its entry, which a binary's load address leaves alone.
    if (SIGHT_REGISTER_LINK < 0 && number == X86_PC)
        return push(evaluation, BASE_NONE, evaluation->address + offset);
    return number < REGISTERS && push(evaluation, number, offset);
}

static bool apply(struct evaluation *evaluation, uint8_t atom)
{
    if (evaluation->depth < 2)
        return false;
    struct term right = evaluation->terms[--evaluation->depth];
    struct term *left = &evaluation->terms[evaluation->depth - 1];
    if (right.base != BASE_NONE || (atom != DW_OP_plus && left->base != BASE_NONE))
        return false;
    if (atom == DW_OP_plus)
        *(left->loaded ? &left->addend : &left->offset) += right.offset;
    else if (atom == DW_OP_and)
        left->offset &= right.offset;
    else if (atom == DW_OP_ge)
        left->offset = left->offset >= right.offset;
    else
        left->offset <<= right.offset & 63;
    return true;
}

static bool load(struct evaluation *evaluation)
{
    struct term *top = evaluation->depth ? &evaluation->terms[evaluation->depth - 1] : NULL;
    if (!top || top->loaded || top->base == BASE_NONE)
        return false;
    top->loaded = true;
    return true;
}

static bool perform(struct evaluation *evaluation, const Dwarf_Op *op)
{
    if (op->atom >= DW_OP_lit0 && op->atom <= DW_OP_lit31)
        return push(evaluation, BASE_NONE, op->atom - DW_OP_lit0);
    if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
        return push_register(evaluation, op->atom - DW_OP_breg0, op->number);
    switch (op->atom) {
    case DW_OP_bregx:
        return push_register(evaluation, op->number, op->number2);
    case DW_OP_regx:
        evaluation->is_value = true;
        return push_register(evaluation, op->number, 0);
    case DW_OP_call_frame_cfa:
        return push(evaluation, SIGHT_BASE_CFA, 0);
    case DW_OP_stack_value:
        evaluation->is_value = true;
        return true;
    case DW_OP_deref:
        return load(evaluation);
    case DW_OP_plus_uconst:
        return push(evaluation, BASE_NONE, op->number) && apply(evaluation, DW_OP_plus);
    case DW_OP_plus:
    case DW_OP_and:
    case DW_OP_ge:
    case DW_OP_shl:
        return apply(evaluation, op->atom);
    default:
        return false;
    }
}

static bool fits(uint64_t number)
{
    return (int64_t)number >= INT32_MIN && (int64_t)number <= INT32_MAX;
}

// With an `addend` the expression gives a value, as a CFA's does. Without, it says where a register is.
static struct sight_recipe boil_down(const Dwarf_Op *ops, size_t count, uint64_t address, int32_t *addend)
{
    const struct sight_recipe lost = { .kind = SIGHT_RECIPE_LOST };
    struct evaluation evaluation = { .address = address, .is_value = addend != NULL };
    for (size_t i = 0; i < count; i++) {
        if (!perform(&evaluation, &ops[i]))
            return lost;
    }
    if (!evaluation.depth || (!evaluation.is_value && !load(&evaluation)))
        return lost;
    struct term top = evaluation.terms[evaluation.depth - 1];
    if (top.base == BASE_NONE || !fits(top.offset) || !fits(top.addend) || (top.addend && !addend))
        return lost;
    if (addend)
        *addend = (int32_t)top.addend;
    return (struct sight_recipe){ .offset = (int32_t)top.offset,
                                  .base = (uint8_t)top.base,
                                  .kind = top.loaded ? SIGHT_RECIPE_STORED : SIGHT_RECIPE_SUM };
}

// Sets `undefined` when the frame says that the caller has no such register.
static struct sight_recipe register_recipe(Dwarf_Frame *frame, int number, uint64_t address, bool *undefined)
{
    Dwarf_Op room[3];
    Dwarf_Op *ops;
    size_t count;
    if (number < 0 || number >= REGISTERS || dwarf_frame_register(frame, number, room, &ops, &count) != 0)
        return (struct sight_recipe){ .kind = SIGHT_RECIPE_LOST };
    if (count)
        return boil_down(ops, count, address, NULL);
    // libdw calls %rbx undefined where nothing is said of it, so this means "unchanged" for all but the pc.
    if (undefined)
        *undefined = ops != NULL;
    return (struct sight_recipe){ .base = (uint8_t)number, .kind = SIGHT_RECIPE_SUM };
}

struct sight_unwind_rule sight_unwind_rule_find(Dwarf_CFI *cfi, uint64_t address)
{
    struct sight_unwind_rule rule = { 0 };
    Dwarf_Frame *frame;
    if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) != 0)
        return rule;
    Dwarf_Op *ops;
    size_t count;
    if (dwarf_frame_cfa(frame, &ops, &count) == 0)
        rule.cfa = boil_down(ops, count, address, &rule.cfa_addend);
    int return_register = dwarf_frame_info(frame, NULL, NULL, &rule.signal);
    rule.return_address = register_recipe(frame, return_register, address, &rule.root);
    rule.fp = register_recipe(frame, SIGHT_REGISTER_FP, address, NULL);
    rule.base = register_recipe(frame, SIGHT_REGISTER_BASE, address, NULL);
    rule.known = rule.root || (rule.cfa.kind != SIGHT_RECIPE_LOST && rule.cfa.base != SIGHT_BASE_CFA &&
                               rule.return_address.kind != SIGHT_RECIPE_LOST);
    free(frame);
    return rule;
}
