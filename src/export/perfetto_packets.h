// The packets of a Perfetto trace, all in one sequence, and the names and stacks that they intern.
#pragma once

#include "analysis/code.h"
#include "base/buffer.h"
#include "export/numbering.h"

struct sight_trace {
    const struct sight_code_index *code;
    const struct sight_catalog *catalog;
    struct sight_buffer body;
    struct sight_catalog names; // of events; nothing else in it is used
    struct sight_numbering stacks, frames, function_names, files, libraries;
    struct sight_path path;
    bool has_kernel_frames;
    uint64_t last_track;
    size_t open_packet, open_event;
};

enum sight_trace_type {
    SIGHT_TRACE_BEGIN = 1,
    SIGHT_TRACE_END,
    SIGHT_TRACE_INSTANT,
    SIGHT_TRACE_COUNTER,
};

// False when out of memory; deinit is then still due.
bool sight_trace_init(struct sight_trace *trace, const struct sight_code_index *code);
void sight_trace_deinit(struct sight_trace *trace);
// Appends what was interned, then the packets. False when memory ran out at any point.
bool sight_trace_finish(struct sight_trace *trace, struct sight_buffer *out);

// Each of these declares a track, and returns its id. Ids count up from 1.
uint64_t sight_trace_process(struct sight_trace *trace, uint32_t pid, const char *name);
uint64_t sight_trace_thread(struct sight_trace *trace, uint32_t pid, uint32_t tid, const char *name);
uint64_t sight_trace_track(struct sight_trace *trace, uint64_t parent, const char *name);
uint64_t sight_trace_counter_track(struct sight_trace *trace, uint64_t parent, const char *name);

// The calls between open and close add to the event. `name` may be NULL.
void sight_trace_open(struct sight_trace *trace, enum sight_trace_type type, uint64_t track, uint64_t time_ns,
                      const char *name);
void sight_trace_text(struct sight_trace *trace, const char *key, const char *text);
void sight_trace_number(struct sight_trace *trace, const char *key, uint64_t number);
void sight_trace_labels(struct sight_trace *trace, sight_id labels);
void sight_trace_stack(struct sight_trace *trace, sight_id stack);
void sight_trace_flow(struct sight_trace *trace, uint64_t flow, bool ends_here);
void sight_trace_value(struct sight_trace *trace, uint64_t value);
void sight_trace_close(struct sight_trace *trace);

void sight_trace_end_slice(struct sight_trace *trace, uint64_t track, uint64_t time_ns);
void sight_trace_sample(struct sight_trace *trace, uint32_t pid, uint32_t tid, uint64_t time_ns,
                        sight_id stack);

// For a stack that is soon to be used.
static inline void sight_trace_prefetch(const struct sight_trace *trace, sight_id stack)
{
    __builtin_prefetch(&trace->stacks.numbers[stack]);
}
