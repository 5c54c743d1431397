// Instruction sequences, and their line tables.
#include "vm/reader.h"

// iseq.c's succ_index_table counts the line entries up to each position. The first positions have their
// counts spelt out; the rest are bits in blocks, with running totals.
enum {
    DIRECT_POSITIONS = 54,
    DIRECT_PER_WORD = 9,
    DIRECT_BITS = 7,
    BLOCK_POSITIONS = 512,
    WORD_RANK_BITS = 9,
};

struct rank_block {
    uint32_t rank;
    uint64_t word_ranks;
    uint64_t words[BLOCK_POSITIONS / 64];
};

static size_t body_size(const struct sight_layout *layout)
{
    sight_offset last = SIGHT_MAX(SIGHT_MAX(layout->iseq.parent, layout->iseq.local),
                                  SIGHT_MAX(layout->lines.count, layout->lines.ranks));
    return (size_t)SIGHT_MAX(last, layout->iseq.first_line) + SIGHT_WORD;
}

bool sight_vm_read_iseq(struct sight_vm *vm, sight_addr address, struct sight_iseq *iseq)
{
    const struct sight_layout *layout = &vm->layout;
    uint8_t slot[SIGHT_SLOT];
    uint8_t body[SIGHT_STRUCT_MAX];
    if (!sight_vm_read_object(vm, address, layout->type.imemo, slot) ||
        sight_vm_imemo_kind(vm, slot) != layout->imemo.iseq)
        return false;
    sight_addr body_address = sight_word_at(slot, layout->iseq.body);
    if (!sight_vm_read(vm, body_address, body, body_size(layout)))
        return false;
    sight_vm_witness(vm, address + layout->iseq.body, &body_address, sizeof body_address);
    sight_vm_witness(vm, body_address, body, body_size(layout));

    int64_t first_line = layout->iseq.first_line_size == SIGHT_WORD
                             ? (int64_t)sight_word_at(body, layout->iseq.first_line) / 2
                             : (int32_t)sight_int_at(body, layout->iseq.first_line);
    *iseq = (struct sight_iseq){
        .address = address,
        .encoded = sight_word_at(body, layout->iseq.encoded),
        .path = sight_word_at(body, layout->iseq.path),
        .label = sight_word_at(body, layout->iseq.label),
        .parent = sight_word_at(body, layout->iseq.parent),
        .local = sight_word_at(body, layout->iseq.local),
        .line_entries = sight_word_at(body, layout->lines.entries),
        .line_ranks = sight_word_at(body, layout->lines.ranks),
        .size = sight_int_at(body, layout->iseq.size),
        .line_count = sight_int_at(body, layout->lines.count),
        .first_line = first_line > 0 ? (uint32_t)first_line : 0,
        .type = body[layout->iseq.type],
    };
    return true;
}

sight_addr sight_vm_iseq_path(struct sight_vm *vm, const struct sight_iseq *iseq)
{
    // A String, or a pair of the path as given and the real one.
    sight_addr given = sight_vm_array_item(vm, iseq->path, 0);
    return given ? given : iseq->path;
}

bool sight_iseq_holds(const struct sight_iseq *iseq, sight_addr pc)
{
    return pc && pc >= iseq->encoded && pc - iseq->encoded <= (uint64_t)iseq->size * SIGHT_WORD;
}

// These two count the entries that start at or before `position`; 0 when they cannot.
static uint32_t rank_by_table(struct sight_vm *vm, const struct sight_iseq *iseq, uint32_t position)
{
    if (position < DIRECT_POSITIONS) {
        uint64_t word =
            sight_vm_word(vm, iseq->line_ranks, (sight_offset)(position / DIRECT_PER_WORD * SIGHT_WORD));
        return word >> position % DIRECT_PER_WORD * DIRECT_BITS & ((1U << DIRECT_BITS) - 1);
    }
    position -= DIRECT_POSITIONS;
    struct rank_block block;
    sight_addr blocks = iseq->line_ranks + (size_t)DIRECT_POSITIONS / DIRECT_PER_WORD * SIGHT_WORD;
    if (!sight_vm_read(vm, blocks + position / BLOCK_POSITIONS * sizeof block, &block, sizeof block))
        return 0;
    uint32_t word = position % BLOCK_POSITIONS / 64;
    uint32_t before =
        word ? block.word_ranks >> (word - 1) * WORD_RANK_BITS & ((1U << WORD_RANK_BITS) - 1) : 0;
    return block.rank + before + (uint32_t)__builtin_popcountll(block.words[word] << (63 - position % 64));
}

static uint32_t rank_by_search(struct sight_vm *vm, const struct sight_iseq *iseq, uint32_t position)
{
    uint32_t low = 1;
    for (uint32_t high = iseq->line_count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        uint32_t start;
        sight_addr entry = iseq->line_entries + (uint64_t)middle * vm->layout.lines.entry_size;
        if (!sight_vm_read(vm, entry + vm->layout.lines.position, &start, sizeof start))
            return 0;
        if (start <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool sight_vm_iseq_line(struct sight_vm *vm, const struct sight_iseq *iseq, sight_addr pc, uint32_t *line)
{
    const struct sight_layout *layout = &vm->layout;
    *line = 0;
    if (!sight_iseq_holds(iseq, pc) || !iseq->line_count)
        return true;
    // vm_backtrace.c, calc_pos: the pc is already past the instruction that runs.
    uint32_t position = (uint32_t)SIGHT_EXCESS((pc - iseq->encoded) / SIGHT_WORD, 1);
    uint32_t rank = 1;
    if (iseq->line_count > 1)
        rank = layout->lines.position == SIGHT_ABSENT ? rank_by_table(vm, iseq, position)
                                                      : rank_by_search(vm, iseq, position);
    int32_t number;
    sight_addr entry = iseq->line_entries + (uint64_t)(rank - 1) * layout->lines.entry_size;
    if (!rank || rank > iseq->line_count ||
        !sight_vm_read(vm, entry + layout->lines.line, &number, sizeof number))
        return false;
    *line = (uint32_t)SIGHT_MAX(number, 0);
    return true;
}

// An iseq ends in `leave`, which has no operand, so its last word tells what any other `leave` looks like.
bool sight_vm_iseq_has_returned(struct sight_vm *vm, const struct sight_iseq *iseq, sight_addr pc)
{
    sight_addr end = iseq->encoded + (sight_addr)iseq->size * SIGHT_WORD;
    if (pc == end || pc == iseq->encoded || !sight_iseq_holds(iseq, pc))
        return pc && pc == end;
    uint64_t words[2];
    const struct sight_read reads[] = { { pc - SIGHT_WORD, &words[0], SIGHT_WORD },
                                        { end - SIGHT_WORD, &words[1], SIGHT_WORD } };
    return vm->memory->read_many(vm->memory, reads, 2) == 2 && words[0] == words[1] &&
           (int64_t)words[0] > UINT16_MAX;
}
