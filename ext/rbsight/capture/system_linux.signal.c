// The parts of cpu.h and shared.h that need Linux, and that a signal handler may reach.
#include "capture/cpu.h"

#include <linux/futex.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/context.h"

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

void sight_await_alarm(uint64_t deadline_ns)
{
    struct timespec deadline = sight_timespec(deadline_ns);
    syscall(SYS_futex, &sight_shared.alarm, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, NULL,
            FUTEX_BITSET_MATCH_ANY);
}

// The code or the stack may end within reach, so the kernel does the copying. That takes as long as the rest
// of a sample, and is spared in a page that it has read before and where the thread now stands.
static bool copy_near_register(uintptr_t address, void *into, size_t size)
{
    enum {
        PAGE_BYTES = 4096
    };
    static _Atomic uintptr_t readable_pages[1024];
    uintptr_t page = address / PAGE_BYTES;
    _Atomic uintptr_t *known = &readable_pages[page % SIGHT_COUNT(readable_pages)];
    if (page && atomic_load_explicit(known, memory_order_relaxed) == page &&
        address % PAGE_BYTES + size <= PAGE_BYTES) {
        memcpy(into, (const void *)address, size);
        return true;
    }
    if (!sight_memory_read(&sight_shared.memory.memory, address, into, size))
        return false;
    atomic_store_explicit(known, page, memory_order_relaxed);
    return true;
}

void sight_copy_machine_leaf(const void *context, sight_addr saved_pc, struct sight_machine_leaf *leaf)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    *leaf = (struct sight_machine_leaf){ .pc = registers.pc, .saved_pc = saved_pc };
#ifdef __aarch64__
    leaf->words[0] = registers.dwarf[30];
#endif
    if (copy_near_register(registers.sp, &leaf->words[1], sizeof leaf->words - sizeof *leaf->words))
        copy_near_register(registers.pc, &leaf->code, sizeof leaf->code);
    else
        leaf->saved_pc = 0;
}

uintptr_t sight_interrupted_pc(const void *context)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    return registers.pc;
}
