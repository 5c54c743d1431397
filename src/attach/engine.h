// A way to sample processes from outside. The recorder finds them, and the engine writes their events.
#pragma once

#include "attach/stream.h"

struct sight_stack_options {
    bool pause;      // stop a running thread while its stack is read
    bool native;     // C frames too, which takes the same pause
    bool all_frames; // even those of the interpreter's dispatch
};

struct sight_engine_options {
    uint32_t rate_hz;
    struct sight_stack_options stacks;
    bool on_cpu; // leave out the time of threads that wait
};

// `engine` is what `start` returned. A stream's `engine_state` is the engine's own.
struct sight_engine {
    const char *name;
    // NULL on failure.
    void *(*start)(const struct sight_engine_options *options, struct sight_error *err);
    bool (*add)(void *engine, struct sight_stream *stream, struct sight_error *err);
    // Waits for the next samples and writes them, but returns by `deadline_ns`, and when a signal comes.
    bool (*sample)(void *engine, uint64_t deadline_ns, struct sight_error *err);
    // Writes all that it holds back of the stream, threads included. The stream may restart right after.
    void (*flush)(void *engine, struct sight_stream *stream);
    // The same for the last time. The program may be gone already.
    void (*remove)(void *engine, struct sight_stream *stream);
    // After every stream was removed.
    void (*stop)(void *engine);
};

// In a build without libbpf, the second has only its name.
extern const struct sight_engine sight_engine_poll, sight_engine_bpf;
