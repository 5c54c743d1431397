// Remembers what earlier samples have shown, for the frames that came or went while a stack was read. Their
// envs are copied a moment too late, and their callers may have been replaced.
#include "vm/reader.h"

enum {
    // A call has several callees once this many sightings, and one in so many, differ from the usual one.
    DISSENT_MIN = 4,
    DISSENT_SHARE = 4,
};

static const struct sight_usual_row *find_usual(struct sight_vm *vm, sight_addr place)
{
    sight_id id = sight_table_find(&vm->usual, &place);
    return id ? sight_table_row(&vm->usual, id) : NULL;
}

void sight_vm_note_iseq_entry(struct sight_vm *vm, sight_addr iseq, sight_addr entry)
{
    struct sight_usual_row *row = sight_table_upsert(&vm->usual, &iseq);
    if (row)
        row->entry = entry;
}

// It needs no lease: an iseq and its entry are checked against each other when they are named.
bool sight_vm_recall_iseq_entry(struct sight_vm *vm, struct sight_raw_frame *frame)
{
    const struct sight_usual_row *row = find_usual(vm, frame->iseq);
    if (row)
        frame->method = row->entry;
    return row != NULL;
}

void sight_vm_note_call(struct sight_vm *vm, sight_addr pc, struct sight_raw_frame callee,
                        struct sight_lease lease, bool steady)
{
    struct sight_usual_row *row = pc ? sight_table_upsert(&vm->usual, &pc) : NULL;
    if (!row)
        return;
    sight_addr entry = callee.iseq ? 0 : callee.method;
    bool differs = row->iseq != callee.iseq || row->entry != entry;
    if (!row->sightings || (differs && !sight_lease_holds(vm, row->lease))) {
        *row = (struct sight_usual_row){ pc,        callee.iseq,     entry, lease, .sightings = 1,
                                         .lead = 1, .proven = steady };
        return;
    }
    row->sightings++;
    if (!differs) {
        row->lease = lease;
        row->lead++;
        row->proven |= steady;
        return;
    }
    // Any one sighting that was not steady may be a torn read, also the first. So they vote.
    row->dissent++;
    row->varied |= steady && row->proven;
    if (steady || --row->lead == 0)
        *row = (struct sight_usual_row){ pc,           callee.iseq, entry,  lease,      row->sightings,
                                         row->dissent, 1,           steady, row->varied };
}

bool sight_vm_recall_call(struct sight_vm *vm, sight_addr pc, struct sight_raw_frame *callee)
{
    const struct sight_usual_row *row = find_usual(vm, pc);
    if (!row || !sight_lease_holds(vm, row->lease) || row->varied ||
        row->dissent >= SIGHT_MAX(row->sightings / DISSENT_SHARE, (uint64_t)DISSENT_MIN))
        return false;
    *callee = (struct sight_raw_frame){ .iseq = row->iseq, .method = row->entry };
    return true;
}
