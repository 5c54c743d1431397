// The handler of the timers' signal.
#include "capture/cpu.h"

#include <errno.h>

#include "base/clock.h"

void (*sight_cpu_signal_forward)(int number, siginfo_t *info, void *context);

// What the kernel takes to raise, deliver and return from a signal, which no clock of ours can see. This is
// what `perf` shows in a web application.
static const uint64_t delivery_ns = 7 * SIGHT_US;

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
        sight_shared.overhead_ns += delivery_ns;
    }
    errno = saved_errno;
}
