#include "features/memory/wakes.h"

#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/sandbox.h"

void sight_ask_for_prompt_wakes(void)
{
    prctl(PR_SET_TIMERSLACK, SIGHT_US);

    // From Linux 6.12, a thread with short slices may preempt a busy one as it wakes, instead of waiting for
    // milliseconds. Older kernels ignore the length. This is struct sched_attr, which C libraries lack.
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t slice_ns, deadline_ns, period_ns;
    } attributes = { 0 };
    if (!sight_sandbox_allows(SIGHT_CALLS_SCHEDULING) ||
        syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 ||
        attributes.policy != SCHED_OTHER)
        return;
    attributes.slice_ns = 100 * SIGHT_US;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}
