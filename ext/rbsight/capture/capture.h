// Copies a thread's stack into the ring. Context: signal.
#pragma once

#include "capture/paging.h"
#include "capture/shared.h"

enum {
    SIGHT_DEPTH_MAX = 2048,
    SIGHT_NESTED_LABELS_MAX = 32,
    SIGHT_THREAD_NAME_BYTES = 256,
};

enum sight_capture_kind {
    SIGHT_CAPTURE_CPU,
    SIGHT_CAPTURE_WAIT,
    SIGHT_CAPTURE_GC,
    SIGHT_CAPTURE_OCCURRENCE,
    SIGHT_CAPTURE_ALLOC,
    SIGHT_CAPTURE_FIBER,
    SIGHT_CAPTURE_SPAN,
    SIGHT_CAPTURE_BOOT,
};

// A record of the ring. After it come its fresh frames, its labels, a sight_machine_leaf if its top frame is
// compiled, and then the body that its kind defines.
struct sight_capture {
    struct sight_ruby_thread *thread;
    uint64_t time_ns;
    uint32_t serial; // of the thread, whose slot may have been taken over since
    uint32_t generation;
    uint32_t gc_count; // when the copy began
    uint32_t body_size;
    uint16_t kept, fresh; // the stack is `kept` frames of the thread's last one, and `fresh` more
    uint16_t gap;         // frames are missing before this index, unless it is 0
    uint8_t labels;       // words: each an Rbsight::Labels, or from the public API all of them its bytes
    uint8_t kind;         // enum sight_capture_kind
    bool has_stack, interrupted, has_leaf;
    bool unpinned; // copied while another thread collected garbage, which may have moved its frames
};

// What the kernel's count of a thread's blocks says of the time since its last sample with the GVL.
enum sight_since_last {
    SIGHT_SINCE_UNKNOWN,
    SIGHT_SINCE_RUNNABLE, // throughout, so it was off its CPU only for want of one
    SIGHT_SINCE_SLEPT,    // it has blocked without releasing the GVL
};

struct sight_cpu_body {
    uint64_t cpu_ns, held_ns, gc_ns; // the thread's totals
    uintptr_t pc;                    // the machine's; 0 at a safepoint
    uint8_t activity;                // enum sight_activity
    uint8_t since_last;              // enum sight_since_last
    bool has_unseen_gc;              // no sample sees a GC, so `gc_ns` is to be split off
    bool in_page_fault;
    struct sight_paging paging; // with the faults since its last sample
    // What the native feature has copied follows.
};

// A wait, or the part of it from `from_ns` on.
struct sight_wait {
    uint64_t released_ns, from_ns, ready_ns, until_ns;
    uint64_t cpu_ns; // with signals, what their samples have found; without, what the clock says
    uintptr_t mutex;
    uint8_t verdict; // enum sight_verdict
};

struct sight_wait_body {
    struct sight_wait wait;
    uint64_t tallies[SIGHT_TALLIES];  // those totals that have passed their marks, and else 0
    struct sight_ruby_thread *holder; // who had the GVL before
    uint32_t tid;
    bool whole; // the wait counts by itself, and is in no tally
};

// What a thread's `frames` points into. It is mapped apart, since most of it is never touched.
struct sight_thread_room {
    struct sight_raw_frame frames[SIGHT_DEPTH_MAX];
    struct sight_wait_body deferred_wait;
    char name[SIGHT_THREAD_NAME_BYTES]; // see given_names.h
    uint8_t remains[2048];              // a copy of its rb_thread_t, once it has ended
};

// A stack that Ruby's public API has given.
struct sight_public_stack {
    struct sight_raw_frame frames[SIGHT_DEPTH_MAX]; // root first; each `pc` is a sight_public_name
    size_t depth, gap;
    sight_addr labels[UINT8_MAX]; // as an Rbsight::Labels holds them, and then NULs
    size_t label_words;
};

struct sight_capture_request {
    enum sight_capture_kind kind;
    uint64_t time_ns;
    size_t body_size;
    const struct sight_public_stack *given; // instead of a walk
    const void *context;                    // of the signal that has interrupted it
    bool stackless;
    bool fiber_alone; // without the frames and labels of its resumers
    bool pc_saved;    // JIT code has just written its pc, as it does before it allocates
    bool interrupted; // by a signal, so its top frame may be half built
    bool in_gc;       // the thread itself is running the GC, which pins its stack, or has just done so
    // At a safepoint: the top frame at the instant that this capture stands for, and its method if in C.
    sight_addr leaf_cfp, leaf_method;
};

// Context: on `thread`, while it cannot resume elsewhere. Reserves a record and fills in its stack; NULL when
// that cannot be, which is counted as a loss. The caller fills in the body and commits.
struct sight_capture *sight_capture_begin(struct sight_ruby_thread *thread,
                                          const struct sight_capture_request *request);
void sight_capture_commit(struct sight_capture *capture);
// Both at once, for a body that is ready.
bool sight_capture_push(struct sight_ruby_thread *thread, const struct sight_capture_request *request,
                        const void *body);

// Copies the stack of an execution context that stands still, root first, into SIGHT_DEPTH_MAX frames. Gives
// its depth.
size_t sight_capture_frames(uintptr_t ec, struct sight_raw_frame *frames);
// The Rbsight::Labels that a fiber has from those that it works for, outermost first. Gives their number.
size_t sight_capture_inherited_labels(uintptr_t ec, sight_addr labels[SIGHT_NESTED_LABELS_MAX]);

// The control frames of an execution context that stands still: from `top` up to `end`, which is past the
// root. They are none before it has started and after it has ended.
struct sight_control_frames {
    uintptr_t values, top, end;
    struct sight_stack_bounds machine;
};

static inline struct sight_control_frames sight_control_frames_of(uintptr_t ec)
{
    const struct sight_layout *layout = &sight_shared.layout;
    if (!ec)
        return (struct sight_control_frames){ 0 };
    struct sight_control_frames frames = {
        sight_load_word(ec, layout->ec.vm_stack), sight_load_word(ec, layout->ec.cfp), 0, { 0 }
    };
    if (layout->light.pc != SIGHT_ABSENT)
        frames.machine = (struct sight_stack_bounds){ sight_load_word(ec, layout->ec.machine_stack_start),
                                                      sight_load_word(ec, layout->ec.machine_stack_size) };
    frames.end = frames.values + sight_load_word(ec, layout->ec.vm_stack_size) * sizeof(VALUE);
    return frames.values && frames.top >= frames.values && frames.top < frames.end
               ? frames
               : (struct sight_control_frames){ 0 };
}

// The iseq and pc of one of those frames, which no signal has interrupted. Both are 0 for a C method.
static inline struct sight_raw_frame sight_control_frame_code(const struct sight_control_frames *frames,
                                                              uintptr_t cfp)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t jit_return = frames->machine.size ? sight_load_word(cfp, layout->frame.jit_return) : 0;
    uintptr_t slot = sight_light_slot(frames->machine, jit_return);
    uintptr_t record = slot ? sight_load_word(slot, 0) : 0;
    if (record)
        return (struct sight_raw_frame){ .iseq = sight_load_word(record, layout->light.iseq),
                                         .pc = sight_load_word(record, layout->light.pc) };
    if (jit_return == SIGHT_LIGHT_C_FRAME)
        return (struct sight_raw_frame){ 0 };
    return (struct sight_raw_frame){ .iseq = sight_load_word(cfp, layout->frame.iseq),
                                     .pc = sight_load_word(cfp, layout->frame.pc) };
}

// Splits a wait into its amounts. A wait is counted with the part in which it begins.
void sight_wait_amounts(const struct sight_wait *wait, uint64_t amounts[SIGHT_TALLIES]);

static inline struct sight_raw_frame *sight_capture_fresh(const struct sight_capture *capture)
{
    return (struct sight_raw_frame *)(capture + 1);
}

static inline sight_addr *sight_capture_labels(const struct sight_capture *capture)
{
    return (sight_addr *)(sight_capture_fresh(capture) + capture->fresh);
}

static inline struct sight_machine_leaf *sight_capture_leaf(const struct sight_capture *capture)
{
    return (struct sight_machine_leaf *)(sight_capture_labels(capture) + capture->labels);
}

static inline void *sight_capture_body(const struct sight_capture *capture)
{
    return sight_capture_leaf(capture) + capture->has_leaf;
}
