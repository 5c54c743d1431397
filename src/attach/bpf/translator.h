// Turns the kernel's samples of one process into its threads and their events.
#pragma once

#include "attach/bpf/namer.h"

// What the translators of one engine share.
struct sight_bpf_translator_setup {
    struct sight_engine_options options;
    struct sight_kernel_symbols kernel;
    int waits_fd;                         // the map of each thread's latest wait
    struct sight_bpf_native_sample *wait; // room for two of its values
};

struct sight_bpf_translator;

// Reads the threads that wait already. Borrows its arguments. NULL when out of memory.
struct sight_bpf_translator *sight_bpf_translator_create(struct sight_stream *stream,
                                                         const struct sight_bpf_translator_setup *setup,
                                                         uint64_t cookie);
// Accepts NULL.
void sight_bpf_translator_destroy(struct sight_bpf_translator *translator);
void sight_bpf_translator_take(struct sight_bpf_translator *translator,
                               const struct sight_bpf_sample *sample);
void sight_bpf_translator_take_start(struct sight_bpf_translator *translator,
                                     const struct sight_bpf_start *start);
// A flush is these two, with all that the kernel has sent taken before each. It writes the waits that
// still last, the threads and the losses.
void sight_bpf_translator_list_threads(struct sight_bpf_translator *translator, uint64_t now_ns);
void sight_bpf_translator_flush(struct sight_bpf_translator *translator, uint64_t now_ns, bool last);
