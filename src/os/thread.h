// Threads of the profiler's own, inside someone else's process.
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

// The thread blocks all signals, so that none meant for the program can land on it.
bool sight_thread_spawn(pthread_t *thread, void *(*run)(void *argument), void *argument,
                        struct sight_error *err);
// Names the calling thread, where the system can.
void sight_thread_set_name(const char *name);
// The kernel's number for the calling thread, or 0 where threads have none. Context: any thread.
pid_t sight_thread_id(void);

// A condition whose waits end at a time of sight_now_ns.
void sight_condition_init(pthread_cond_t *condition);
void sight_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns);
