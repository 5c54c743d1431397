// The parts of cpu.h and shared.h that need Linux, and that a signal handler may reach.
#include "capture/cpu.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/context.h"

void (*sight_cpu_signal_forward)(int number, siginfo_t *info, void *context);

uint64_t sight_own_blocks(void)
{
    struct rusage usage;
    return getrusage(RUSAGE_THREAD, &usage) == 0 ? (uint64_t)usage.ru_nvcsw + 1 : 0;
}

void sight_wake_collector(void)
{
    if (!atomic_load_explicit(&sight_shared.alarm, memory_order_relaxed) &&
        !atomic_exchange(&sight_shared.alarm, 1))
        syscall(SYS_futex, &sight_shared.alarm, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

void sight_watchdog_feed(uint64_t now_ns)
{
    int timer = sight_shared.watchdog - 1;
    if (timer < 0)
        return;
    uint64_t due_ns = now_ns + sight_shared.watchdog_delay_ns;
    uint64_t was_due_ns = atomic_exchange(&sight_shared.watchdog_due_ns, due_ns);
    // Setting a timer withdraws its signal, and a collector that slept on would take its lateness for a stop.
    if (was_due_ns && was_due_ns < now_ns && !sight_shared.watchdog_missed_ns) {
        sight_shared.watchdog_missed_ns = was_due_ns;
        sight_wake_collector();
    }
    syscall(SYS_timer_settime, timer, TIMER_ABSTIME,
            &(struct itimerspec){ .it_value = sight_timespec(due_ns) }, NULL);
}

void sight_await_alarm(uint64_t deadline_ns)
{
    struct timespec deadline = sight_timespec(deadline_ns);
    syscall(SYS_futex, &sight_shared.alarm, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

// The kernel does the copying, since the code or the stack may end within reach.
void sight_copy_machine_leaf(const void *context, sight_addr saved_pc, struct sight_machine_leaf *leaf)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    *leaf = (struct sight_machine_leaf){ .pc = registers.pc, .saved_pc = saved_pc };
#ifdef __aarch64__
    leaf->words[0] = registers.dwarf[30];
#endif
    const struct sight_read reads[] = {
        { registers.sp, &leaf->words[1], sizeof leaf->words - sizeof *leaf->words },
        { registers.pc, &leaf->code, sizeof leaf->code },
    };
    struct sight_memory *memory = &sight_shared.memory.memory;
    if (!memory->read_many(memory, reads, SIGHT_COUNT(reads)))
        leaf->saved_pc = 0;
}

uintptr_t sight_interrupted_pc(const void *context)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    return registers.pc;
}

void sight_cpu_signal(int number, siginfo_t *info, void *context)
{
    if (info->si_code != SI_TIMER) {
        if (sight_cpu_signal_forward)
            sight_cpu_signal_forward(number, info, context);
        return;
    }
    uint32_t index = (uint32_t)info->si_value.sival_int;
    struct sight_carrier *carrier = index < sight_shared.carriers_used ? &sight_shared.carriers[index] : NULL;
    int saved_errno = errno;
    if (info->si_value.sival_int == SIGHT_WATCHDOG_VALUE) {
        // Two threads that fed it at once may have left it set to the earlier time.
        uint64_t now_ns = sight_now_ns();
        if (now_ns < sight_shared.watchdog_due_ns)
            sight_watchdog_feed(now_ns);
        sight_wake_collector();
    }
    // The signal of a deleted timer may name a slot that another thread has taken since.
    if (carrier && carrier->timer == info->si_timerid) {
        atomic_store_explicit(&sight_shared.tick_seen_ns, sight_now_ns(), memory_order_relaxed);
        sight_cpu_sample(carrier, context, (struct sight_capture_request){ 0 });
        carrier->signalled_cpu_ns = carrier->charged_cpu_ns;
    }
    errno = saved_errno;
}
