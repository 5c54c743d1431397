// What the native feature adds to a CPU sample.
#pragma once

#include "capture/shared.h"
#include "os/registers.h"

struct sight_native_sample {
    struct sight_task_registers registers;
    uint64_t size;   // of what could be copied
    uint8_t bytes[]; // from SIGHT_RED_ZONE_BYTES below the stack pointer
};

// Context: signal. They copy, and nothing else.
size_t sight_native_sample_size(struct sight_ruby_thread *thread, void *context);
void sight_native_sample_copy(void *context, void *bytes, size_t size);
