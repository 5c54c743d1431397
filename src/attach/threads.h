// A target's Ruby threads over time, for both engines: each keeps its serial and its name, and is seen to
// end. After a GC a new thread can have every address of an ended one. Each engine has its own signs of that.
#pragma once

#include "vm/vm.h"

enum {
    SIGHT_THREAD_NAME_BYTES = 128
};

struct sight_known_thread {
    struct sight_vm_thread vm; // as last read
    uint32_t serial;
    uint64_t started_ns, ended_ns; // 0: there from the first, and not yet
    bool replaced;                 // a later thread has its address
    pid_t tid;                     // in our pid namespace; for the engine to fill in
    uint32_t written_into;         // the stream's generation that knows all this; 0 after a change
    char name[SIGHT_THREAD_NAME_BYTES], ractor_name[64];
};

struct sight_thread_table {
    struct sight_vm *vm;
    size_t thread_size; // of the engine's struct, which begins with a sight_known_thread and starts as zeros
    void (*deinit_thread)(struct sight_known_thread *thread); // for what the engine has added
    SIGHT_ARRAY(struct sight_known_thread *) threads, ended;
    struct sight_table by_address;
    struct sight_vm_threads list; // room for the VM's list
    uint32_t last_serial;
};

void sight_thread_table_init(struct sight_thread_table *table, struct sight_vm *vm, size_t thread_size,
                             void (*deinit_thread)(struct sight_known_thread *thread));
void sight_thread_table_deinit(struct sight_thread_table *table);
// These two give the engine's struct. The latest thread at this rb_thread_t, or NULL.
void *sight_thread_table_find(const struct sight_thread_table *table, sight_addr address);
// The same if that is still this Thread. Otherwise it adds one in its place. NULL when out of memory.
void *sight_thread_table_add(struct sight_thread_table *table, sight_addr address, sight_addr object,
                             uint64_t started_ns);
// Moves the threads that have an end to `ended`.
void sight_thread_table_sweep(struct sight_thread_table *table);
void sight_thread_table_free_ended(struct sight_thread_table *table);

static inline void sight_known_thread_end(struct sight_known_thread *thread, uint64_t ended_ns)
{
    thread->ended_ns = ended_ns;
    thread->written_into = 0;
}

// An empty name may also be a failed read, so a thread keeps the last one that it had.
void sight_known_thread_rename(struct sight_known_thread *thread, const char *name);
void sight_known_thread_name_ractor(struct sight_known_thread *thread, struct sight_vm *vm);
