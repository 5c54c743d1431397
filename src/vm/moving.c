// Names the frames of a running thread. Its envs are copied a moment after its control frames, by when a
// short call has given its place to the next. So the method entries that were seen in steady frames stand in
// for those: by iseq for Ruby code, and by the place of the call for a C method.
#include "vm/reader.h"

static struct sight_usual_row *find_usual(struct sight_vm *vm, sight_addr place)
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

static sight_addr place_of_call(struct sight_raw_frame caller)
{
    return caller.iseq ? caller.pc : caller.method;
}

void sight_vm_note_c_call(struct sight_vm *vm, struct sight_raw_frame caller, sight_addr entry,
                          struct sight_lease lease)
{
    sight_addr place = place_of_call(caller);
    struct sight_usual_row *row = place ? sight_table_upsert(&vm->usual, &place) : NULL;
    if (row)
        *row = (struct sight_usual_row){ place, entry, lease, .varies = row->entry && row->entry != entry };
}

bool sight_vm_recall_entry(struct sight_vm *vm, struct sight_raw_frame caller, struct sight_raw_frame *frame)
{
    // An iseq and its entry are checked against each other when they are named. A call has only its lease.
    const struct sight_usual_row *row = find_usual(vm, frame->iseq ? frame->iseq : place_of_call(caller));
    if (!row || (!frame->iseq && (row->varies || !sight_lease_holds(vm, row->lease))))
        return false;
    frame->method = row->entry;
    return true;
}
