// Decides when allocations are looked at. Even an empty hook adds half to the cost of allocation-heavy code,
// so it is set only for windows. These are drawn from the sequence of allocations, not from time: the
// sequence is cut into stretches, and of each one's equal parts one is picked. So every allocation has a
// known chance, however fast or periodic the code. Context: gvl.
#pragma once

#include "features/memory/ruby_versions.h"

struct sight_window {
    uint64_t start, end; // in Ruby's count of allocations
    uint64_t weight;     // how many allocations each one in it stands for
    uint64_t stride;     // one in so many of them is worth a sample
    uint64_t thinning;   // but only one in so many is looked at, which multiplies the stride
    bool is_sparse;      // so sites whose objects survive deserve more
    uint64_t repays;     // how much of the weight is for windows that were missed
};

struct sight_windows {
    uint64_t allocations; // kept up to date by the hook, while it is set
    struct sight_window current;
};

extern struct sight_windows sight_windows;

// Context: any thread. `effort`, above 0 and up to 1, scales the windows and the samples of a second, and so
// their cost. `density`, likewise, scales the samples alone. Due before the start.
void sight_windows_set_effort(double effort, double density);
// `every` is the stride of one endless window, or 0. `missed` is told at a safepoint of allocations that a C
// method has just made while the hook could not be set. False when Ruby has no room for a job.
bool sight_windows_start(struct sight_hook *hook, uint64_t every, void (*missed)(uint64_t allocations));
void sight_windows_stop(void);
// Context: the hook, at the end of the current window. `change`, from 0 to 1, is how much it differed from
// the one before.
void sight_windows_advance(double change);
// Context: the hook, now and then. While it is set the collector does not poll, and a program that has slowed
// down could take seconds to reach a window that was planned for its earlier speed.
void sight_windows_check_age(uint64_t now_ns);
// At a safepoint, about once a second.
void sight_windows_review(void);
// As a session starts or stops: the allocations whose windows were missed, which no later one can stand in
// for.
uint64_t sight_windows_take_owed(void);
// Context: the collector. Returns how long after `now_ns` it must be called again, or 0.
uint64_t sight_windows_poll(uint64_t now_ns);
