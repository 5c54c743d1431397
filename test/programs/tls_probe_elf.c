// Shows what the TLS decoder finds.
//   threads PID | core FILE    each thread's context as the VM lists it, and as thread-local storage has it
//   x86_64|aarch64 PID ADDRESS the module and the offset that the function there reads
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "attach/vm_search.h"
#include "vm/tls.h"

static struct sight_target *open_process(pid_t pid, struct sight_error *err)
{
    static struct sight_target target;
    target = (struct sight_target){ .memory = &target.process_memory.memory,
                                    .mappings = &target.process_mappings };
    sight_process_memory_init(&target.process_memory, pid);
    if (!sight_mappings_read(target.mappings, pid, err))
        return NULL;
    // An emulator only reads its guest's code.
    SIGHT_EACH (mapping, &target.mappings->list)
        mapping->executable |= strstr(mapping->path, "/libruby") != NULL;
    return sight_target_find_vm(&target, NULL, err) ? &target : NULL;
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    pid_t pid = (pid_t)strtol(argv[2], NULL, 10);
    if (argc == 4) {
        struct sight_process_memory memory;
        sight_process_memory_init(&memory, pid);
        struct sight_tls_slot slot = sight_tls_decode(
            &memory.memory, strcmp(argv[1], "aarch64") == 0 ? SIGHT_VM_AARCH64 : SIGHT_VM_X86_64,
            strtoull(argv[3], NULL, 0));
        printf("%" PRIu64 " %" PRId64 "\n", slot.module, slot.offset);
        return !slot.found;
    }
    struct sight_error err = { .message = "cannot list the threads" };
    static struct sight_target *target;
    static struct sight_vm_threads list;
    struct sight_tls_path path;
    target =
        strcmp(argv[1], "core") == 0 ? sight_target_open_core(argv[2], NULL, &err) : open_process(pid, &err);
    if (!target || !sight_vm_tls_path(target->vm, &path, &err) || !sight_vm_list_threads(target->vm, &list)) {
        fprintf(stderr, "%s\n", err.message);
        return 1;
    }
    SIGHT_EACH (thread, &list.threads)
        printf("%" PRIx64 " %" PRIx64 "\n", thread->ec, sight_vm_tls_context(target->vm, &path, thread));
    return 0;
}
