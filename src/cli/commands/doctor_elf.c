#include "cli/commands/doctor.h"

#include <errno.h>
#include <linux/capability.h>
#include <unistd.h>

#include "os/memory.h"
#include "os/process.h"

bool sight_doctor_check_outside(struct sight_buffer *facts, struct sight_error *err)
{
    struct sight_process_memory self;
    sight_process_memory_init(&self, getpid());
    int copy;
    if (!sight_memory_read(&self.memory, (uintptr_t)&self.pid, &copy, sizeof copy)) {
        errno = self.last_errno;
        sight_fail_errno(err, "process_vm_readv does not work here");
        return sight_advise(err, "In a container, add the SYS_PTRACE capability.");
    }
    uint64_t scope = sight_ptrace_scope();
    bool capable = sight_has_capability(CAP_SYS_PTRACE);
    if (scope > 2 || (scope == 2 && !capable)) {
        sight_fail(err, SIGHT_DENIED, "kernel.yama.ptrace_scope is %d", (int)scope);
        return sight_advise(err, scope == 2 ? "Use sudo." : "That holds until a reboot; use `rbsight run`.");
    }
    sight_buffer_text(facts,
                      capable ? "any process"
                      : scope ? "commands that rbsight starts; -p needs sudo (kernel.yama.ptrace_scope is 1)"
                              : "your own processes; others need sudo");
    return true;
}
