// Watches the collector, to know when remembered addresses may have changed their meaning.
#include "vm/reader.h"

enum {
    COUNTERS = 10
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

    uint64_t majors = counted ? count_majors(counters) : UNKNOWN;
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
