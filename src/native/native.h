// A target's machine stacks: unwound, named, and interleaved with its Ruby stacks. It trusts neither the
// stacks nor the files. Context: any one thread at a time, for each sight_native.
#pragma once

#include "base/buffer.h"
#include "os/mapping.h"
#include "os/registers.h"
#include "profile/catalog.h"
#include "vm/builder.h"

enum {
    // Code may keep this much below its stack pointer, so a copy begins there.
    SIGHT_RED_ZONE_BYTES = 128,
    // Ruby takes a thread's stack to start at a local of its first function. This much more holds libc's.
    SIGHT_ROOT_BYTES = 1024,
};

// A thread's registers and the young end of its stack, at one instant. Only pc and sp must be known.
struct sight_machine_stack {
    struct sight_task_registers registers;
    sight_addr address; // where the bytes stood
    const uint8_t *bytes;
    size_t size;
};

struct sight_native;

// Takes a copy of `mappings`, which it keeps up to date itself when they have a pid; they may then be empty.
// Without one the target is taken to be frozen. `memory` and `catalog` must outlive the result. The
// interpreter's dispatch frames are hidden unless `all_frames`. NULL when out of memory.
struct sight_native *sight_native_create(struct sight_memory *memory, const struct sight_mappings *mappings,
                                         struct sight_catalog *catalog, bool all_frames);
// Accepts NULL.
void sight_native_destroy(struct sight_native *native);
// Reads the symbols of the library at `address` ahead of need, which is slow. It does not touch the catalog.
void sight_native_preload(struct sight_native *native, sight_addr address);
void sight_native_show_all_frames(struct sight_native *native, bool all_frames);
// For when the catalog has been emptied.
void sight_native_forget(struct sight_native *native);
// For when `memory` has become that of a forked child, which keeps all that was learned of its parent.
void sight_native_follow_fork(struct sight_native *native, pid_t child);
// How often an address has been looked up in a binary's tables.
uint64_t sight_native_lookups(const struct sight_native *native);

// Copies the stack of a thread that stands still into `storage`, and does nothing slow besides.
// `stack_start` is where Ruby says that the stack starts, or 0; it only keeps the copy small.
struct sight_machine_stack sight_native_capture(struct sight_native *native,
                                                const struct sight_task_registers *registers,
                                                sight_addr stack_start, struct sight_buffer *storage);

// All frames of `ruby`, which may be NULL, with the native ones in their places. SIGHT_MARKER_GAP stands
// where the machine stack could not be followed any further. 0 when out of memory, or all frames are hidden.
sight_id sight_native_stack(struct sight_native *native, const struct sight_machine_stack *machine,
                            const struct sight_landmarks *ruby);
