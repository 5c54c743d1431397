// What the BPF programs and their loader pass to each other.
#pragma once

#include <linux/types.h>

#include "vm/frame.h"

enum {
    SIGHT_BPF_FRAMES = 640,                                      // a deeper stack loses its middle
    SIGHT_BPF_ROOT_FRAMES = SIGHT_BPF_FRAMES / SIGHT_ROOT_SHARE, // and keeps this many before the gap
    SIGHT_BPF_WAITERS = 32,
    SIGHT_BPF_NAME_BYTES = 136, // more than is kept, so that a cut can fall between characters
    SIGHT_BPF_KERNEL_FRAMES = 64,
    SIGHT_BPF_REGISTER_WORDS = 34,
    SIGHT_BPF_PAGE_BYTES = 4096,
    SIGHT_BPF_MACHINE_PAGES = 11,
    SIGHT_BPF_PROCESSES = 4096,
    SIGHT_BPF_THREADS = 16384,
};

// Constant once loaded, so the verifier drops the code that they switch off.
struct sight_bpf_settings {
    __u64 interval_ns;
    __u64 hurry_bytes;   // a ring this full wakes its reader
    __u32 pid_namespace; // the loader's inode; 0 for the initial one
    __u8 native, off_cpu;
    __u8 by_cgroup, by_family;
};

// A process that is sampled. Offsets are those of vm/layout.h, and negative when absent.
struct sight_bpf_process {
    __u64 lost;   // the programs count here what found no room
    __u64 cookie; // tells it from earlier programs with its pid
    __u64 vm, ec_global, gc_flags;
    __s64 tls_offset, tls_vector, tls_entry; // see vm/tls.h
    __u32 gc_bit;
    struct {
        __s32 ec, vm, self, name, ractor, node, native, pthread, ready_node, status_bit, locking_mutex;
        __s32 runnable, killed;
    } thread;
    struct {
        __s32 vm_stack, vm_stack_size, cfp, thread, machine_stack_start, machine_stack_size;
    } ec;
    struct {
        __s32 size, pc, iseq, ep, jit_return;
    } frame;
    struct {
        __s32 pc, iseq;
    } light;
    struct sight_env_bits flag;
    struct {
        __s32 threads, holder, held, ready;
        __s32 objspace; // where there is one, `gc_flags` is an offset into it
    } ractor;
    struct {
        __s32 on_heap, pointer, embedded;
    } string;
};

// As sight_raw_frame, with its count of `finishes` in the low bits of `iseq`.
struct sight_bpf_frame {
    __u64 iseq, pc, method;
};

enum sight_bpf_standing {
    SIGHT_BPF_STOPPED, // by a signal, a debugger or a cgroup's freezer
    SIGHT_BPF_RELEASED,
    SIGHT_BPF_QUEUED, // for the GVL
    SIGHT_BPF_HOLDING,
    SIGHT_BPF_COLLECTING,
};

struct sight_bpf_key {
    __u64 cookie, thread;
};

// A thread is about to run its block. In the ring, only its size tells it from a sample.
struct sight_bpf_start {
    struct sight_bpf_key key;
    __u64 time_ns;
};

// A tick of the CPU clock, or a wait. In the ring it ends after `depth` frames, unless a machine stack
// follows.
struct sight_bpf_sample {
    struct sight_bpf_key key;
    __u64 object, ractor, mutex; // the Thread, its Ractor, and the Mutex that it waits for
    __u64 new_ns;                // when it was last seen to have run no frame yet; 0 when unknown
    __u64 bound_ns;              // when this thread was first seen to run on its native thread
    __u64 from_ns, until_ns;     // a wait's `until_ns` is 0 while it lasts
    __u64 wall_ns, cpu_ns;       // what it stands for
    __u64 starved_ns; // how much of a tick's `wall_ns`, or of the end of a wait, it was queued for a CPU
    __u32 tid, kernel_tid;
    __u16 depth, gap; // frames are missing before `gap`, unless that is 0
    __u8 is_wait, standing, top_in_jit, unreadable;
    __u32 interrupted; // at any instruction, rather than in a call that blocks
    __u32 waiter_count;
    struct sight_machine_leaf leaf; // in user space
    char name[SIGHT_BPF_NAME_BYTES];
    __u64 waiters[SIGHT_BPF_WAITERS]; // for the GVL that it holds
    struct sight_bpf_frame frames[SIGHT_BPF_FRAMES];
};

struct sight_bpf_machine {
    __u64 registers[SIGHT_BPF_REGISTER_WORDS]; // as in a core
    __u64 kernel[SIGHT_BPF_KERNEL_FRAMES];     // leaf first
    __u64 address;
    __u32 kernel_depth, size;
    __u8 bytes[SIGHT_BPF_MACHINE_PAGES * SIGHT_BPF_PAGE_BYTES];
};

struct sight_bpf_native_sample {
    struct sight_bpf_sample sample;
    struct sight_bpf_machine machine;
};
