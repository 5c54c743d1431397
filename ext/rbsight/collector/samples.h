// Turns CPU samples into events. Each weighs what the thread's totals have gained since the one before.
//
// The first would then weigh too little, and the last, which gets the remainder, too much: in a thread, a
// fork or a session that lasts a few samples, its last method would get twice the time of its first. So the
// first samples are held back, the first of them is given a whole interval, and all are scaled to the total.
//
// A thread that is shorter than an interval has one sample or none. That sample stands for a whole interval,
// so what its own thread cannot use of it goes to unsampled threads that ran the same block.
#pragma once

#include "collector/thread_log.h"

void sight_account_sample(struct sight_collector *collector, const struct sight_capture *capture,
                          struct sight_place place);
// Writes the held samples if they have waited long enough.
void sight_samples_settle(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns);
// Writes all of the thread's CPU time, and its time with the GVL. Its next samples are first ones again.
void sight_samples_finish(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns);
