// Clocks in nanoseconds. Context: signal.
#pragma once

#include <stdint.h>
#include <time.h>

#define SIGHT_US UINT64_C(1000)
#define SIGHT_MS UINT64_C(1000000)
#define SIGHT_SECOND UINT64_C(1000000000)

// 0 when the clock cannot be read, as for a thread that has ended.
static inline uint64_t sight_clock_ns(clockid_t clock)
{
    struct timespec now;
    return clock_gettime(clock, &now) == 0 ? (uint64_t)now.tv_sec * SIGHT_SECOND + (uint64_t)now.tv_nsec : 0;
}

// The clock of every event that a sampler writes.
static inline uint64_t sight_now_ns(void)
{
    return sight_clock_ns(CLOCK_MONOTONIC);
}

static inline struct timespec sight_timespec(uint64_t ns)
{
    return (struct timespec){ .tv_sec = (time_t)(ns / SIGHT_SECOND), .tv_nsec = (long)(ns % SIGHT_SECOND) };
}

// A signal may cut it short. Context: any thread.
static inline void sight_sleep_ns(uint64_t ns)
{
    struct timespec pause = sight_timespec(ns);
    nanosleep(&pause, NULL);
}
