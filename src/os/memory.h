// A target's memory: another process, a core file, or this process. A read never faults.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

// An address in the target, never a pointer of ours.
typedef uint64_t sight_addr;

struct sight_read {
    sight_addr address;
    void *into;
    size_t size;
};

// A kind of memory embeds this as its first member.
struct sight_memory {
    // Does the reads in order, in as few system calls as it can, and stops at the first that fails.
    // Returns how many succeeded.
    size_t (*read_many)(struct sight_memory *memory, const struct sight_read *reads, size_t count);
};

static inline bool sight_memory_read(struct sight_memory *memory, sight_addr address, void *into, size_t size)
{
    return memory->read_many(memory, &(struct sight_read){ address, into, size }, 1) == 1;
}

// A live process, which may be this one.
struct sight_process_memory {
    struct sight_memory memory;
    pid_t pid;
    int last_errno; // why the last read that failed did
};

// Context: signal, as are its reads.
void sight_process_memory_init(struct sight_process_memory *memory, pid_t pid);
