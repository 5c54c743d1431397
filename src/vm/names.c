// Remembers the names of frames by address, and checks them again after the GC has run.
#include "vm/reader.h"

enum {
    ROWS_MAX = 1 << 16,
    TEXT_MAX = 1 << 20,
    WITNESSES_MAX = 1 << 17,
};

struct function_row {
    sight_addr iseq, entry; // the key
    uint64_t epoch;         // in which it is known to hold; 0 once it does not
    uint32_t generation;    // how often the key has been read
    uint32_t first_witness, witness_count;
    struct sight_vm_function function;
};

struct frame_row {
    struct sight_raw_frame raw; // the key, whose method is an entry or 0
    sight_id function_row, frame;
    uint32_t generation;
};

void sight_vm_init_caches(struct sight_vm *vm)
{
    vm->epoch = 1;
    vm->symbols = SIGHT_TABLE(struct sight_symbol_row, sizeof(uint64_t));
    vm->classes = SIGHT_TABLE(struct sight_class_row, sizeof(sight_addr));
    vm->methods = SIGHT_TABLE(struct sight_method_row, sizeof(sight_addr));
    vm->functions = SIGHT_TABLE(struct function_row, 2 * sizeof(sight_addr));
    vm->frames = SIGHT_TABLE(struct frame_row, sizeof(struct sight_raw_frame));
}

void sight_vm_deinit_caches(struct sight_vm *vm)
{
    sight_table_deinit(&vm->symbols);
    sight_table_deinit(&vm->classes);
    sight_table_deinit(&vm->methods);
    sight_table_deinit(&vm->functions);
    sight_table_deinit(&vm->frames);
    sight_buffer_deinit(&vm->texts);
    sight_buffer_deinit(&vm->name);
    SIGHT_FREE(&vm->witnesses);
}

// Symbols stay: they are remembered by ID, and belong to no catalog.
void sight_vm_forget(struct sight_vm *vm)
{
    sight_table_clear(&vm->classes);
    sight_table_clear(&vm->methods);
    sight_table_clear(&vm->functions);
    sight_table_clear(&vm->frames);
    vm->witnesses.count = 0;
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
    return row->epoch && row->epoch != vm->epoch;
}

// Decides the epoch of each row by reading all their witnesses in one batch.
static void revalidate(struct sight_vm *vm, const sight_id *ids, size_t count)
{
    size_t size = 0;
    size_t reads = 0;
    for (size_t i = 0; i < count; i++) {
        struct function_row *row = function_row(vm, ids[i]);
        row->epoch = 0;
        reads += row->witness_count;
        for (size_t j = 0; j < row->witness_count; j++)
            size += vm->witnesses.items[row->first_witness + j].size;
    }
    uint8_t *bytes = sight_vm_scratch(vm, size);
    if (!bytes || !SIGHT_RESERVE(&vm->reads, reads))
        return;
    uint8_t *at = bytes;
    for (size_t i = 0; i < count; i++) {
        const struct function_row *row = function_row(vm, ids[i]);
        for (size_t j = 0; j < row->witness_count; j++) {
            const struct sight_witness *witness = &vm->witnesses.items[row->first_witness + j];
            vm->reads.items[vm->reads.count++] = (struct sight_read){ witness->address, at, witness->size };
            at += witness->size;
        }
    }
    sight_vm_read_batch(vm);
    for (size_t i = 0; i < count; i++) {
        struct function_row *row = function_row(vm, ids[i]);
        bool holds = row->witness_count > 0;
        for (size_t j = 0; j < row->witness_count; j++) {
            const struct sight_witness *witness = &vm->witnesses.items[row->first_witness + j];
            holds &= sight_hash(bytes, witness->size) == witness->hash;
            bytes += witness->size;
        }
        row->epoch = holds ? vm->epoch : 0;
    }
}

static void revalidate_stack(struct sight_vm *vm, const struct sight_raw_stack *raw)
{
    vm->ids.count = 0;
    SIGHT_EACH (frame, &raw->frames) {
        sight_id id = sight_table_find(&vm->functions, (sight_addr[]){ frame->iseq, frame->method });
        // The epoch is set early so that recursion lists a row once.
        if (id && is_due(vm, function_row(vm, id)) && SIGHT_PUSH(&vm->ids, id))
            function_row(vm, id)->epoch = vm->epoch;
    }
    if (vm->ids.count)
        revalidate(vm, vm->ids.items, vm->ids.count);
}

static sight_id find_function(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr iseq,
                              sight_addr entry)
{
    sight_id id = sight_table_intern(&vm->functions, (sight_addr[]){ iseq, entry });
    if (!id)
        return 0;
    struct function_row *row = function_row(vm, id);
    if (is_due(vm, row))
        revalidate(vm, &id, 1);
    if (row->epoch)
        return id;

    row->first_witness = (uint32_t)vm->witnesses.count;
    vm->witnessing = vm->gc_watched;
    row->function = sight_vm_read_function(vm, catalog, iseq, entry);
    bool checkable = vm->witnessing && !row->function.provisional;
    vm->witnessing = false;
    row->witness_count = checkable ? (uint32_t)vm->witnesses.count - row->first_witness : 0;
    row->generation++;
    row->epoch = row->function.naming == SIGHT_NAMED_NOTHING ? 0 : vm->epoch;
    return id;
}

// vm.c, Init_VM: the main thread's first frame has an iseq that never runs.
static bool is_dummy(const struct sight_vm *vm, const struct sight_iseq *iseq, sight_addr pc)
{
    return iseq->address && iseq->type == vm->layout.iseq_type.top && pc == iseq->encoded;
}

struct named_frame {
    enum sight_naming naming;
    sight_id frame;
    sight_addr c_function;
    bool mismatched;
    bool stray; // its pc is not in its iseq
};

static struct named_frame describe(const struct sight_vm *vm, const struct sight_vm_function *function,
                                   sight_addr pc)
{
    if (function->naming == SIGHT_NAMED_NOTHING)
        return (struct named_frame){ .naming = SIGHT_NAMED_NOTHING, .mismatched = function->mismatched };
    return (struct named_frame){
        .naming = is_dummy(vm, &function->iseq, pc) ? SIGHT_NAMED_HIDDEN : function->naming,
        .c_function = function->c_function,
        .stray = pc && !sight_iseq_holds(&function->iseq, pc),
    };
}

static bool recall_frame(struct sight_vm *vm, struct sight_raw_frame raw, struct named_frame *out)
{
    sight_id id = sight_table_find(&vm->frames, &raw);
    if (!id)
        return false;
    const struct frame_row *row = sight_table_row(&vm->frames, id);
    const struct function_row *known = function_row(vm, row->function_row);
    *out = describe(vm, &known->function, raw.pc);
    out->frame = row->frame;
    return known->epoch == vm->epoch && known->generation == row->generation;
}

static struct named_frame name_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                     struct sight_raw_frame raw)
{
    struct named_frame out;
    if (recall_frame(vm, raw, &out))
        return out;
    raw.method = sight_vm_method(vm, raw.method).entry;
    sight_id id = find_function(vm, catalog, raw.iseq, raw.method);
    if (!id)
        return (struct named_frame){ .naming = SIGHT_NAMED_NOTHING };
    if (recall_frame(vm, raw, &out))
        return out;

    const struct function_row *known = function_row(vm, id);
    const struct sight_vm_function *function = &known->function;
    out = describe(vm, function, raw.pc);
    if (out.naming == SIGHT_NAMED_NOTHING)
        return out;
    uint32_t line = 0;
    bool sure = sight_vm_iseq_line(vm, &function->iseq, raw.pc, &line);
    if (out.naming != SIGHT_NAMED_HIDDEN && function->id)
        out.frame = sight_intern_frame(catalog, function->id, line);
    struct frame_row *row = sure ? sight_table_upsert(&vm->frames, &raw) : NULL;
    if (row)
        *row = (struct frame_row){ raw, id, out.frame, known->generation };
    return out;
}

enum sight_naming sight_vm_name_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                      struct sight_raw_frame raw, sight_id *frame)
{
    sight_vm_bound_caches(vm);
    struct named_frame named = name_frame(vm, catalog, raw);
    *frame = named.frame;
    return named.naming;
}

sight_id sight_vm_read_labels(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr string,
                              sight_id labels)
{
    vm->name.size = 0;
    if (!sight_vm_append_string(vm, string, &vm->name))
        return labels;
    const char *key = sight_buffer_string(&vm->name);
    for (const char *end = key + (vm->name.failed ? 0 : vm->name.size); key < end;) {
        const char *value = key + strlen(key) + 1;
        if (value >= end)
            break;
        labels = sight_intern_label_text(catalog, labels, key, value);
        key = value + strlen(value) + 1;
    }
    return labels;
}

// The leaf gets the larger share: that is where the time goes.
static void omit_middle(struct sight_catalog *catalog, struct sight_landmarks *named, size_t max_depth)
{
    struct sight_landmark *frames = named->frames.items;
    size_t gap = max_depth / 4;
    size_t leaf_count = max_depth - gap - 1;
    size_t resumed = named->frames.count - leaf_count;
    struct sight_landmark marker = { .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
    for (size_t i = gap; i < resumed; i++)
        marker.entries += frames[i].entries;
    frames[gap] = marker;
    memmove(frames + gap + 1, frames + resumed, leaf_count * sizeof *frames);
    named->frames.count = max_depth;
}

// A handler sits on its own method's frame: the VM has unwound the rest.
static void fold(const struct sight_catalog *catalog, struct sight_landmarks *named,
                 struct sight_landmark *handler)
{
    if (!named->frames.count)
        return;
    const struct sight_landmark *below = &named->frames.items[named->frames.count - 1];
    if (sight_frame_at(catalog, below->frame).function == sight_frame_at(catalog, handler->frame).function) {
        handler->entries += below->entries;
        named->frames.count--;
    }
}

// Fills `vm->landmarks`, which has room, and gives the number of frames that have no name.
static uint32_t name_frames(struct sight_vm *vm, struct sight_catalog *catalog,
                            const struct sight_raw_stack *raw)
{
    struct sight_landmarks *out = &vm->landmarks;
    uint32_t unknown = 0;
    uint32_t entries = 0;
    for (size_t i = 0; i < raw->frames.count; i++) {
        struct sight_raw_frame frame = raw->frames.items[i];
        bool top = i + 1 == raw->frames.count;
        if (raw->top_in_jit && top)
            frame.pc = 0;
        struct named_frame named = name_frame(vm, catalog, frame);
        // A frame that was replaced twice under the read, and so seemed to stand still.
        if (named.mismatched && sight_stack_was_moving(raw))
            break;
        // Even a JIT saves the pc before it calls, so this address has come to mean another iseq.
        if (named.stray && !top && vm->gc_watched)
            named = (struct named_frame){ .naming = SIGHT_NAMED_NOTHING };
        entries += i < raw->finishes.count ? raw->finishes.items[i] : 0;
        if (named.naming == SIGHT_NAMED_HIDDEN || named.naming == SIGHT_NAMED_LABELS)
            continue;
        struct sight_landmark landmark = { named.frame, entries, named.c_function };
        entries = 0;
        if (named.naming == SIGHT_NAMED_FOLDED)
            fold(catalog, out, &landmark);
        if (named.naming == SIGHT_NAMED_NOTHING) {
            landmark.frame = sight_intern_marker(catalog, SIGHT_MARKER_UNKNOWN);
            unknown++;
        } else if (!out->bytecode) {
            out->bytecode = frame.pc;
        }
        out->frames.items[out->frames.count++] = landmark;
    }
    return unknown;
}

struct sight_named_stack sight_vm_name_stack(struct sight_vm *vm, struct sight_catalog *catalog,
                                             const struct sight_raw_stack *raw, size_t max_depth)
{
    struct sight_named_stack out = { 0 };
    vm->landmarks.frames.count = vm->landmarks.bytecode = 0;
    if (!SIGHT_RESERVE(&vm->landmarks.frames, raw->frames.count))
        return out;
    sight_vm_bound_caches(vm);
    if (vm->gc_watched)
        revalidate_stack(vm, raw);
    out.unknown_frames = name_frames(vm, catalog, raw);
    if (max_depth && vm->landmarks.frames.count > max_depth)
        omit_middle(catalog, &vm->landmarks, max_depth);
    SIGHT_EACH (landmark, &vm->landmarks.frames)
        out.stack = sight_intern_stack(catalog, out.stack, landmark->frame);
    SIGHT_EACH (string, &raw->labels)
        out.labels = sight_vm_read_labels(vm, catalog, *string, out.labels);
    return out;
}

const struct sight_landmarks *sight_vm_landmarks(const struct sight_vm *vm)
{
    return &vm->landmarks;
}
