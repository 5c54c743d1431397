// Where CRuby keeps things. Versions are rows of a generated table; readers test capabilities, never
// versions.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "vm/frame.h"

// Absence is explicit, because zero is a valid offset.
enum {
    SIGHT_ABSENT = -1
};
typedef int32_t sight_offset;

enum sight_vm_machine {
    SIGHT_VM_X86_64,
    SIGHT_VM_AARCH64,
};

// Every member is 32 bits wide. native/ruby_layout_elf.c says which of CRuby's names each stands for.
struct sight_layout {
    struct {
        sight_offset ec, ractor, locking_mutex;
        sight_offset node, self, vm, native, pthread, tid, ready_node, status_bit, interrupts, proc,
            root_fiber, jmpbuf, name;
        int32_t runnable, killed;
    } thread;
    struct {
        sight_offset vm_stack, vm_stack_size, cfp, fiber, thread, machine_stack_start, machine_stack_size,
            locals, storage;
    } ec;
    struct {
        int32_t size;
        sight_offset pc, iseq, self, ep, jit_return, sp;
    } frame;
    // ZJIT's record of a light frame: see frame.h.
    struct {
        sight_offset pc, iseq;
    } light;
    struct sight_env_bits flag;
    struct {
        sight_offset pthread, tid;
    } native;
    struct {
        sight_offset main_thread, ractors, ractor_count, shapes;
    } vm;
    // Before Ractors, the VM itself holds the threads and the GVL, and these are offsets into it.
    struct {
        sight_offset id, threads, main_thread, name, node, objspace;
        sight_offset holder, held, ready, ready_count, yielding;
    } ractor;
    struct {
        sight_offset body, type, size, encoded, path, label, first_line, parent, local, variables,
            variable_count;
        int32_t first_line_size; // a Fixnum when it is a word
    } iseq;
    struct {
        int32_t top, method, block, rescue, ensure, eval, plain;
    } iseq_type;
    struct {
        sight_offset entries, count, ranks;
        int32_t entry_size;
        sight_offset line, position;
    } lines;
    struct {
        sight_offset definition, called_id, owner, body, function, original_id, original_owner;
        int32_t ruby_type, c_type, block_type;
    } method;
    struct {
        int32_t shift, svar, method, iseq;
        sight_offset svar_method;
    } imemo;
    struct {
        int32_t mask, klass, module, string, array, data, imemo, nil, old;
    } type;
    struct {
        int32_t on_heap, length_mask, length_shift;
        sight_offset length, pointer, embedded;
    } string;
    struct {
        int32_t is_embedded, length_mask, length_shift;
        sight_offset length, pointer, embedded;
    } array;
    struct {
        sight_offset type, typed_flag, pointer, proc_iseq;
    } data;
    // The last five are offsets into the extension, which follows the class unless it has a pointer to it.
    struct {
        int32_t size, singleton;
        sight_offset extension, path, permanent_bit, attached, ivar_table, ivar_array;
    } klass;
    struct {
        sight_offset entries, bound;
    } hash;
    struct {
        int32_t size;
        sight_offset name, next_index, parent;
    } shape;
    struct {
        int32_t last_operator, scope_shift;
    } id;
};

// The generated table: a column for each minor version, oldest first.
enum {
    SIGHT_LAYOUT_COLUMNS = 16
};
struct sight_layout_row {
    uint16_t member;   // its offset in sight_layout
    bool aarch64_only; // replaces the row before it there
    int32_t values[SIGHT_LAYOUT_COLUMNS];
};
extern const char *const sight_layout_versions[]; // such as "3.4"
extern const struct sight_layout_row sight_layout_rows[];
extern const size_t sight_layout_version_count, sight_layout_row_count;

// `version` is "3.4" or "3.4.8". When the table lacks it, this gives the newest layout and false.
bool sight_layout_find(const char *version, enum sight_vm_machine machine, struct sight_layout *layout);
