// Turns waits into events, and sees to it that each thread's CPU and wall time is written exactly once.
// The threads must have a log.
#pragma once

#include "collector/thread_log.h"

void sight_account_wait(struct sight_collector *collector, const struct sight_capture *capture,
                        struct sight_place place);
// For --timeline: the thread's next spell, which lasted until `until_ns`.
void sight_account_spell(struct sight_collector *collector, struct sight_ruby_thread *thread,
                         enum sight_activity activity, uint64_t until_ns, struct sight_place place);

// Writes the thread's wait in progress, if it is in one, up to `now_ns`.
void sight_account_open_wait(struct sight_collector *collector, struct sight_ruby_thread *thread,
                             uint64_t now_ns);
// Writes what the thread has been doing, up to `now_ns`. At a `boundary` (it ends, or a session starts or
// stops) that includes the remainders that would have gone with its next samples.
void sight_account_settle(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          uint64_t now_ns, bool boundary);

// Without signals, no sample sees a thread that runs without the GVL. Takes up to `most_ns` of its CPU time.
uint64_t sight_take_unsampled_cpu(struct sight_ruby_thread *thread, uint64_t most_ns);
