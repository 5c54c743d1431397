#include "capture/cpu.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/procfs.h"
#include "os/sandbox.h"

// glibc and musl keep this signal for themselves, so their sigaction, signal and sigprocmask refuse it, and
// no program can reset, trap, ignore or block it by sweeping over all signals. Any other could end the
// process once it was reset. Their own handlers, for setuid and pthread_cancel, pass over what a timer sends.
enum {
    SIGNAL = 33
};

// The kernel's struct sigaction.
struct action {
    void (*handler)(int number, siginfo_t *info, void *context);
    unsigned long flags;
    void (*restorer)(void);
    uint64_t mask;
};

static _Atomic uint64_t period_ns, kernel_tick_ns;

// MAKE_THREAD_CPUCLOCK(tid, CPUCLOCK_SCHED) in the kernel's posix-timers.h.
static clockid_t cpu_clock_of(pid_t tid)
{
    return (clockid_t)(~(unsigned)tid << 3 | 6);
}

uint64_t sight_carrier_cpu_ns(const struct sight_carrier *carrier)
{
    return sight_clock_ns(cpu_clock_of(carrier->tid));
}

static struct action action_of(int number)
{
    struct action action = { 0 };
    syscall(SYS_rt_sigaction, number, NULL, &action, sizeof action.mask);
    return action;
}

static void give_up(const char *trouble)
{
    sight_shared.signal_trouble = trouble;
    sight_wake_collector();
}

static bool handler_is_in_place(void)
{
    if (action_of(SIGNAL).handler == sight_cpu_signal)
        return true;
    give_up(SIGHT_NOTE_SAFEPOINTS ": the program has replaced the handler of the profiler's signal.");
    return false;
}

static void install_handler(void)
{
    enum {
        HAS_RESTORER = 0x04000000
    };
    struct action theirs = action_of(SIGNAL);
    if (theirs.flags & SA_SIGINFO && (uintptr_t)theirs.handler > (uintptr_t)SIG_IGN)
        sight_cpu_signal_forward = theirs.handler;
    // The way back from a handler is the C library's, and Ruby has installed this one through it.
    struct action model = action_of(SIGSEGV);
    // Ruby gives every thread an alternate stack, so a sample cannot be what overflows the real one.
    struct action ours = { sight_cpu_signal,
                           SA_SIGINFO | SA_RESTART | SA_ONSTACK | (model.flags & HAS_RESTORER),
                           model.restorer, 0 };
    syscall(SYS_rt_sigaction, SIGNAL, &ours, NULL, sizeof ours.mask);
}

void sight_timers_prepare(void)
{
    // Only once: a handler that was installed since may pass signals on to ours.
    static bool installed;
    sight_shared.signal_trouble = NULL;
    if (!sight_sandbox_allows(SIGHT_CALLS_TIMERS)) {
        give_up(SIGHT_NOTE_SAFEPOINTS ": a seccomp filter forbids timers.");
        return;
    }
    if (!installed)
        install_handler();
    installed = true;
    handler_is_in_place();
}

// The system calls themselves, since libc's wrappers may allocate. -1 with errno on failure.
static int create_timer(clockid_t clock, pid_t tid, int value)
{
    struct {
        union sigval value;
        int signal, notify, tid;
        int padding[11];
    } event = { .value.sival_int = value, .signal = SIGNAL, .notify = SIGEV_THREAD_ID, .tid = tid };
    int timer;
    return syscall(SYS_timer_create, clock, &event, &timer) == 0 ? timer : -1;
}

void sight_alarm_forked(void)
{
    sight_shared.watchdog = 0;
}

void sight_watchdog_create(void)
{
    sight_shared.watchdog_due_ns = sight_shared.watchdog_missed_ns = 0;
    if (!sight_shared.signal_trouble)
        sight_shared.watchdog =
            create_timer(CLOCK_MONOTONIC, (pid_t)syscall(SYS_gettid), SIGHT_WATCHDOG_VALUE) + 1;
    sight_watchdog_feed(sight_now_ns());
}

void sight_watchdog_delete(void)
{
    int timer = atomic_exchange(&sight_shared.watchdog, 0) - 1;
    if (timer >= 0)
        syscall(SYS_timer_delete, timer);
}

// As if the timer had always been running, so that a thread's first moments have the same chance of a sample
// as any others. Its phase is random, and it may have expired since the last tick and be about to be noticed.
static uint64_t first_expiry_ns(void)
{
    uint64_t tick_seen_ns = sight_shared.tick_seen_ns;
    uint64_t now_ns = sight_now_ns();
    uint64_t since_tick_ns = (now_ns - tick_seen_ns) % kernel_tick_ns;
    uint64_t phase_ns = sight_jitter(&now_ns, period_ns) - period_ns / 2;
    return period_ns < kernel_tick_ns ? SIGHT_US : SIGHT_MAX(SIGHT_EXCESS(phase_ns, since_tick_ns), SIGHT_US);
}

void sight_timer_start(struct sight_carrier *carrier)
{
    struct timespec period = sight_timespec(period_ns);
    if (!period_ns || sight_shared.signal_trouble)
        return;
    int timer =
        create_timer(cpu_clock_of(carrier->tid), carrier->tid, (int)(carrier - sight_shared.carriers));
    if (timer < 0) {
        // EINVAL: the thread has ended.
        if (errno != EINVAL)
            give_up(SIGHT_NOTE_SAFEPOINTS
                    ": the kernel refused a timer. Is `ulimit -i` lower than the number "
                    "of threads?");
        return;
    }
    carrier->signalled_cpu_ns = carrier->charged_cpu_ns;
    struct timespec first = sight_timespec(first_expiry_ns());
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

static bool is_blocked(pid_t tid)
{
    struct sight_buffer status = { 0 };
    sight_procfs_take(sight_procfs_open("self/task/%d/status", tid), &status);
    uint64_t blocked = strtoull(sight_procfs_after(sight_buffer_string(&status), "\nSigBlk:"), NULL, 16);
    sight_buffer_deinit(&status);
    return blocked >> (SIGNAL - 1) & 1;
}

// The signal is also blocked inside its own handler, where a thread may be waiting for a CPU.
static bool stays_blocked(const struct sight_carrier *carrier, uint64_t cpu_ns)
{
    static struct {
        pid_t tid;
        uint64_t cpu_ns;
    } first_seen;
    if (!is_blocked(carrier->tid))
        return false;
    if (first_seen.tid == carrier->tid && first_seen.cpu_ns > carrier->signalled_cpu_ns)
        return cpu_ns > first_seen.cpu_ns + 10 * SIGHT_MS;
    first_seen.tid = carrier->tid;
    first_seen.cpu_ns = cpu_ns;
    return false;
}

// A long system call holds a signal back too, so lateness alone counts only after seconds.
void sight_timers_check(const struct sight_carrier *carrier, uint64_t cpu_ns)
{
    uint64_t late_ns = SIGHT_EXCESS(cpu_ns, carrier->signalled_cpu_ns + 2 * period_ns);
    if (carrier->timer < 0 || carrier->muted || late_ns < 50 * SIGHT_MS || !handler_is_in_place())
        return;
    if (stays_blocked(carrier, cpu_ns))
        give_up(SIGHT_NOTE_SAFEPOINTS ": the program has blocked the profiler's signal.");
    else if (late_ns > 5 * SIGHT_SECOND)
        give_up(SIGHT_NOTE_SAFEPOINTS ": this system's CPU timers send no signal.");
}

unsigned sight_timers_set_rate(unsigned rate_hz)
{
    struct timespec resolution = { 0 };
    clock_getres(CLOCK_MONOTONIC_COARSE, &resolution);
    uint64_t tick_ns = SIGHT_MAX((uint64_t)resolution.tv_nsec, SIGHT_MS);
    kernel_tick_ns = tick_ns;
    uint64_t wanted_ns = rate_hz ? SIGHT_SECOND / rate_hz : 0;
    // The kernel looks at CPU timers once a tick. A period of just one tick would often miss by a hair.
    bool every_tick = wanted_ns && wanted_ns <= tick_ns;
    uint64_t longest_gap_ns = every_tick ? tick_ns : (wanted_ns + tick_ns - 1) / tick_ns * tick_ns;
    sight_shared.watchdog_delay_ns = SIGHT_MAX(longest_gap_ns + SIGHT_MS, SIGHT_WATCHDOG_NS);
    wanted_ns = every_tick ? tick_ns / 4 : wanted_ns;
    if (atomic_exchange(&period_ns, wanted_ns) != wanted_ns)
        restart_timers();
    return every_tick ? (unsigned)(SIGHT_SECOND / tick_ns) : rate_hz;
}
