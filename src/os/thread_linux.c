#include "os/thread.h"

#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

void sight_thread_set_name(const char *name)
{
    prctl(PR_SET_NAME, name);
}

pid_t sight_thread_id(void)
{
    return (pid_t)syscall(SYS_gettid);
}

void sight_condition_init(pthread_cond_t *condition)
{
    pthread_condattr_t monotonic;
    pthread_condattr_init(&monotonic);
    pthread_condattr_setclock(&monotonic, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &monotonic);
    pthread_condattr_destroy(&monotonic);
}

void sight_condition_wait(pthread_cond_t *condition, pthread_mutex_t *lock, uint64_t deadline_ns)
{
    struct timespec deadline = sight_timespec(deadline_ns);
    pthread_cond_timedwait(condition, lock, &deadline);
}
