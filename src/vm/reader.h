// What the files of src/vm share. Nothing outside includes it.
#pragma once

#include <string.h>

#include "base/buffer.h"
#include "vm/builder.h"
#include "vm/tls.h"
#include "vm/vm.h"

enum {
    SIGHT_WORD = 8,
    SIGHT_SLOT = 40,         // the least that an object takes
    SIGHT_STRUCT_MAX = 2048, // no offset of a checked layout is higher
    SIGHT_LIST_MAX = 1 << 17,
};

// Bytes that a remembered name rests on. The name holds for as long as they read the same.
struct sight_witness {
    sight_addr address;
    uint64_t hash;
    size_t size;
};

// An env that a stack's read has yet to fetch.
struct sight_pending_env {
    sight_addr ep;
    struct sight_env words;
    size_t frame;
};

struct sight_frame_env {
    uint64_t flags; // of its own env; 0 when that cannot be read
    sight_addr method;
};

// For how long something that was read holds.
struct sight_lease {
    uint64_t epoch; // in which it was read or checked; 0 once it does not hold
    bool old;       // its objects are in the old generation, which only a major collection frees or moves
};

enum sight_class_ivar {
    SIGHT_IVAR_PATH,
    SIGHT_IVAR_ID,
    SIGHT_IVAR_ATTACHED,
    SIGHT_IVARS,
};

struct sight_vm {
    struct sight_memory *memory;

    // From here to `epoch` is what attaching found out, which sight_vm_open_copy takes over.
    struct sight_layout layout;
    char version[32];
    enum sight_vm_machine machine;

    sight_addr address, main_ractor, ec_global;
    struct sight_tls_slot ec_slot;
    sight_addr symbol_table;     // 0 when its shape is unknown
    sight_addr shapes;           // only where class names need them
    sight_offset fiber_ec;       // where a fiber embeds its execution context
    sight_offset resumer_offset; // see fiber_links.h; 0 until known
    sight_offset pthread_tid;    // in the C library's thread
    uint64_t ivars[SIGHT_IVARS]; // their IDs, once seen

    struct {
        sight_addr objspace, flags_address, count_address; // 0 when unknown
        sight_offset of_ractor; // where each has its own objspace, from Ruby 4.1; else 0
        unsigned during_bit;
        uint32_t flags;
        uint64_t count, majors;
        bool in_major; // the latest cycle may be a major one
    } gc;
    // Goes up whenever an address may have come to mean another object.
    uint64_t epoch;
    uint64_t old_epoch; // the last in which that could happen to an old object
    bool gc_watched;

    struct sight_table symbols, classes, methods, functions, frames, usual, jit_code;
    struct sight_buffer texts; // NUL-terminated, for `symbols` and `classes`
    SIGHT_ARRAY(struct sight_witness) witnesses;
    bool witnessing;
    uint64_t young_iseqs_read;
    bool has_met_jit;
    sight_addr highest_jit_pc; // of those that were sampled

    const char *(*find_library)(void *context, sight_addr function);
    void *library_context;

    struct sight_stack_memo memo;

    // Room that calls reuse, and leave nothing in.
    struct sight_buffer bytes, name;
    struct sight_raw_stack resumer;
    SIGHT_ARRAY(struct sight_read) reads;
    SIGHT_ARRAY(struct sight_pending_env) envs;
    SIGHT_ARRAY(struct sight_frame_env) frame_envs;
    SIGHT_ARRAY(struct sight_light_record) light_records;
    SIGHT_ARRAY(sight_id) ids;
};

static inline uint64_t sight_word_at(const uint8_t *bytes, sight_offset offset)
{
    uint64_t word = 0;
    if (offset != SIGHT_ABSENT)
        memcpy(&word, bytes + offset, sizeof word);
    return word;
}

static inline uint32_t sight_int_at(const uint8_t *bytes, sight_offset offset)
{
    uint32_t value = 0;
    if (offset != SIGHT_ABSENT)
        memcpy(&value, bytes + offset, sizeof value);
    return value;
}

// Rules out Ruby's immediate values too.
static inline bool sight_is_pointer(uint64_t word)
{
    return word >= 4096 && word % SIGHT_WORD == 0 && !(word >> 56);
}

static inline bool sight_lease_holds(const struct sight_vm *vm, struct sight_lease lease)
{
    return lease.epoch >= (lease.old ? vm->old_epoch : vm->epoch);
}

static inline bool sight_flags_are_old(const struct sight_vm *vm, uint64_t flags)
{
    return (flags & (uint32_t)vm->layout.type.old) == (uint32_t)vm->layout.type.old;
}

// ---- batch.c

// Does all of `vm->reads`, in any order, and empties it. Those that fail read as zeros.
void sight_vm_read_batch(struct sight_vm *vm);

// ---- objects.c

bool sight_vm_read(struct sight_vm *vm, sight_addr address, void *into, size_t size);
// 0 when it is absent or cannot be read.
uint64_t sight_vm_word(struct sight_vm *vm, sight_addr base, sight_offset offset);
// `vm->bytes`, with room for `size`. NULL when out of memory.
uint8_t *sight_vm_scratch(struct sight_vm *vm, size_t size);
// Notes bytes just read, while a name is being made for a caller who watches the GC.
void sight_vm_witness(struct sight_vm *vm, sight_addr address, const void *bytes, size_t size);
// Reads an object's first SIGHT_SLOT bytes. False unless it has that type.
bool sight_vm_read_object(struct sight_vm *vm, sight_addr object, int32_t type, uint8_t *slot);
// The kind of an internal object that has been read.
int32_t sight_vm_imemo_kind(const struct sight_vm *vm, const uint8_t *slot);
bool sight_vm_append_string(struct sight_vm *vm, sight_addr string, struct sight_buffer *out);
// Cut to fit, between characters; empty when it is no String.
void sight_vm_copy_string(struct sight_vm *vm, sight_addr string, char *out, size_t size);
// 0 when there is none.
sight_addr sight_vm_array_item(struct sight_vm *vm, sight_addr array, uint64_t index);
// The struct that a typed data object wraps, or 0.
sight_addr sight_vm_data(struct sight_vm *vm, sight_addr object);
// The name of an ID, valid until the next symbol or class is read. NULL when it has none.
const char *sight_vm_symbol(struct sight_vm *vm, uint64_t id);
// Whether the global symbol table starts there.
bool sight_vm_is_symbol_table(struct sight_vm *vm, sight_addr address);

struct sight_symbol_row {
    uint64_t id;
    size_t text;
};

// ---- classes.c

struct sight_class_row {
    sight_addr address;
    uint64_t epoch;
    size_t text; // "Name#" or, for a singleton class, "Name."
    size_t first_witness, witness_count;
};

// Appends what stands before the names of the methods of `owner`. False, with nothing appended, when that is
// nothing.
bool sight_vm_append_owner(struct sight_vm *vm, sight_addr owner, struct sight_buffer *out);
// 0 unless it is a singleton class.
sight_addr sight_vm_attached_object(struct sight_vm *vm, sight_addr klass);

// ---- iseq.c

struct sight_iseq {
    sight_addr address, encoded, path, label, parent, local, line_entries, line_ranks;
    uint32_t size, line_count, first_line;
    int32_t type;
};

bool sight_vm_read_iseq(struct sight_vm *vm, sight_addr address, struct sight_iseq *iseq);
// The String of its file.
sight_addr sight_vm_iseq_path(struct sight_vm *vm, const struct sight_iseq *iseq);
bool sight_iseq_holds(const struct sight_iseq *iseq, sight_addr pc);
bool sight_vm_iseq_has_returned(struct sight_vm *vm, const struct sight_iseq *iseq, sight_addr pc);
// The line that a frame with that pc is at, 0 when it has none. False when the table cannot be read.
bool sight_vm_iseq_line(struct sight_vm *vm, const struct sight_iseq *iseq, sight_addr pc, uint32_t *line);

// ---- jit/light_frames.c

// Corrects `count` copied control frames of `ec`, and sets `any` if one needed it. False when out of memory.
bool sight_vm_fill_light_frames(struct sight_vm *vm, sight_addr ec, uint8_t *frames, size_t count, bool *any);

// ---- functions.c

struct sight_method_row {
    sight_addr address; // a raw frame's `method`
    struct sight_lease lease;
    sight_addr entry;
    bool applies_labels;
};

// What is known of a raw frame's `method`, from memory while its lease holds.
struct sight_method_row sight_vm_method(struct sight_vm *vm, sight_addr method);

struct sight_vm_function {
    enum sight_naming naming;
    bool mismatched;  // the iseq and the method entry are sound, but of different methods
    bool foreign;     // it is code of a method, and the entry is not that method's
    bool provisional; // its class has no name yet
    sight_id id;
    sight_addr c_function;
    struct sight_iseq iseq;
};

struct sight_vm_function sight_vm_read_function(struct sight_vm *vm, struct sight_catalog *catalog,
                                                sight_addr iseq, sight_addr entry);

// ---- names.c

struct sight_named_frame {
    enum sight_naming naming;
    sight_id frame;
    sight_addr c_function;
    struct sight_lease lease;
    bool mismatched; // its env was not that of its method
    bool foreign;    // the same of a block, which may be so for good: a Ractor's has a copy of its envs
    bool stray;      // its pc is not in its iseq
    bool returned;   // its pc is past an instruction that returns
};

// If names are due for a check, all those of `*unchecked` get it in one batch, and it becomes NULL.
struct sight_named_frame sight_vm_look_up_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                                struct sight_raw_frame raw,
                                                const struct sight_raw_stack **unchecked);

void sight_vm_init_caches(struct sight_vm *vm);
void sight_vm_deinit_caches(struct sight_vm *vm);
// Forgets everything once too much is remembered.
void sight_vm_bound_caches(struct sight_vm *vm);

// ---- jit/lines.c

// Gives the named top frame of a stack with a `machine` its line, if that is sure.
void sight_vm_place_top_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                              const struct sight_raw_stack *raw, struct sight_named_frame *named);

// ---- moving.c

// An iseq with its method entry, or the pc of a call with the iseq or the C method's entry that it called.
struct sight_usual_row {
    sight_addr place, iseq, entry;
    struct sight_lease lease;
    uint64_t sightings, dissent; // of a call: all, and those that differed from the callee of the time
    uint64_t lead;               // of this callee in the vote
    bool proven, varied;         // frames that stood still have shown this callee, and another
};

void sight_vm_note_iseq_entry(struct sight_vm *vm, sight_addr iseq, sight_addr entry);
// Sets the frame's `method`. False when nothing was noted for its iseq.
bool sight_vm_recall_iseq_entry(struct sight_vm *vm, struct sight_raw_frame *frame);
void sight_vm_note_call(struct sight_vm *vm, sight_addr pc, struct sight_raw_frame callee,
                        struct sight_lease lease, bool steady);
// Gives an iseq, or else a C method's entry. False unless the call is known to have one callee.
bool sight_vm_recall_call(struct sight_vm *vm, sight_addr pc, struct sight_raw_frame *callee);

// ---- stack.c

// Whether the stack was read while its thread might run.
bool sight_stack_was_moving(const struct sight_raw_stack *stack);

// ---- threads.c

bool sight_vm_is_thread(struct sight_vm *vm, sight_addr address);

// ---- locate.c

// These fill in what they find.
bool sight_vm_locate_version(struct sight_vm *vm, const struct sight_vm_image *image);
bool sight_vm_locate(struct sight_vm *vm, const struct sight_vm_image *image);
void sight_vm_locate_gc(struct sight_vm *vm, const struct sight_vm_image *image);
bool sight_vm_locate_symbols(struct sight_vm *vm, const struct sight_vm_image *image);

// ---- tls.c

void sight_vm_locate_ec_slot(struct sight_vm *vm, const struct sight_vm_image *image);

// ---- calibrate.c

// These give NULL, or the name of the part that does not fit.
const char *sight_layout_check(const struct sight_layout *layout);
// Corrects the offsets that move between builds, and checks the rest against the VM's own pointers.
const char *sight_vm_calibrate(struct sight_vm *vm);
// Finds where glibc keeps a thread's tid. False when the main thread is not one of glibc's.
bool sight_vm_fit_glibc(struct sight_vm *vm);
// Whether the VM has yet to run any Ruby code, or has run its last.
bool sight_vm_is_dormant(struct sight_vm *vm);
