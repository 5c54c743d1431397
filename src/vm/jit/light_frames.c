// Fills in the pc and iseq of ZJIT's light frames, which frame.h describes.
#include "vm/reader.h"

static void set_word(uint8_t *frame, sight_offset offset, uint64_t word)
{
    memcpy(frame + offset, &word, sizeof word);
}

static bool has_jit_frames(const struct sight_layout *layout, const uint8_t *frames, size_t count)
{
    for (size_t i = 0; layout->light.pc != SIGHT_ABSENT && i < count; i++) {
        if (sight_word_at(frames + i * layout->frame.size, layout->frame.jit_return))
            return true;
    }
    return false;
}

// Each record's first word holds its address, and is replaced with the `size` bytes that are there.
static void follow(struct sight_vm *vm, struct sight_light_record *records, size_t count, size_t size)
{
    for (size_t i = 0; i < count; i++) {
        if (records[i].words[0])
            vm->reads.items[vm->reads.count++] =
                (struct sight_read){ records[i].words[0], &records[i], size };
    }
    sight_vm_read_batch(vm);
}

bool sight_vm_fill_light_frames(struct sight_vm *vm, sight_addr ec, uint8_t *frames, size_t count, bool *any)
{
    const struct sight_layout *layout = &vm->layout;
    *any = false;
    if (!has_jit_frames(layout, frames, count))
        return true;
    if (!SIGHT_RESERVE(&vm->light_records, count) || !SIGHT_RESERVE(&vm->reads, count))
        return false;
    struct sight_light_record *records = vm->light_records.items;
    struct sight_stack_bounds stack = { sight_vm_word(vm, ec, layout->ec.machine_stack_start),
                                        sight_vm_word(vm, ec, layout->ec.machine_stack_size) };
    for (size_t i = 0; i < count; i++) {
        sight_addr jit_return = sight_word_at(frames + i * layout->frame.size, layout->frame.jit_return);
        records[i] = (struct sight_light_record){ { sight_light_slot(stack, jit_return) } };
    }
    follow(vm, records, count, SIGHT_WORD);
    follow(vm, records, count, sizeof *records);
    for (size_t i = 0; i < count; i++) {
        uint8_t *frame = frames + i * layout->frame.size;
        sight_addr jit_return = sight_word_at(frame, layout->frame.jit_return);
        if (jit_return != SIGHT_LIGHT_C_FRAME && !sight_light_slot(stack, jit_return))
            continue;
        set_word(frame, layout->frame.pc, sight_word_at((const uint8_t *)&records[i], layout->light.pc));
        set_word(frame, layout->frame.iseq, sight_word_at((const uint8_t *)&records[i], layout->light.iseq));
        *any = true;
    }
    return true;
}
