// A core file, from gcore or from the kernel, as a target.
#pragma once

#include "os/mapping.h"
#include "os/registers.h"

struct sight_core_thread {
    pid_t tid;
    struct sight_task_registers registers; // none are known in another machine's core
};

struct sight_core {
    // What the core leaves out, such as text, is read from the mapped files while they are still the same.
    struct sight_memory memory;
    struct sight_mappings mappings;
    SIGHT_ARRAY(struct sight_core_thread) threads; // the one that got the signal is first
    pid_t pid;
    int signal;             // 0 for none
    char title[81];         // see title.h
    uint64_t missing_bytes; // by how much the file was cut
    struct sight_core_file *file;
};

// Close is due either way. A core that was cut opens as long as its notes are there.
bool sight_core_open(struct sight_core *core, const char *path, struct sight_error *err);
void sight_core_close(struct sight_core *core);
