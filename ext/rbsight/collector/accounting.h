// Turns samples and waits into events, such that each thread's CPU and wall time is written exactly once.
// Under the collector's lock, for threads that have an log.
#pragma once

#include "collector/thread_log.h"

void sight_ledger_sample(const struct sight_capture *capture, struct sight_named_stack named);
void sight_ledger_wait(const struct sight_capture *capture, struct sight_named_stack named);
// Time for which the thread was seen asleep with the GVL.
void sight_ledger_stall(struct sight_ruby_thread *thread, uint64_t now_ns, uint64_t duration_ns,
                        struct sight_named_stack named);
// For --timeline: the thread's next spell, which lasted until `until_ns`.
void sight_ledger_spell(struct sight_ruby_thread *thread, enum sight_activity activity, uint64_t until_ns,
                        struct sight_named_stack named);

// Writes the thread's wait in progress, if it is in one, up to `now_ns`.
void sight_ledger_settle_wait(struct sight_ruby_thread *thread, uint64_t now_ns);
// Writes what the thread has been doing, up to `now_ns`. At a `boundary` (it ends, or a session starts or
// stops) that includes the remainders that would have gone with its next samples.
void sight_ledger_settle(struct sight_ruby_thread *thread, uint64_t now_ns, bool boundary);

// Without signals, no sample sees a thread that runs without the GVL. Takes up to `most_ns` of its CPU time.
uint64_t sight_ledger_take_unsampled_cpu(struct sight_ruby_thread *thread, uint64_t most_ns);

// All CPU samples so far, and the CPU time that they stand for.
struct sight_usage sight_ledger_usage(void);
