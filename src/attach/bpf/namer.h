// Turns the stacks that the kernel has copied from one process into those of its catalog.
#pragma once

#include "attach/bpf/kernel_symbols.h"
#include "attach/bpf/shared.h"
#include "attach/engine.h"
#include "native/native.h"

struct sight_namer {
    struct sight_stream *stream;
    struct sight_native *native; // NULL unless wanted
    const struct sight_kernel_symbols *kernel;
    struct sight_raw_stack raw;
    uint64_t checked_ns; // when the collector was last asked whether names still hold
    uint32_t generation;
    bool gone; // the program has ended, and only remembered names are left
};

// Borrows its arguments. False when out of memory; deinit is due either way.
bool sight_namer_init(struct sight_namer *namer, struct sight_stream *stream,
                      struct sight_stack_options options, const struct sight_kernel_symbols *kernel);
void sight_namer_deinit(struct sight_namer *namer);
// With native frames, `sample` begins a sight_bpf_native_sample. The stack is 0 when it cannot be had.
struct sight_named_stack sight_namer_sample(struct sight_namer *namer, const struct sight_bpf_sample *sample);
// For a stack that was read from here, at `read_ns`.
struct sight_named_stack sight_namer_stack(struct sight_namer *namer, const struct sight_raw_stack *raw,
                                           uint64_t read_ns);
