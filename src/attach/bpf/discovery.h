// Finds the Ruby processes within a scope: those that run already, and the others as they fork and exec.
#pragma once

#include "os/process.h"

// All zeros is every process that can be seen. With both, a process must fit both.
struct sight_scope {
    sight_pids pids;    // these and their descendants
    const char *cgroup; // a directory of the unified hierarchy, with those below it
};

struct sight_discovery;

// Borrows the scope. NULL on failure.
struct sight_discovery *sight_discovery_create(const struct sight_scope *scope, struct sight_error *err);
// Accepts NULL.
void sight_discovery_destroy(struct sight_discovery *discovery);
// Replaces `found` with the processes that have come to look like a Ruby, or that may not be looked at.
void sight_discovery_step(struct sight_discovery *discovery, uint64_t now_ns, sight_pids *found);
// Whether the processes that were given by pid have all ended, and their descendants too.
bool sight_discovery_is_over(const struct sight_discovery *discovery);
