// Explains the time that a thread spends off its CPU although no hook says that it waits: it is starved of a
// CPU, asleep in C code with the GVL (a stall), or its whole process is stopped. Threads must have a log.
#pragma once

#include "collector/thread_log.h"

// For a thread that was there before the sampler: what it has waited so far is not to be claimed.
void sight_forget_starved(struct sight_ruby_thread *thread);
// Takes up to `most_ns` of what the kernel has counted as the thread's waiting for a CPU until `time_ns`.
uint64_t sight_claim_starved(struct sight_ruby_thread *thread, uint64_t time_ns, uint64_t most_ns);
// The same for the wakes at the ends of so many waits, which share what nothing else has claimed.
uint64_t sight_claim_starved_wakes(struct sight_ruby_thread *thread, uint64_t time_ns, uint64_t wakes,
                                   uint64_t most_ns);

// A polled time with the GVL lags behind the samples. What they lack for that reason is no stall's.
static inline uint64_t sight_wall_owed_ns(const struct sight_thread_log *log)
{
    return log->wall_balance_ns < 0 ? (uint64_t)-log->wall_balance_ns : 0;
}

// Writes what it can explain of `gap_ns`, for which the thread has held the GVL and used no CPU before its
// sample at `place`. Returns how much of the gap it has taken.
uint64_t sight_account_gap(struct sight_collector *collector, const struct sight_capture *sample,
                           struct sight_place place, uint64_t gap_ns);
// Takes what a poll has found of a thread whose CPU clock stood at `cpu_ns`: a stall at `place`, or with NULL
// none.
void sight_account_stall(struct sight_collector *collector, struct sight_ruby_thread *thread, uint64_t now_ns,
                         uint64_t cpu_ns, const struct sight_place *place);

// Context: the collector's thread. It should have woken at `due_ns`; if it is late, was not starved, and no
// thread was sampled meanwhile, the process was stopped.
void sight_notice_pause(struct sight_collector *collector, uint64_t due_ns, uint64_t now_ns);
// For how much of that time the process was stopped.
uint64_t sight_paused_ns(const struct sight_collector *collector, uint64_t from_ns, uint64_t until_ns);
