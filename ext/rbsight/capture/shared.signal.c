#include "capture/shared.h"

#include <linux/futex.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

struct sight_shared sight_shared;

uint64_t sight_carrier_charge(struct sight_carrier *carrier, struct sight_ruby_thread *thread,
                              uint64_t cpu_ns)
{
    uint64_t charged_ns = carrier->charged_cpu_ns;
    while (charged_ns < cpu_ns) {
        if (atomic_compare_exchange_weak(&carrier->charged_cpu_ns, &charged_ns, cpu_ns)) {
            thread->cpu_ns += cpu_ns - charged_ns;
            return cpu_ns - charged_ns;
        }
    }
    return 0;
}

bool sight_is_scheduled(const struct sight_ruby_thread *thread)
{
    return thread->address &&
           sight_load_word(thread->ractor, (intptr_t)sight_shared.holder_offset) == thread->address;
}

void sight_undo_release(struct sight_ruby_thread *thread)
{
    uint64_t from_ns = atomic_exchange(&thread->open_ns, 0);
    if (!from_ns)
        return;
    thread->held -= (int64_t)from_ns;
    thread->phase = SIGHT_PHASE_HOLDING;
}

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

uint32_t sight_ask_for_flush(void)
{
    uint32_t ticket = ++sight_shared.flushes_asked;
    sight_wake_collector();
    return ticket;
}

bool sight_flush_served(uint32_t ticket)
{
    return !sight_shared.running || (int32_t)(sight_shared.flushes_done - ticket) >= 0;
}
