#include "features/native.h"

#include <sys/uio.h>

#include "native/native.h"
#include "os/context.h"

enum {
    COPY_BYTES_MAX = 128 << 10
};

size_t sight_native_sample_size(struct sight_ruby_thread *thread, void *context)
{
    struct sight_task_registers registers;
    sight_context_registers(context, &registers);
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t ec = sight_ec_of(thread);
    // Only a hint: between two fibers it is another stack's.
    uintptr_t start = ec && layout->ec.machine_stack_start != SIGHT_ABSENT
                          ? sight_load_word(ec, layout->ec.machine_stack_start)
                          : 0;
    uint64_t size = start + SIGHT_ROOT_BYTES - registers.sp + SIGHT_RED_ZONE_BYTES;
    return sizeof(struct sight_native_sample) + SIGHT_MIN(size & ~UINT64_C(7), (uint64_t)COPY_BYTES_MAX);
}

void sight_native_sample_copy(void *context, void *bytes, size_t size)
{
    struct sight_native_sample *sample = bytes;
    if (size < sizeof *sample)
        return;
    sight_context_registers(context, &sample->registers);
    // The kernel copies as far as the stack goes, where memcpy would fault.
    struct iovec into = { sample->bytes, size - sizeof *sample };
    struct iovec from = { (void *)(uintptr_t)(sample->registers.sp - SIGHT_RED_ZONE_BYTES), into.iov_len };
    ssize_t copied = process_vm_readv(sight_shared.memory.pid, &into, 1, &from, 1, 0);
    sample->size = copied > 0 ? (uint64_t)copied : 0;
}
