#include "os/thread.h"

#include "base/array.h"
#include "base/clock.h"

void sight_thread_set_name(const char *name)
{
}

pid_t sight_thread_id(void)
{
    return 0;
}

void sight_condition_init(pthread_cond_t *condition)
{
    pthread_cond_init(condition, NULL);
}

// On macOS a condition has no clock but the time of day.
void sight_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    uint64_t now_ns = sight_now_ns();
    struct timespec deadline =
        sight_timespec(sight_clock_ns(CLOCK_REALTIME) + SIGHT_EXCESS(deadline_ns, now_ns));
    pthread_cond_timedwait(condition, lock, &deadline);
}
