// Keeps --heap to a few percent of the process's CPU time. What a sample costs depends on the program: a deep
// stack that has not been seen before takes ten times as long as a shallow one. Under the collector's lock.
#pragma once

#include "profile/event.h"

struct sight_thrift {
    double share;     // of the usual samples that can be afforded: above 0, and up to 1
    double credit_ns; // of CPU time, which may be spent beyond the aim
    struct sight_usage seen;
};

// `usage` is the process's so far. A `fresh` start has credit, so a short session is sampled in full.
void sight_thrift_start(struct sight_thrift *thrift, struct sight_usage usage, bool fresh);
// About once a second.
void sight_thrift_review(struct sight_thrift *thrift, struct sight_usage usage);
