// Watches the collector, to know when remembered addresses may have changed their meaning.
#include "vm/reader.h"

enum {
    COUNTERS = 10,
    RACTORS_MAX = 1024,
};

#define UNKNOWN UINT64_MAX

// gc.c keeps the numbers of minor and of major collections side by side, a few words before their sum.
static uint64_t count_majors(const uint64_t counters[COUNTERS])
{
    for (size_t i = 0; i + 2 < COUNTERS; i++) {
        if (counters[i] + counters[i + 1] == counters[COUNTERS - 1])
            return counters[i + 1];
    }
    return UNKNOWN;
}

void sight_vm_note_gc(struct sight_vm *vm, bool major)
{
    vm->epoch++;
    if (major)
        vm->old_epoch = vm->epoch;
    vm->gc_watched = true;
}

// A word of the Ractor's own objspace, by where it is in the main one's.
static uint64_t own_word(struct sight_vm *vm, sight_addr ractor, sight_addr mains)
{
    sight_addr objspace = sight_vm_word(vm, ractor, vm->gc.of_ractor);
    return objspace && mains ? sight_vm_word(vm, objspace + (mains - vm->gc.objspace), 0) : 0;
}

bool sight_vm_is_collecting(struct sight_vm *vm, const struct sight_vm_gc *gc, sight_addr ractor)
{
    return gc->per_ractor ? own_word(vm, ractor, vm->gc.flags_address) >> vm->gc.during_bit & 1 : gc->during;
}

// Only the Ractor that runs a global collection counts it, although it frees the objects of all.
static void add_other_ractors(struct sight_vm *vm, struct sight_vm_gc *gc)
{
    const struct sight_layout *layout = &vm->layout;
    sight_addr head = vm->address + layout->vm.ractors;
    sight_addr node = sight_vm_word(vm, vm->main_ractor, layout->ractor.node);
    for (int steps = 0; node && node != head && steps < RACTORS_MAX;
         steps++, node = sight_vm_word(vm, node, 0)) {
        gc->per_ractor = true;
        gc->count += own_word(vm, node - layout->ractor.node, vm->gc.count_address);
        gc->during |= sight_vm_is_collecting(vm, gc, node - layout->ractor.node);
    }
}

bool sight_vm_read_gc(struct sight_vm *vm, struct sight_vm_gc *gc)
{
    uint32_t flags = 0;
    uint64_t counters[COUNTERS] = { 0 };
    const struct sight_read reads[] = {
        { vm->gc.flags_address, &flags, sizeof flags },
        { vm->gc.count_address + SIGHT_WORD - sizeof counters, counters, sizeof counters },
    };
    size_t wanted = (vm->gc.flags_address != 0) + (vm->gc.count_address != 0);
    bool read = vm->memory->read_many(vm->memory, reads, wanted) == wanted;
    bool counted = read && vm->gc.count_address;
    *gc = (struct sight_vm_gc){ .count = counters[COUNTERS - 1], .during = flags >> vm->gc.during_bit & 1 };
    if (vm->gc.of_ractor)
        add_other_ractors(vm, gc);

    uint64_t majors = counted && !gc->per_ractor ? count_majors(counters) : UNKNOWN;
    bool new_major = !vm->gc_watched || majors == UNKNOWN || majors != vm->gc.majors;
    // The flags hold the phase. An object seen on a stack during incremental marking may still die in that
    // cycle.
    if (!counted || gc->during || gc->count != vm->gc.count || flags != vm->gc.flags)
        sight_vm_note_gc(vm, new_major || vm->gc.in_major);
    vm->gc.in_major = new_major || (vm->gc.in_major && gc->count == vm->gc.count);
    vm->gc.flags = flags;
    vm->gc.count = gc->count;
    vm->gc.majors = majors;
    vm->gc_watched = true;
    return read;
}
