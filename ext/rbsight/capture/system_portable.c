// The parts of capture/ that differ by system, on POSIX alone: no timers, no signals, and no reading of the
// VM's memory, whose layout is known only for Linux.
#include <sys/mman.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/paging.h"
#include "capture/probe.h"
#include "capture/zeros.h"
#include "os/thread.h"

// Nothing else is locked or called while this is held, so any hook may take it.
static pthread_mutex_t alarm_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t alarm_sounded = PTHREAD_COND_INITIALIZER;

void sight_wake_collector(void)
{
    if (atomic_load_explicit(&sight_shared.alarm, memory_order_relaxed) ||
        atomic_exchange(&sight_shared.alarm, 1))
        return;
    pthread_mutex_lock(&alarm_lock);
    pthread_cond_signal(&alarm_sounded);
    pthread_mutex_unlock(&alarm_lock);
}

void sight_await_alarm(uint64_t deadline_ns)
{
    pthread_mutex_lock(&alarm_lock);
    if (!sight_shared.alarm)
        sight_condition_wait(&alarm_sounded, &alarm_lock, deadline_ns);
    pthread_mutex_unlock(&alarm_lock);
}

void sight_alarm_forked(void)
{
    pthread_mutex_init(&alarm_lock, NULL);
    sight_condition_init(&alarm_sounded);
}

void *sight_zeros_map(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return memory == MAP_FAILED ? NULL : memory;
}

// macOS has no pthread_getcpuclockid.
uint64_t sight_carrier_cpu_ns(const struct sight_carrier *carrier)
{
    return carrier->owner == pthread_self() ? sight_clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
}

uint64_t sight_own_blocks(void)
{
    return SIGHT_BLOCKS_UNKNOWN;
}

struct sight_paging sight_own_paging(void)
{
    return (struct sight_paging){ 0 };
}

uintptr_t sight_interrupted_pc(const void *context)
{
    return 0;
}

bool sight_is_after_page_fault(const void *context)
{
    return false;
}

struct sight_vm *sight_probe_vm(struct sight_error *err)
{
    sight_fail(err, SIGHT_UNSUPPORTED, "this is the portable build");
    return NULL;
}

unsigned sight_timers_set_rate(unsigned rate_hz)
{
    return 0;
}

// clang-format off
void sight_probe_jit(void) {}
void sight_timers_prepare(void) {}
void sight_timers_check(const struct sight_carrier *carrier, uint64_t cpu_ns) {}
void sight_timer_start(struct sight_carrier *carrier) {}
void sight_timer_stop(struct sight_carrier *carrier) {}
void sight_timer_reset(struct sight_carrier *carrier) {}
void sight_watchdog_create(void) {}
void sight_watchdog_delete(void) {}
void sight_watchdog_feed(uint64_t now_ns) {}
void sight_copy_machine_leaf(const void *context, sight_addr saved_pc, struct sight_machine_leaf *leaf) {}
// clang-format on
