// Finds the line of a top frame whose pc cannot be trusted, from the machine code that was running.
#include "os/mapping.h"
#include "vm/jit/clues.h"
#include "vm/reader.h"

enum {
    WITNESS_BYTES = 256,
    ROWS_MAX = 1 << 14,
    ADDRESS_BITS = 48,              // aarch64 may sign a return address in the bits above
    UNSAMPLED_CODE_BYTES = 1 << 18, // that may lie above the highest sample
};

struct code_row {
    sight_addr address;
    uint64_t word;    // at that address
    uint64_t witness; // a hash of the code around it, which a JIT may patch, or free and use again
    struct sight_jit_clues clues;
};

// A frame whose line is sought.
struct inquiry {
    struct sight_vm *vm;
    struct sight_catalog *catalog;
    struct sight_raw_frame frame;
    const struct sight_machine_leaf *leaf;
    struct sight_named_frame found;
    bool met_own_code; // a position has been in the frame's iseq
};

static bool is_anonymous(const struct sight_mapping *mapping)
{
    return !mapping->path[0] || strncmp(mapping->path, "[anon", strlen("[anon")) == 0;
}

// A JIT reserves its space at once, so code that is newer than the list lies in the reserve after older code.
static bool is_generated(const struct sight_mappings *mappings, sight_addr address)
{
    const struct sight_mapping *mapping = sight_mappings_find(mappings, address);
    if (mapping && !mapping->readable && is_anonymous(mapping))
        mapping = sight_mappings_find(mappings, mapping->start - 1);
    return mapping && mapping->executable && is_anonymous(mapping);
}

static void update_mappings(struct sight_vm *vm, const struct sight_raw_stack *raw)
{
    const struct sight_mapping *mapping = sight_mappings_find(raw->mappings, raw->machine->pc);
    bool known = (mapping && mapping->executable) || is_generated(raw->mappings, raw->machine->pc);
    if (raw->mappings->pid && raw->top_in_jit && !(known && vm->has_met_jit))
        sight_mappings_read(raw->mappings, raw->mappings->pid, NULL);
    vm->has_met_jit |= raw->top_in_jit;
}

static sight_addr instruction_of(void *vm, sight_addr address, uint32_t index)
{
    struct sight_iseq iseq;
    return sight_vm_read_iseq(vm, address, &iseq) && index < iseq.size
               ? iseq.encoded + (sight_addr)index * SIGHT_WORD
               : 0;
}

// NULL when there is no telling what code was there. Once it cannot be read, as after the program has ended,
// it is taken to be the code that was last seen. Valid until the next call.
static const struct code_row *code_at(struct sight_vm *vm, sight_addr address)
{
    if (!vm->jit_code.row_size || vm->jit_code.last > ROWS_MAX) {
        sight_table_deinit(&vm->jit_code);
        vm->jit_code = SIGHT_TABLE(struct code_row, sizeof address);
    }
    uint8_t around[WITNESS_BYTES];
    uint64_t word;
    const struct sight_read reads[] = { { address - address % sizeof around, around, sizeof around },
                                        { address, &word, sizeof word } };
    if (vm->memory->read_many(vm->memory, reads, SIGHT_COUNT(reads)) != SIGHT_COUNT(reads)) {
        sight_id id = sight_table_find(&vm->jit_code, &address);
        return id ? sight_table_row(&vm->jit_code, id) : NULL;
    }
    uint64_t witness = sight_hash(around, sizeof around);
    struct code_row *row = sight_table_upsert(&vm->jit_code, &address);
    if (row && (row->witness != witness || row->word != word)) {
        const struct sight_jit_reader reader = { vm->memory,
                                                 vm->machine == SIGHT_VM_AARCH64 ? &sight_jit_aarch64
                                                                                 : &sight_jit_x86_64,
                                                 &vm->layout, instruction_of, vm };
        *row = (struct code_row){ address, word, witness, sight_jit_read_clues(&reader, address) };
    }
    return row;
}

static bool look_up(struct inquiry *inquiry, sight_addr pc)
{
    inquiry->frame.pc = pc;
    inquiry->found = sight_vm_look_up_frame(inquiry->vm, inquiry->catalog, inquiry->frame,
                                            &(const struct sight_raw_stack *){ NULL });
    return !inquiry->found.stray && inquiry->found.naming <= SIGHT_NAMED_FOLDED;
}

static bool try_position(struct inquiry *inquiry, sight_addr position)
{
    if (!position)
        return false;
    bool fits = look_up(inquiry, position);
    inquiry->met_own_code |= fits;
    return fits;
}

// Only if all ways lead to one line: the others may run far less often than this code.
static bool try_ahead(struct inquiry *inquiry, const struct sight_jit_clues *clues)
{
    if (!try_position(inquiry, clues->ahead[0]))
        return false;
    sight_id first = inquiry->found.frame;
    return try_position(inquiry, clues->ahead[1]) && inquiry->found.frame == first;
}

static bool try_saved(struct inquiry *inquiry)
{
    return try_position(inquiry, inquiry->leaf->saved_pc) && !inquiry->found.returned;
}

static bool try_clues(struct inquiry *inquiry, const struct sight_jit_clues *clues)
{
    // The time before a return address was the call's, and what lies ahead has not begun.
    if (clues->after_call)
        return try_position(inquiry, clues->behind) || try_ahead(inquiry, clues) ||
               (clues->saved && try_saved(inquiry));
    return try_ahead(inquiry, clues) || try_position(inquiry, clues->behind) ||
           (clues->saved && try_saved(inquiry));
}

// In C code. A function that may allocate, raise or block is called with the pc saved. The others are small,
// so the address that they return to is near the top of the machine stack.
static bool try_callers(struct inquiry *inquiry, const struct sight_raw_stack *raw)
{
    bool saved = raw->top_in_jit;
    for (size_t i = 0; i < SIGHT_LEAF_WORDS && !inquiry->met_own_code; i++) {
        sight_addr address = inquiry->leaf->words[i] & ((1ULL << ADDRESS_BITS) - 1);
        if (!is_generated(raw->mappings, address))
            continue;
        const struct code_row *code = code_at(inquiry->vm, address);
        if (code && code->clues.after_call && try_clues(inquiry, &code->clues))
            return true;
        // A pointer that an int has half overwritten can lie in the reserve, where no code has ever been.
        if (!code && inquiry->vm->highest_jit_pc &&
            address > inquiry->vm->highest_jit_pc + UNSAMPLED_CODE_BYTES)
            continue;
        // It may be left over from another call, but may as well have been the caller, whose code is gone.
        saved = false;
    }
    return saved && try_saved(inquiry);
}

void sight_vm_place_top_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                              const struct sight_raw_stack *raw, struct sight_named_frame *named)
{
    struct inquiry inquiry = { vm, catalog, raw->frames.items[raw->frames.count - 1], .leaf = raw->machine };
    if (!inquiry.frame.iseq || named->naming > SIGHT_NAMED_FOLDED)
        return;
    update_mappings(vm, raw);
    bool placed;
    if (is_generated(raw->mappings, raw->machine->pc)) {
        vm->highest_jit_pc = SIGHT_MAX(vm->highest_jit_pc, raw->machine->pc);
        const struct code_row *code = code_at(vm, raw->machine->pc);
        placed = code && code->word == raw->machine->code && try_clues(&inquiry, &code->clues);
    } else {
        placed = vm->has_met_jit && try_callers(&inquiry, raw);
    }
    // ZJIT does not mark its frames, so this one was named by a pc that has now proved to be stale.
    if (!placed && inquiry.met_own_code && !raw->top_in_jit)
        placed = look_up(&inquiry, 0);
    if (placed) {
        named->frame = inquiry.found.frame;
        named->stray = named->returned = false;
    }
}
