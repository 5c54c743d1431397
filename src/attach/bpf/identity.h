// The threads of one process, as the kernel's samples and the VM's lists tell of them. Either may be late,
// and after a GC a new thread can have every address of an ended one.
#pragma once

#include "attach/bpf/namer.h"
#include "record/wait_shares.h"

struct sight_bpf_wait {
    uint64_t from_ns;
    sight_addr mutex;
    enum sight_activity activity;
    sight_id stack;
    uint32_t generation;          // of `stack`
    bool counted, counted_queued; // as a wait begun
};

struct sight_bpf_thread {
    struct sight_known_thread known;
    // What the last list called it. That stands only if no other thread turns out to have started there.
    char unconfirmed_name[SIGHT_THREAD_NAME_BYTES];
    uint64_t named_ns;   // when it had `known.name`
    uint64_t begun_ns;   // when it was first known to have begun its block; 0 until then
    uint64_t seen_ns;    // when it was last known to be alive
    uint64_t written_ns; // no wait before this is still to be written
    uint64_t spent_ns;   // wall time written since the last flush
    uint64_t stream_ns;  // wall time written into this `generation` of the stream
    uint32_t generation;
    uint64_t parked_hash; // of the frames that it had at the last flush
    struct sight_bpf_wait wait;
    // The kernel sees no wait that began before the recording, nor one of a thread parked under M:N.
    bool unseen, parked;
    struct sight_raw_stack raw;
    uint64_t read_ns;
    SIGHT_ARRAY(struct sight_gvl_holder) sightings; // the ticks that found it in the GVL's queue
};

struct sight_bpf_threads {
    struct sight_thread_table table; // of sight_bpf_thread
    struct sight_raw_stack raw;
    uint64_t flushed_ns; // the caller keeps it up to date
};

void sight_bpf_threads_init(struct sight_bpf_threads *threads, struct sight_vm *vm, uint64_t started_ns);
void sight_bpf_threads_deinit(struct sight_bpf_threads *threads);

// These add the thread when it is new, in the place of any earlier one. NULL when out of memory.
struct sight_bpf_thread *sight_bpf_threads_find(struct sight_bpf_threads *threads, sight_addr address,
                                                sight_addr object, uint64_t started_ns);
struct sight_bpf_thread *sight_bpf_threads_find_listed(struct sight_bpf_threads *threads,
                                                       const struct sight_vm_thread *read, uint64_t now_ns,
                                                       bool first_list);
struct sight_bpf_thread *sight_bpf_threads_find_sampled(struct sight_bpf_threads *threads,
                                                        const struct sight_bpf_sample *sample);

void sight_bpf_threads_take_start(struct sight_bpf_threads *threads, const struct sight_bpf_start *start);

// A thread that had run no frame at `new_ns` is not one that had begun before, whatever its addresses.
bool sight_bpf_thread_began_before(const struct sight_bpf_thread *thread, uint64_t new_ns);
// Due once all that the kernel sent before the list of `listed_ns` has been taken.
void sight_bpf_thread_confirm_name(struct sight_bpf_thread *thread, uint64_t listed_ns);
