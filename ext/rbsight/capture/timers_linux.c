#include "capture/cpu.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

static _Atomic int signal_number;
static _Atomic uint64_t period_ns;

// MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED) in the kernel's posix-timers.h.
static clockid_t cpu_clock_of(pid_t tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6);
}

uint64_t sight_carrier_cpu_ns(const struct sight_carrier *carrier)
{
    return sight_clock_ns(cpu_clock_of(carrier->tid));
}

static bool is_ours(int number)
{
    struct sigaction action;
    return number && sigaction(number, NULL, &action) == 0 && action.sa_sigaction == sight_cpu_signal;
}

bool sight_timers_claim_signal(struct sight_error *err)
{
    // Ruby gives every thread an alternate stack, so a sample cannot be what overflows the real one.
    struct sigaction ours = { .sa_sigaction = sight_cpu_signal,
                              .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK };
    if (is_ours(signal_number))
        return true;
    // Programs count up from the first, and tools such as Valgrind and qemu keep the last few.
    for (int number = SIGRTMAX - 5; number >= SIGRTMIN; number--) {
        struct sigaction old;
        if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL &&
            sigaction(number, &ours, NULL) == 0) {
            signal_number = number;
            return true;
        }
    }
    return sight_fail(err, SIGHT_UNSUPPORTED,
                      "every real-time signal is in use; sample with no_signals instead");
}

// The system calls themselves, since libc's wrappers may allocate.
void sight_timer_start(struct sight_carrier *carrier)
{
    struct {
        union sigval value;
        int signal, notify, tid;
        int padding[11];
    } event = { .signal = signal_number, .notify = SIGEV_THREAD_ID, .tid = carrier->tid };
    event.value.sival_int = (int)(carrier - sight_shared.carriers);
    int timer;
    struct timespec period = sight_timespec(period_ns);
    if (!period_ns)
        return;
    if (syscall(SYS_timer_create, cpu_clock_of(carrier->tid), &event, &timer) != 0) {
        // EINVAL: the thread has ended.
        sight_shared.lost_threads += errno != EINVAL;
        return;
    }
    // A random phase gives a short-lived thread its fair chance of a sample.
    uint64_t random = sight_now_ns();
    struct timespec first = sight_timespec(sight_jitter(&random, period_ns) - period_ns / 2 + 1);
    int old = atomic_exchange(&carrier->timer, timer);
    if (old >= 0)
        syscall(SYS_timer_delete, old);
    syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){ .it_interval = period, .it_value = first },
            NULL);
}

void sight_timer_stop(struct sight_carrier *carrier)
{
    int timer = atomic_exchange(&carrier->timer, -1);
    if (timer >= 0)
        syscall(SYS_timer_delete, timer);
}

void sight_timer_reset(struct sight_carrier *carrier)
{
    sight_timer_stop(carrier);
    if (carrier->thread)
        sight_timer_start(carrier);
}

static void restart_timers(void)
{
    for (uint32_t i = 0; i < sight_shared.carriers_used; i++) {
        struct sight_carrier *carrier = &sight_shared.carriers[i];
        if (carrier->use != SIGHT_SLOT_LIVE)
            continue;
        sight_timer_reset(carrier);
        // Its thread may have ended just before the start.
        if (!carrier->thread)
            sight_timer_reset(carrier);
    }
}

void sight_timers_check_signal(void)
{
    if (!period_ns || is_ours(signal_number))
        return;
    if (!sight_timers_claim_signal(NULL))
        period_ns = 0;
    restart_timers();
}

unsigned sight_timers_set_rate(unsigned rate_hz)
{
    struct timespec resolution = { 0 };
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    uint64_t tick_ns = SIGHT_MAX((uint64_t)resolution.tv_nsec, SIGHT_MS);
    uint64_t wanted_ns = rate_hz ? SIGHT_SECOND / rate_hz : 0;
    // The kernel looks at CPU timers once a tick. A period of just one tick would often miss by a hair.
    bool every_tick = wanted_ns && wanted_ns <= tick_ns;
    wanted_ns = every_tick ? tick_ns / 4 : wanted_ns;
    if (atomic_exchange(&period_ns, wanted_ns) != wanted_ns)
        restart_timers();
    return every_tick ? (unsigned)(SIGHT_SECOND / tick_ns) : rate_hz;
}
