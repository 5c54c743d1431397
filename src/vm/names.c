// Remembers the names of frames by address, and checks them again after the GC has run.
#include "vm/reader.h"

enum {
    ROWS_MAX = 1 << 16,
    TEXT_MAX = 1 << 20,
    WITNESSES_MAX = 1 << 17,
};

struct function_row {
    sight_addr iseq, entry; // the key
    struct sight_lease lease;
    uint32_t generation; // how often the key has been read
    uint32_t first_witness, witness_count;
    struct sight_vm_function function;
};

struct frame_row {
    struct sight_raw_frame raw; // the key, whose method is an entry or 0
    sight_id function_row;
    uint32_t generation;
    struct sight_named_frame named; // while its lease holds, the function's row need not be fetched
};

void sight_vm_init_caches(struct sight_vm *vm)
{
    vm->epoch = vm->old_epoch = 1;
    vm->symbols = SIGHT_TABLE(struct sight_symbol_row, sizeof(uint64_t));
    vm->classes = SIGHT_TABLE(struct sight_class_row, sizeof(sight_addr));
    vm->methods = SIGHT_TABLE(struct sight_method_row, sizeof(sight_addr));
    vm->functions = SIGHT_TABLE(struct function_row, 2 * sizeof(sight_addr));
    vm->frames = SIGHT_TABLE(struct frame_row, sizeof(struct sight_raw_frame));
    vm->usual = SIGHT_TABLE(struct sight_usual_row, sizeof(sight_addr));
}

void sight_vm_deinit_caches(struct sight_vm *vm)
{
    sight_table_deinit(&vm->symbols);
    sight_table_deinit(&vm->classes);
    sight_table_deinit(&vm->methods);
    sight_table_deinit(&vm->functions);
    sight_table_deinit(&vm->frames);
    sight_table_deinit(&vm->usual);
    sight_table_deinit(&vm->jit_code);
    sight_buffer_deinit(&vm->texts);
    sight_buffer_deinit(&vm->name);
    SIGHT_FREE(&vm->witnesses);
    vm->old_epoch = ++vm->epoch;
}

// Symbols stay: they are remembered by ID, and belong to no catalog.
void sight_vm_forget(struct sight_vm *vm)
{
    sight_table_clear(&vm->classes);
    sight_table_clear(&vm->methods);
    sight_table_clear(&vm->functions);
    sight_table_clear(&vm->frames);
    sight_table_clear(&vm->usual);
    vm->witnesses.count = vm->memo.builder.built.count = 0;
    vm->old_epoch = ++vm->epoch;
}

void sight_vm_bound_caches(struct sight_vm *vm)
{
    // Each call of a method that matches a Regexp brings a new svar.
    if (vm->methods.last > ROWS_MAX / 4)
        sight_table_clear(&vm->methods);
    if (vm->texts.size > TEXT_MAX || vm->texts.failed || vm->name.failed)
        sight_vm_deinit_caches(vm);
    else if (vm->frames.last > ROWS_MAX || vm->functions.last > ROWS_MAX / 2 ||
             vm->witnesses.count > WITNESSES_MAX)
        sight_vm_forget(vm);
}

static struct function_row *function_row(struct sight_vm *vm, sight_id id)
{
    return sight_table_row(&vm->functions, id);
}

static bool is_due(const struct sight_vm *vm, const struct function_row *row)
{
    return row->lease.epoch && !sight_lease_holds(vm, row->lease);
}

// The flags of a row's two objects, which tell their age.
struct ages {
    uint64_t iseq, entry;
};

// `vm->reads` has room.
static void ask_ages(struct sight_vm *vm, const struct function_row *row, uint8_t *into)
{
    memset(into, 0xff, sizeof(struct ages));
    if (row->iseq)
        vm->reads.items[vm->reads.count++] = (struct sight_read){ row->iseq, into, SIGHT_WORD };
    if (row->entry)
        vm->reads.items[vm->reads.count++] = (struct sight_read){ row->entry, into + SIGHT_WORD, SIGHT_WORD };
}

static struct sight_lease grant(const struct sight_vm *vm, const uint8_t *ages)
{
    return (struct sight_lease){ vm->epoch, sight_flags_are_old(vm, sight_word_at(ages, 0) &
                                                                        sight_word_at(ages, SIGHT_WORD)) };
}

// Renews or ends the lease of each row, by reading all their witnesses in one batch.
static void revalidate(struct sight_vm *vm, const sight_id *ids, size_t count)
{
    size_t size = count * sizeof(struct ages);
    size_t reads = count * 2;
    for (size_t i = 0; i < count; i++) {
        struct function_row *row = function_row(vm, ids[i]);
        row->lease.epoch = 0;
        reads += row->witness_count;
        for (size_t j = 0; j < row->witness_count; j++)
            size += vm->witnesses.items[row->first_witness + j].size;
    }
    uint8_t *bytes = sight_vm_scratch(vm, size);
    if (!bytes || !SIGHT_RESERVE(&vm->reads, reads))
        return;
    uint8_t *at = bytes + count * sizeof(struct ages);
    for (size_t i = 0; i < count; i++) {
        const struct function_row *row = function_row(vm, ids[i]);
        ask_ages(vm, row, bytes + i * sizeof(struct ages));
        for (size_t j = 0; j < row->witness_count; j++) {
            const struct sight_witness *witness = &vm->witnesses.items[row->first_witness + j];
            vm->reads.items[vm->reads.count++] = (struct sight_read){ witness->address, at, witness->size };
            at += witness->size;
        }
    }
    sight_vm_read_batch(vm);
    at = bytes + count * sizeof(struct ages);
    for (size_t i = 0; i < count; i++) {
        struct function_row *row = function_row(vm, ids[i]);
        bool holds = row->witness_count > 0;
        for (size_t j = 0; j < row->witness_count; j++) {
            const struct sight_witness *witness = &vm->witnesses.items[row->first_witness + j];
            holds &= sight_hash(at, witness->size) == witness->hash;
            at += witness->size;
        }
        if (holds)
            row->lease = grant(vm, bytes + i * sizeof(struct ages));
    }
}

static void revalidate_stack(struct sight_vm *vm, const struct sight_raw_stack *raw)
{
    vm->ids.count = 0;
    SIGHT_EACH (frame, &raw->frames) {
        sight_id id = sight_table_find(&vm->functions, (sight_addr[]){ frame->iseq, frame->method });
        // The lease ends early so that recursion lists a row once.
        if (id && is_due(vm, function_row(vm, id)) && SIGHT_PUSH(&vm->ids, id))
            function_row(vm, id)->lease.epoch = 0;
    }
    if (vm->ids.count)
        revalidate(vm, vm->ids.items, vm->ids.count);
}

static void read_function(struct sight_vm *vm, struct sight_catalog *catalog, struct function_row *row)
{
    uint8_t ages[sizeof(struct ages)] = { 0 };
    if (vm->gc_watched && SIGHT_RESERVE(&vm->reads, 2)) {
        ask_ages(vm, row, ages);
        sight_vm_read_batch(vm);
    }
    row->first_witness = (uint32_t)vm->witnesses.count;
    vm->witnessing = vm->gc_watched;
    row->function = sight_vm_read_function(vm, catalog, row->iseq, row->entry);
    bool checkable = vm->witnessing && !row->function.provisional;
    vm->witnessing = false;
    row->witness_count = checkable ? (uint32_t)vm->witnesses.count - row->first_witness : 0;
    row->generation++;
    if (row->function.naming == SIGHT_NAMED_NOTHING)
        return;
    row->lease = grant(vm, ages);
    vm->young_iseqs_read += !sight_flags_are_old(vm, sight_word_at(ages, 0));
    if (row->iseq && !row->function.foreign)
        sight_vm_note_iseq_entry(vm, row->iseq, row->entry);
}

// Whether the row holds, after any check that is due.
static bool renew(struct sight_vm *vm, sight_id id, const struct sight_raw_stack **unchecked)
{
    const struct function_row *row = function_row(vm, id);
    if (is_due(vm, row) && *unchecked) {
        revalidate_stack(vm, *unchecked);
        *unchecked = NULL;
    }
    if (is_due(vm, row))
        revalidate(vm, &id, 1);
    return row->lease.epoch != 0;
}

// vm.c, Init_VM: the main thread's first frame has an iseq that never runs.
static bool is_dummy(const struct sight_vm *vm, const struct sight_iseq *iseq, sight_addr pc)
{
    return iseq->address && iseq->type == vm->layout.iseq_type.top && pc == iseq->encoded;
}

static struct sight_named_frame describe(const struct sight_vm *vm, const struct function_row *row,
                                         sight_addr pc)
{
    const struct sight_vm_function *function = &row->function;
    if (function->naming == SIGHT_NAMED_NOTHING)
        return (struct sight_named_frame){ .naming = SIGHT_NAMED_NOTHING,
                                           .mismatched = function->mismatched };
    return (struct sight_named_frame){
        .naming = is_dummy(vm, &function->iseq, pc) ? SIGHT_NAMED_HIDDEN : function->naming,
        .c_function = function->c_function,
        .lease = row->lease,
        .mismatched = function->foreign && function->iseq.type == vm->layout.iseq_type.method,
        .foreign = function->foreign,
        .stray = pc && !sight_iseq_holds(&function->iseq, pc),
    };
}

static bool recall_frame(struct sight_vm *vm, struct sight_raw_frame raw, struct sight_named_frame *out)
{
    sight_id id = sight_table_find(&vm->frames, &raw);
    if (!id)
        return false;
    struct frame_row *row = sight_table_row(&vm->frames, id);
    if (!sight_lease_holds(vm, row->named.lease)) {
        const struct function_row *known = function_row(vm, row->function_row);
        if (!sight_lease_holds(vm, known->lease) || known->generation != row->generation)
            return false;
        row->named.lease = known->lease;
    }
    *out = row->named;
    return true;
}

static struct sight_named_frame read_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                           struct sight_raw_frame raw, sight_id id)
{
    const struct function_row *known = function_row(vm, id);
    struct sight_named_frame out = describe(vm, known, raw.pc);
    if (out.naming == SIGHT_NAMED_NOTHING)
        return out;
    uint32_t line = 0;
    bool sure = sight_vm_iseq_line(vm, &known->function.iseq, raw.pc, &line);
    if (out.naming != SIGHT_NAMED_HIDDEN && known->function.id)
        out.frame = sight_intern_frame(catalog, known->function.id, line);
    out.returned = sight_vm_iseq_has_returned(vm, &known->function.iseq, raw.pc);
    struct frame_row *row = sure ? sight_table_upsert(&vm->frames, &raw) : NULL;
    if (row)
        *row = (struct frame_row){ raw, id, known->generation, out };
    else
        out.lease.epoch = 0;
    return out;
}

struct sight_named_frame sight_vm_look_up_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                                struct sight_raw_frame raw,
                                                const struct sight_raw_stack **unchecked)
{
    struct sight_named_frame out;
    if (recall_frame(vm, raw, &out))
        return out;
    // As a rule `method` is the entry itself, which the batch confirms without a read of its own.
    sight_id id = sight_table_find(&vm->functions, (sight_addr[]){ raw.iseq, raw.method });
    if (id && renew(vm, id, unchecked))
        return recall_frame(vm, raw, &out) ? out : read_frame(vm, catalog, raw, id);

    struct sight_method_row method = sight_vm_method(vm, raw.method);
    raw.method = method.entry;
    id = sight_table_intern(&vm->functions, (sight_addr[]){ raw.iseq, raw.method });
    if (!id)
        return (struct sight_named_frame){ .naming = SIGHT_NAMED_NOTHING };
    if (!renew(vm, id, unchecked))
        read_function(vm, catalog, function_row(vm, id));
    if (!recall_frame(vm, raw, &out))
        out = read_frame(vm, catalog, raw, id);
    if (out.lease.epoch)
        out.lease = (struct sight_lease){ vm->epoch, out.lease.old && method.lease.old };
    return out;
}

enum sight_naming sight_vm_name_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                      struct sight_raw_frame raw, sight_id *frame)
{
    sight_vm_bound_caches(vm);
    struct sight_named_frame named =
        sight_vm_look_up_frame(vm, catalog, raw, &(const struct sight_raw_stack *){ NULL });
    *frame = named.frame;
    return named.naming;
}

sight_id sight_vm_name_class(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr klass)
{
    sight_vm_bound_caches(vm);
    vm->name.size = 0;
    if (!sight_vm_append_owner(vm, klass, &vm->name) || vm->name.failed ||
        vm->name.bytes[vm->name.size - 1] != '#')
        return 0;
    return sight_intern_bytes(catalog, vm->name.bytes, vm->name.size - 1);
}
