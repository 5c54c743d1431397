// The two things that differ between Rubies and sandboxes: how the threads' states become known, and how
// their stacks do. A function needs the collector's lock, unless it says otherwise.
#pragma once

#include "collector/collector.h"

struct sight_state_source {
    const char *note; // for the report; may be NULL
    // Context: gvl.
    void (*start)(void);
    void (*stop)(void);
    // Says that a thread which was there before the sampler is in `phase`.
    void (*join)(struct sight_ruby_thread *thread, enum sight_phase phase, uint64_t now_ns);
    // Looks for what nothing reports. Returns how soon it wants to again, or 0 when it is in no hurry.
    uint64_t (*poll)(struct sight_collector *collector, uint64_t now_ns);
    // The same before a boundary, where only polls tell the states. Otherwise NULL.
    uint64_t (*catch_up)(struct sight_collector *collector, uint64_t now_ns);
    // Writes the time that the thread has been without the GVL, up to `now_ns`.
    void (*settle)(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns,
                   bool boundary);
};

// Ruby's GVL hooks from 3.2 on (hooked_states.c), and polling before (polled_states.c).
const struct sight_state_source *sight_state_source_for(bool knows_layout);

struct sight_stack_source {
    // Context: gvl.
    void (*start)(void);
    // Asks for a CPU sample of the main Ractor's `holder` at its next safepoint, which sends no signal.
    void (*ask)(struct sight_names *names, const struct sight_ruby_thread *holder);
    // Context: the hook that resumes `thread`. False when the wait is lost.
    bool (*push_wait)(struct sight_ruby_thread *thread, const struct sight_capture_request *request,
                      const struct sight_wait_body *body);
    // Context: gvl, on `thread`. As sight_capture_begin.
    struct sight_capture *(*begin)(struct sight_ruby_thread *thread,
                                   const struct sight_capture_request *request);
    // Names a stack that was captured in any of these ways.
    struct sight_place (*name)(struct sight_names *names, const struct sight_raw_stack *raw);
    // Context: the GC, while it marks. May be NULL.
    void (*mark)(void);
    // Context: gvl, as a session starts or stops. Asks Ruby about the threads that the collector cannot read.
    // It may raise, and may run other threads, so it takes a function for the collector. May be NULL.
    void (*survey)(struct sight_collector *(*current)(void));
};

// Copies of the VM's control frames; and Ruby's public API, which works on a Ruby that nobody has seen yet.
extern const struct sight_stack_source sight_layout_stacks, sight_public_stacks;
