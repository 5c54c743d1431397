#include "os/thread.h"

#include <signal.h>
#include <string.h>

enum {
    STACK_BYTES = 4 << 20 // musl's default is too small for libdw
};

bool sight_thread_spawn(pthread_t *thread, void *(*run)(void *argument), void *argument,
                        struct sight_error *err)
{
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(thread, &attributes, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return !failure ||
           sight_fail(err, SIGHT_SYSTEM, "cannot start the profiler's thread: %s", strerror(failure));
}
