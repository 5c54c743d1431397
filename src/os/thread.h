// Threads of the profiler's own, inside someone else's process.
#pragma once

#include <pthread.h>

#include "base/error.h"

// The thread blocks all signals, so that none meant for the program can land on it.
bool sight_thread_spawn(pthread_t *thread, void *(*run)(void *argument), void *argument,
                        struct sight_error *err);
