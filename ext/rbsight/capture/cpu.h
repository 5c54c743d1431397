// CPU samples: a timer on each native thread's CPU clock sends it a signal. Such a timer only runs while its
// thread does, and Linux delivers it on the way back to user code, so no system call is interrupted. The
// portable build has no timers, and takes all samples at safepoints.
#pragma once

#include <signal.h>

#include "capture/capture.h"

// What a timer's signal carries in place of the index of a carrier.
#define SIGHT_WATCHDOG_VALUE (-1)

// Context: signal, on the thread. `context` is NULL at a safepoint, where `request` may name a leaf.
void sight_cpu_sample(struct sight_carrier *carrier, void *context, struct sight_capture_request request);
// Context: signal. Where in the machine's code it has interrupted the thread.
uintptr_t sight_interrupted_pc(const void *context);
void sight_cpu_signal(int number, siginfo_t *info, void *context);
// Context: signal. Copies what vm/jit needs to find the line of a compiled frame.
void sight_copy_machine_leaf(const void *context, sight_addr saved_pc, struct sight_machine_leaf *leaf);

// The C library's own handler of that signal, which gets all that no timer has sent.
extern void (*sight_cpu_signal_forward)(int number, siginfo_t *info, void *context);

// The rest: under the collector's lock. What keeps signals from coming is put in `signal_trouble`.

// Installs the handler, for good, since a timer's last signal may come late. Due once the process has started
// a thread.
void sight_timers_prepare(void);
// Finds out why a native thread that has used `cpu_ns` by now has had no signal for long, if so.
void sight_timers_check(const struct sight_carrier *carrier, uint64_t cpu_ns);
// Sets all timers, present and future; 0 stops them. Returns the rate that they can deliver.
unsigned sight_timers_set_rate(unsigned rate_hz);

// Context: the collector's thread. Sleeps until sight_wake_collector or the deadline.
void sight_await_alarm(uint64_t deadline_ns);
// Context: a forked child, before it does anything else.
void sight_alarm_forked(void);
// Context: the collector's thread, which the watchdog's signal then wakes.
void sight_watchdog_create(void);
void sight_watchdog_delete(void);

// Context: a VM hook.
void sight_timer_start(struct sight_carrier *carrier);
void sight_timer_stop(struct sight_carrier *carrier);
// Stops it, and starts it again if a thread is bound to the carrier by then.
void sight_timer_reset(struct sight_carrier *carrier);
// 0 once the thread has ended, and for any but the caller where only a thread's own clock can be read.
uint64_t sight_carrier_cpu_ns(const struct sight_carrier *carrier);
