// Adds what memory profiling does on the program's own threads to the overhead that reports show and that the
// budget steers by. Context: gvl, the GC included.
#pragma once

#include "base/clock.h"
#include "capture/shared.h"

// For a step of microseconds, which stands for `times` like it. Any longer, and the thread was off its CPU.
static inline void sight_cost_of_step(uint64_t began_ns, uint64_t times)
{
    sight_shared.overhead_ns += SIGHT_MIN(sight_now_ns() - began_ns, 40 * SIGHT_US) * times;
}

// For work of any length. This clock is a system call.
static inline void sight_cost_of_running(void (*work)(void))
{
    uint64_t began_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    work();
    sight_shared.overhead_ns += sight_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
}
