#include "features/crash/crash.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/version.h"
#include "capture/shared.h"
#include "os/context.h"

static const uint64_t REPORT_PATIENCE_NS = 5 * SIGHT_SECOND;
// The collector may be waiting for a lock that the crashing thread holds.
static const uint64_t FLUSH_PATIENCE_NS = SIGHT_SECOND;

const struct sight_crash_setup *_Atomic sight_crash_setup;
struct sight_earlier_handler sight_earlier_handlers[SIGSEGV + 1];

// These two hold a pid, so that a forked child starts afresh. A process leaves one report.
static _Atomic pid_t claimed_by, finished_by;
static struct sight_crash crash = { .version = SIGHT_VERSION }; // too big for Ruby's signal stack

// Whether Ruby's handler will raise SystemStackError: check_stack_overflow in signal.c.
static bool is_stack_overflow(const siginfo_t *info, const void *context)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    uint64_t fault_page = (uintptr_t)info->si_addr / 4096;
    uint64_t sp_page = registers.sp / 4096;
#if defined(__x86_64__)
    uint64_t bp_page = registers.dwarf[6] / 4096;
    return sp_page == fault_page || sp_page == fault_page + 1 ||
           (sp_page <= fault_page && fault_page <= bp_page);
#else
    // There Ruby asks whether the fault is just beyond the stack's end, which it then is also near sp.
    return fault_page + 16 >= sp_page && fault_page <= sp_page + 256;
#endif
}

static char *append_text(char *at, const char *text)
{
    while ((*at = *text++))
        at++;
    return at;
}

static char *append_number(char *at, uint64_t number)
{
    char digits[21] = { 0 };
    char *first = digits + sizeof digits - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    return append_text(at, first);
}

static void describe(const siginfo_t *info, const void *context, const struct sight_crash_setup *setup)
{
    sight_context_registers(context, &crash.registers);
    crash.time_ns = sight_now_ns();
    crash.fault_address = (uintptr_t)info->si_addr;
    crash.vm = setup->vm;
    crash.pid = (pid_t)syscall(SYS_getpid);
    crash.tid = (pid_t)syscall(SYS_gettid);
    crash.sender = info->si_pid;
    crash.signal = info->si_signo;
    crash.code = info->si_code;
    // With the time, since in a container every run has the same pid.
    char *at = append_text(append_text(crash.path, setup->directory), "/crash-");
    at = append_text(append_number(at, (uint64_t)crash.pid), "-");
    append_text(append_number(at, sight_clock_ns(CLOCK_REALTIME) / SIGHT_SECOND), ".rbsight");
}

// False once the time is up.
static bool pause_briefly(uint64_t deadline_ns)
{
    struct timespec pause = sight_timespec(2 * SIGHT_MS);
    syscall(SYS_nanosleep, &pause, NULL);
    return sight_now_ns() < deadline_ns;
}

static bool has_ended(pid_t copy)
{
    return copy < 0 || syscall(SYS_wait4, copy, NULL, WNOHANG | __WCLONE, NULL) != 0;
}

static void write_report(const siginfo_t *info, const void *context)
{
    const struct sight_crash_setup *setup = sight_crash_setup;
    describe(info, context, setup);
    pid_t copy = sight_crash_freeze(&crash, setup);
    uint32_t ticket = sight_ask_for_flush();
    while (!sight_flush_served(ticket) && pause_briefly(crash.time_ns + FLUSH_PATIENCE_NS))
        continue;
    // After that they go on by themselves.
    while (!has_ended(copy) && pause_briefly(crash.time_ns + REPORT_PATIENCE_NS))
        continue;
}

// True for the thread that wrote it. Others wait, since their signal would end the process too soon.
static bool report_once(const siginfo_t *info, const void *context)
{
    uint64_t all = UINT64_MAX;
    uint64_t mask;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &all, &mask, sizeof mask);
    pid_t pid = (pid_t)syscall(SYS_getpid);
    bool first = atomic_exchange(&claimed_by, pid) != pid;
    if (first) {
        write_report(info, context);
        finished_by = pid;
    }
    uint64_t deadline_ns = sight_now_ns() + REPORT_PATIENCE_NS;
    while (finished_by != pid && claimed_by == pid && pause_briefly(deadline_ns))
        continue;
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof mask);
    return first;
}

static void call_heir(const struct sight_earlier_handler *earlier, siginfo_t *info, void *context)
{
    if (earlier->action.sa_flags & SA_SIGINFO)
        earlier->action.sa_sigaction(info->si_signo, info, context);
    else
        earlier->action.sa_handler(info->si_signo);
}

// The signal comes again when this handler returns, with the same registers and with no frame of ours on the
// stack. So Ruby's [BUG] text and the core dump are as they would have been.
static void step_aside(const struct sight_earlier_handler *earlier, siginfo_t *info)
{
    sigaction(info->si_signo, &earlier->action, NULL);
    long pid = syscall(SYS_getpid);
    long tid = syscall(SYS_gettid);
    if (syscall(SYS_rt_tgsigqueueinfo, pid, tid, info->si_signo, info) != 0 && info->si_code <= 0)
        syscall(SYS_tgkill, pid, tid, info->si_signo);
}

// abort() ends the process even when its signal is handled or ignored.
static bool is_abort(const siginfo_t *info)
{
    return info->si_signo == SIGABRT && info->si_code == SI_TKILL && info->si_pid == syscall(SYS_getpid);
}

// Only calling such a handler tells whether the signal is fatal, and a fatal one may not return. So the first
// signal gets a report, which is withdrawn if the handler comes back and has left ours in place.
static void consult_heir(struct sight_earlier_handler *earlier, siginfo_t *info, void *context)
{
    bool reported = (!earlier->recovers || is_abort(info)) && report_once(info, context);
    if (earlier->action.sa_flags & SA_RESETHAND) {
        step_aside(earlier, info);
        return;
    }
    call_heir(earlier, info, context);
    struct sigaction now;
    if (!reported || is_abort(info) || sigaction(info->si_signo, NULL, &now) != 0 ||
        now.sa_sigaction != sight_crash_signal)
        return;
    syscall(SYS_unlinkat, AT_FDCWD, crash.path, 0);
    earlier->recovers = true;
    finished_by = 0;
    claimed_by = 0;
}

void sight_crash_signal(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    struct sight_earlier_handler *earlier = &sight_earlier_handlers[number];
    bool may_overflow = earlier->kind != SIGHT_HANDLER_KERNEL && number != SIGABRT && number != SIGFPE;
    if (may_overflow && is_stack_overflow(info, context) && sight_crash_setup->on_ruby_thread()) {
        call_heir(earlier, info, context);
    } else if (earlier->kind == SIGHT_HANDLER_OTHER) {
        consult_heir(earlier, info, context);
    } else if (earlier->action.sa_handler != SIG_IGN || info->si_code > 0 || is_abort(info)) {
        report_once(info, context);
        step_aside(earlier, info);
    }
    errno = saved_errno;
}
