#include "os/memory.h"

#include <errno.h>
#include <sys/uio.h>

#include "base/array.h"

enum {
    READS_PER_CALL = 128
};

static size_t read_many(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    struct sight_process_memory *process = (struct sight_process_memory *)memory;
    size_t done = 0;
    while (done < count) {
        struct iovec local[READS_PER_CALL];
        struct iovec remote[READS_PER_CALL];
        size_t batch = SIGHT_MIN(count - done, (size_t)READS_PER_CALL);
        for (size_t i = 0; i < batch; i++) {
            local[i] = (struct iovec){ reads[done + i].into, reads[done + i].size };
            remote[i] = (struct iovec){ (void *)(uintptr_t)reads[done + i].address, reads[done + i].size };
        }
        ssize_t size = process_vm_readv(process->pid, local, batch, remote, batch, 0);
        for (size_t i = 0; i < batch; i++, done++) {
            if (size < 0 || (size_t)size < reads[done].size) {
                process->last_errno = size < 0 ? errno : EFAULT;
                return done;
            }
            size -= (ssize_t)reads[done].size;
        }
    }
    return done;
}

void sight_process_memory_init(struct sight_process_memory *memory, pid_t pid)
{
    *memory = (struct sight_process_memory){ .memory.read_many = read_many, .pid = pid };
}
