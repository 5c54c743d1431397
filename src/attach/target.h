// A Ruby that is read from outside: a live process or a core.
#pragma once

#include <limits.h>

#include "attach/memory_cache.h"
#include "os/core.h"
#include "os/process.h"
#include "vm/vm.h"

struct sight_target {
    pid_t pid;
    struct sight_vm *vm;
    struct sight_memory *memory;
    struct sight_mappings *mappings;
    char image_path[PATH_MAX]; // of libruby, or the executable that holds the VM, as the target saw it
    struct sight_core *core;   // NULL for a live process

    // Only for a live process.
    struct sight_program program;
    struct sight_process_memory process_memory;
    struct sight_memory_cache cache; // `memory` is this, over the one above
    struct sight_mappings process_mappings;
};

// Tries once, and does not disturb the process. `forced_version` may be NULL. SIGHT_NOT_FOUND means no Ruby
// now, which may change. The caller owns the result; NULL on failure.
struct sight_target *sight_target_attach(pid_t pid, const char *forced_version, struct sight_error *err);
// The same for a pid that a user gave: a young process gets a moment to exec its way through wrappers and to
// boot, and the advice names a Ruby among its descendants.
struct sight_target *sight_target_await(pid_t pid, const char *forced_version, struct sight_error *err);
struct sight_target *sight_target_open_core(const char *path, const char *forced_version,
                                            struct sight_error *err);
// Accepts NULL.
void sight_target_destroy(struct sight_target *target);

// Fails with what has become of a live target, if it has ended or become another program.
bool sight_target_check(const struct sight_target *target, struct sight_error *err);
