// Which system calls a seccomp filter lets this process make. A filter may kill for one that it forbids, so
// they are tried in a throwaway copy of the process, and only where there is a filter.
#pragma once

#include <stdbool.h>

enum sight_system_calls {
    SIGHT_CALLS_READ_MEMORY, // process_vm_readv
    SIGHT_CALLS_TIMERS,      // timer_create, timer_settime and timer_delete
    SIGHT_CALLS_SCHEDULING,  // sched_getattr and sched_setattr
    SIGHT_CALL_GROUPS,
};

// Context: any thread. The answer is remembered until the process gets another filter.
bool sight_sandbox_allows(enum sight_system_calls calls);
