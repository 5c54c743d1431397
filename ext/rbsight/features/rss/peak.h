// Gives each rise of the peak RSS to the next sample of a thread that has had page faults. Under the
// collector's lock.
#pragma once

#include "collector/collector.h"

struct sight_peak {
    uint64_t claimed_bytes; // how much of it has been written, or was there before
    uint64_t bytes_per_fault;
    // What getrusage gives includes the peak of the program that this one replaced by exec. While that is the
    // higher, it hides ours.
    uint64_t hidden_below_bytes;
    uint64_t unhidden_bytes, unhidden_ns; // ours, as /proc last gave it
};

// Context: any thread.
void sight_peak_init(struct sight_peak *peak);
// Takes a CPU sample.
void sight_peak_collect(struct sight_peak *peak, struct sight_collector *collector,
                        const struct sight_capture *capture, struct sight_place place);
