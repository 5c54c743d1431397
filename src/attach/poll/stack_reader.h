// Reads one thread's stack: as it runs, or exactly, and with its C frames if those are wanted.
#pragma once

#include "attach/engine.h"
#include "native/native.h"
#include "os/task_monitor.h"

// What the stack copies of one target share.
struct sight_stack_reader {
    struct sight_target *target;
    struct sight_task_monitor *monitor;
    struct sight_catalog *catalog;
    struct sight_stack_options options;
    struct sight_native *native; // NULL unless wanted
};

// One for each thread. All zeros is empty.
struct sight_stack_copy {
    struct sight_raw_stack raw;
    struct sight_machine_stack machine;
    struct sight_buffer machine_bytes;
    bool has_machine; // even with no bytes, as when the stack has overflowed
    bool paused_on_cpu;
    bool switched_by_interrupt; // it waited for a CPU, and not in a system call
    sight_addr ec;
    uint64_t pauses; // the kernel counts each as a voluntary switch
};

// Deinit is due either way.
bool sight_stack_reader_init(struct sight_stack_reader *reader, struct sight_target *target,
                             struct sight_task_monitor *monitor, struct sight_catalog *catalog,
                             struct sight_stack_options options, struct sight_error *err);
void sight_stack_reader_deinit(struct sight_stack_reader *reader);
// For when the catalog changes.
void sight_stack_reader_forget(struct sight_stack_reader *reader);

// `task` may be NULL. Fills `err` only when a pause failed.
bool sight_stack_reader_copy(struct sight_stack_reader *reader, struct sight_stack_copy *copy,
                             const struct sight_vm_thread *thread, struct sight_monitored_task *task,
                             struct sight_error *err);
struct sight_named_stack sight_stack_reader_name(struct sight_stack_reader *reader,
                                                 struct sight_stack_copy *copy);
void sight_stack_copy_deinit(struct sight_stack_copy *copy);

// NULL when the core has none for that thread.
const struct sight_task_registers *sight_registers_in_core(const struct sight_core *core,
                                                           const struct sight_vm_thread *thread);
