#include "capture/shared.h"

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

bool sight_flush_served(uint32_t ticket)
{
    return !sight_shared.running || (int32_t)(sight_shared.flushes_done - ticket) >= 0;
}
