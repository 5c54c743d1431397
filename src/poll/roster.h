// A target's Ruby threads over time: each keeps its serial and its name, and is seen to end.
#pragma once

#include "vm/vm.h"

struct sight_roster_thread {
    struct sight_vm_thread vm; // as last read
    uint32_t serial;
    uint64_t started_ns, ended_ns; // 0: there from the first, and not yet
    uint64_t listed_ns;            // when it was first seen
    uint64_t name_due_ns;
    pid_t tid;             // in our pid namespace; for the caller to fill in
    uint32_t written_into; // the stream's generation that knows all this; 0 after a change
    char name[128], ractor_name[64];
};

// Start with { .vm, .thread_size }.
struct sight_roster {
    struct sight_vm *vm;
    size_t thread_size; // of the caller's struct, which begins with a sight_roster_thread and starts as zeros
    SIGHT_ARRAY(struct sight_roster_thread *) threads; // in the VM's order
    SIGHT_ARRAY(struct sight_roster_thread *) ended;   // the caller takes them out, and frees them
    struct sight_table by_address;
    struct sight_vm_threads list;
    uint32_t last_serial;
    uint64_t listed_ns, name_due_ns;
};

void sight_roster_deinit(struct sight_roster *roster);
// Reads every thread again, and finds those that came and went. False when the VM cannot be read.
bool sight_roster_update(struct sight_roster *roster, uint64_t now_ns);
// Reads the names that are due: those of young threads often, since programs name them after starting them.
void sight_roster_name(struct sight_roster *roster, uint64_t now_ns);
// Reads one thread's name, and its Ractor's, now.
void sight_roster_read_names(struct sight_vm *vm, struct sight_roster_thread *thread);
// By its rb_thread_t; NULL when it is not listed.
struct sight_roster_thread *sight_roster_find(const struct sight_roster *roster, sight_addr address);
