// An embedded BPF object, loaded. Nothing is pinned, so the kernel drops it all when this process ends.
#pragma once

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "attach/bpf/shared.h"
#include "base/array.h"
#include "base/error.h"

// All zeros is closed.
struct sight_bpf_object {
    struct bpf_object *object;
    SIGHT_ARRAY(struct bpf_link *) links;
};

// Fills in the settings' pid namespace. Maps can be resized until the load. Close is due either way.
bool sight_bpf_open(struct sight_bpf_object *object, const void *bytes, size_t size,
                    struct sight_bpf_settings settings, struct sight_error *err);
// Whether a program may add to a map that has not set its memory aside. Before Linux 6.1 that calls the
// kernel's own allocator, which can deadlock under the scheduler's lock.
bool sight_bpf_may_allocate(void);
bool sight_bpf_load(struct sight_bpf_object *object, struct sight_error *err);
// To the tracepoint that the program names.
bool sight_bpf_attach(struct sight_bpf_object *object, const char *program, struct sight_error *err);
// To the clock of each CPU that is online.
bool sight_bpf_attach_clocks(struct sight_bpf_object *object, const char *program, uint64_t interval_ns,
                             struct sight_error *err);
void sight_bpf_close(struct sight_bpf_object *object);

struct bpf_map *sight_bpf_map(const struct sight_bpf_object *object, const char *name);
// Explains errno, which the attempt to do `what` has left. Returns false.
bool sight_bpf_fail(struct sight_error *err, const char *what);
