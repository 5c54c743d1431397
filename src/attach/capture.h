// Reads one thread's stack: as it runs, or exactly, and with its C frames if those are wanted.
#pragma once

#include "attach/target.h"
#include "native/native.h"
#include "os/watch.h"

struct sight_capture_options {
    bool pause;      // stop a running thread while its stack is read
    bool native;     // C frames too, which takes the same pause
    bool all_frames; // even those of the interpreter's dispatch
};

// What the captures of one target share.
struct sight_capturer {
    struct sight_target *target;
    struct sight_watch *watch;
    struct sight_catalog *catalog;
    struct sight_capture_options options;
    struct sight_native *native; // NULL unless wanted
};

// One for each thread. All zeros is empty.
struct sight_capture {
    struct sight_raw_stack raw;
    struct sight_machine_stack machine;
    struct sight_buffer machine_bytes;
    bool has_machine; // even with no bytes, as when the stack has overflowed
    sight_addr ec;
    uint64_t pauses; // the kernel counts each as a voluntary switch
};

// Deinit is due either way.
bool sight_capturer_init(struct sight_capturer *capturer, struct sight_target *target,
                         struct sight_watch *watch, struct sight_catalog *catalog,
                         struct sight_capture_options options, struct sight_error *err);
void sight_capturer_deinit(struct sight_capturer *capturer);
// For when the catalog changes.
void sight_capturer_forget(struct sight_capturer *capturer);

// `task` may be NULL. Fills `err` only when a pause failed.
bool sight_capture_read(struct sight_capturer *capturer, struct sight_capture *capture,
                        const struct sight_vm_thread *thread, struct sight_watched_task *task,
                        struct sight_error *err);
struct sight_named_stack sight_capture_name(struct sight_capturer *capturer, struct sight_capture *capture);
void sight_capture_deinit(struct sight_capture *capture);

// NULL when the core has none for that thread.
const struct sight_task_registers *sight_registers_in_core(const struct sight_core *core,
                                                           const struct sight_vm_thread *thread);
