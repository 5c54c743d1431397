// A target's Ruby threads over time: each keeps its serial and its name, and is seen to end.
#pragma once

#include "vm/vm.h"

enum {
    SIGHT_THREAD_NAME_BYTES = 128
};

struct sight_known_thread {
    struct sight_vm_thread vm; // as last read
    uint32_t serial;
    uint64_t started_ns, ended_ns; // 0: there from the first, and not yet
    uint64_t listed_ns;            // when it was first seen
    uint64_t name_due_ns;
    sight_addr name_string, block; // as when its name was read, and when it was first seen
    bool begun, replaced;          // it was seen with frames; a later thread has its address
    pid_t tid;                     // in our pid namespace; for the caller to fill in
    uint32_t written_into;         // the stream's generation that knows all this; 0 after a change
    char name[SIGHT_THREAD_NAME_BYTES], ractor_name[64];
};

// Start with { .vm, .thread_size }.
struct sight_thread_table {
    struct sight_vm *vm;
    size_t thread_size; // of the caller's struct, which begins with a sight_known_thread and starts as zeros
    SIGHT_ARRAY(struct sight_known_thread *) threads; // in the VM's order
    SIGHT_ARRAY(struct sight_known_thread *) ended;   // the caller takes them out, and frees them
    struct sight_table by_address;
    struct sight_vm_threads list;
    uint32_t last_serial;
    uint64_t listed_ns, name_due_ns;
    uint64_t gc_counts[3]; // at the last looks, the latest first
};

void sight_thread_table_deinit(struct sight_thread_table *roster);
// Reads every thread again, and finds those that came and went. False when the VM cannot be read.
bool sight_thread_table_update(struct sight_thread_table *roster, uint64_t now_ns);
// Once a look, after the stacks are read.
void sight_thread_table_note_gc(struct sight_thread_table *roster, uint64_t gc_count);
// Then for each thread whose stack was read. False when that stack may be a later thread's, which the next
// update lists in its place. `unstarted` is for one that waits for the GVL with no frames.
bool sight_thread_table_confirm(struct sight_thread_table *roster, struct sight_known_thread *thread,
                                bool unstarted);
// Then reads the names that are due: those of young threads often, since programs name them after starting
// them.
void sight_thread_table_name(struct sight_thread_table *roster, uint64_t now_ns);
void sight_thread_table_read_ractor_name(struct sight_vm *vm, struct sight_known_thread *thread);
// By its rb_thread_t; NULL when it is not listed.
struct sight_known_thread *sight_thread_table_find(const struct sight_thread_table *roster,
                                                   sight_addr address);
