// Where a native thread keeps its execution context, from Ruby 3.0 on: in thread-local storage.
#pragma once

#include "vm/vm.h"

// What the machine code says.
struct sight_tls_slot {
    bool found;
    enum sight_vm_machine machine;
    uint64_t module; // 0: the offset counts from the thread pointer; else from this module's block
    int64_t offset;
};

// Steps through `function` on paper, following calls, up to its first read of a thread-local variable.
struct sight_tls_slot sight_tls_decode(struct sight_memory *memory, enum sight_vm_machine machine,
                                       sight_addr function);

// The way from a thread pointer to the context, with what the C library adds. With an `entry`, the slot is
// at *(*(pointer + vector) + entry) + offset, and otherwise at pointer + offset.
struct sight_tls_path {
    int64_t offset, vector, entry;
    int64_t pthread_to_pointer; // from a pthread_t
};

// Gives the path only once it has led to the context of a thread in the VM's own list. Before Ruby 3.0 it is
// empty. Fails with SIGHT_NOT_FOUND when a later try may succeed.
bool sight_vm_tls_path(struct sight_vm *vm, struct sight_tls_path *path, struct sight_error *err);
// What the thread's native thread has in the slot; 0 when it has none, or that cannot be read.
sight_addr sight_vm_tls_context(struct sight_vm *vm, const struct sight_tls_path *path,
                                const struct sight_vm_thread *thread);
