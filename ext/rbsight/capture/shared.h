// What signal handlers and VM hooks share with the collector. A feature's or a source's own hooks keep theirs
// in its file. None of it is ever unmapped, so a signal or a hook that comes late finds valid memory.
//
// Hooks and handlers take no lock. A thread's slot is written by that thread, or by whoever Ruby runs a hook
// on for it. The collector writes `open_ns`, the CPU totals and `log`, and all of it where states are polled
// or it has adopted the thread; it alone frees a slot. The GC writes `address` and `let_go` of a thread that
// has ended. Totals only grow.
#pragma once

#include <pthread.h>
#include <ruby.h>
#include <ruby/debug.h>
#include <ruby/thread.h>
#include <ruby/version.h>

#include "base/ring.h"
#include "profile/writer.h"
#include "vm/vm.h"

#define SIGHT_HAS_GVL_HOOKS (RUBY_API_VERSION_CODE >= 30200)
// Ruby 3.3 brought M:N threads, GVL hooks that name their thread, jobs that any thread may trigger, and GC
// hooks that leave allocation on its fast path.
#define SIGHT_HAS_THREAD_SCHEDULER (RUBY_API_VERSION_CODE >= 30300)

// The least time without a sample after which the collector looks at a thread that holds the GVL.
#define SIGHT_WATCHDOG_NS UINT64_C(7000000)

enum sight_feature_bit {
    SIGHT_FEATURE_TIMELINE = 1 << 0,
    SIGHT_FEATURE_NATIVE = 1 << 1,
    SIGHT_FEATURE_ALLOC = 1 << 2,
    SIGHT_FEATURE_HEAP = 1 << 3,
    SIGHT_FEATURE_FIBERS = 1 << 4,
};

enum sight_feature_row {
    SIGHT_ROW_GC,
    SIGHT_ROW_OCCURRENCES,
    SIGHT_ROW_NATIVE,
    SIGHT_ROW_MEMORY,
    SIGHT_ROW_RSS,
    SIGHT_ROW_HOLDERS,
    SIGHT_ROW_FIBERS,
    SIGHT_ROW_SPANS,
    SIGHT_ROW_BOOT,
    SIGHT_FEATURE_ROWS,
};

enum sight_phase {
    SIGHT_PHASE_RELEASED,
    SIGHT_PHASE_READY,
    SIGHT_PHASE_HOLDING,
    SIGHT_PHASE_ENDED,
};

// The amounts that a wait is made of.
enum sight_tally {
    SIGHT_TALLY_BLOCKED_NS,
    SIGHT_TALLY_NATIVE_NS,
    SIGHT_TALLY_READY_NS,
    SIGHT_TALLY_NATIVE_CPU_NS, // without signals, whose samples would have it
    SIGHT_TALLY_BLOCKS,
    SIGHT_TALLY_GVL_WAITS,
    SIGHT_TALLIES,
};

enum sight_slot_use {
    SIGHT_SLOT_FREE,
    SIGHT_SLOT_BUSY, // being filled or emptied
    SIGHT_SLOT_LIVE,
};

// A native thread that runs Ruby threads: one, or under M:N many in turn.
struct sight_carrier {
    _Alignas(64) _Atomic int use; // enum sight_slot_use
    pid_t tid;
    _Atomic pthread_t owner; // 0 until the thread itself has looked it up
    _Atomic int timer;       // the kernel's id, or -1
    _Atomic bool sampling;
    _Atomic bool muted; // it is doing the profiler's work
    _Atomic uint64_t charged_cpu_ns, signalled_cpu_ns;
    uint64_t sampled_faults;
    struct sight_ruby_thread *_Atomic thread; // the last to be resumed here
};

// A Ruby thread. Its totals only grow, and the collector remembers how much of each it has written, so a
// record that finds the ring full delays time and never loses it.
struct sight_ruby_thread {
    _Alignas(64) _Atomic int use; // enum sight_slot_use
    _Atomic int phase;            // enum sight_phase
    uint32_t serial;
    _Atomic bool capturing;
    bool let_go;                   // it has ended: `object` is not pinned, and `address` is that of a copy
    _Atomic VALUE object;          // pinned; 0 while Ruby 3.2 has not said which thread this is
    _Atomic uintptr_t address;     // of its rb_thread_t; 0 likewise, and on a Ruby whose layout is unknown
    _Atomic VALUE candidate;       // pinned while the collector checks that it is the Thread
    _Atomic uint32_t name_changes; // odd during one; see given_names.h
    uintptr_t ractor;
    struct sight_carrier *_Atomic carrier;
    uint64_t started_ns, ended_ns;
    _Atomic uint64_t returned_ns; // on Ruby 3.1: when its block did, for the poller to end it at

    _Atomic uint64_t cpu_ns, gc_ns;
    _Atomic int64_t held; // see sight_held_ns
    uint32_t releases;
    uint32_t releases_at_sample;
    uint64_t blocks_at_sample, held_at_sample_ns;
    uint64_t known_blocks, blocks_known_until_ns; // the hooks' last reading

    // The wait in progress, from the release of the GVL to its return.
    _Atomic uint64_t released_ns, ready_ns;
    _Atomic uint64_t open_ns; // where its unwritten part begins; whoever moves this on writes that part
    _Atomic uint64_t wait_cpu_ns;
    _Atomic uint64_t blocks_at_release; // 0 when the wait is not watched that closely
    _Atomic uintptr_t mutex;
    int verdict;     // enum sight_verdict
    bool owes_stack; // its last wait is not in the ring yet

    // Waits too short and many to record one by one: a total is reported each time it passes its mark.
    _Atomic uint64_t tallies[SIGHT_TALLIES];
    uint64_t marks[SIGHT_TALLIES];
    uint64_t random;

    // Its last captured stack, so that a record need only hold what has changed.
    struct sight_raw_frame *frames;
    uint32_t depth, generation;

    uintptr_t fiber_ec;           // with --fibers: the fiber that it last switched to
    uint64_t fibers_since_ns;     // none of its fibers was suspended before, as far as the recording goes
    struct sight_thread_log *log; // the collector's
};

// Whether a thread was really off the CPU while it had released the GVL.
enum sight_verdict {
    SIGHT_VERDICT_OPEN,
    SIGHT_VERDICT_BLOCKED,
    SIGHT_VERDICT_RAN,
};

enum {
    SIGHT_THREADS_MAX = 32768,
    SIGHT_HOLDER_SLOTS = 64,
};

struct sight_shared {
    struct sight_ring ring;
    _Atomic bool running;
    _Atomic unsigned features;                                           // of all sessions together
    const struct sight_feature *_Atomic features_on[SIGHT_FEATURE_ROWS]; // NULL for one that is off
    const struct sight_stack_source *stacks;
    bool knows_layout;                  // else the VM is only ever asked through its public API
    _Atomic bool uses_signals;          // else CPU samples are taken at safepoints
    const char *_Atomic signal_trouble; // a sentence on why signals must be given up, or NULL
    struct sight_process_info process;
    uintptr_t main_ractor;
    VALUE main_thread; // pinned by its slot

    struct sight_layout layout;
    sight_addr label_method;  // the method entry of Rbsight::Labels#apply
    sight_addr holder_offset; // within a Ractor, of its GVL's holder
    bool jit_leaves_no_trace; // so any top frame's pc may be stale
    bool offers_yjit;
    struct sight_process_memory memory;

    _Atomic uint32_t generation; // a change makes each thread's next capture a whole one
    // They go up whenever young objects may have died or moved, and old ones too.
    _Atomic uint32_t markings, major_markings;
    _Atomic bool pinned_ended_threads;
    _Atomic uint64_t wait_interval_ns;
    _Atomic uint32_t wait_stride;
    _Atomic uint64_t thrifty_interval_ns; // set by the overhead budget: shorter waits are only tallied
    _Atomic int32_t thrifty_waits;        // how many of the longer of those may still be recorded one by one
    _Atomic uint32_t alarm;               // set to wake the collector
    _Atomic uint64_t asked_ns, ask_interval_ns; // the collector's last request for a sample at a safepoint
    _Atomic uint64_t prompt_until_ns;           // until then, each CPU sample sounds the alarm
    _Atomic bool wake_at_resume; // the next thread to take the GVL clears it, and sounds the alarm
    // A timer that sounds the alarm unless samples keep putting it off. Its id is the kernel's plus one, or
    // 0.
    _Atomic int watchdog;
    _Atomic uint64_t watchdog_delay_ns, watchdog_due_ns; // due is 0 while it rests
    // When a CPU timer last fired, just after a tick. 0 will do from Linux 6.4 on, whose ticks are at round
    // times.
    _Atomic uint64_t tick_seen_ns;
    _Atomic uint64_t watchdog_missed_ns; // a due time that was put off only after it had passed
    // Since the collector last woke: the last CPU sample of any thread, and the longest time without one.
    _Atomic uint64_t sampled_ns, longest_silence_ns;
    _Atomic bool exiting; // the main thread has left all Ruby code, and waits for those that it has killed
    _Atomic uint32_t flushes_asked, flushes_done;

    _Alignas(64) _Atomic int32_t credits; // for recording waits one by one; the collector tops them up
    _Atomic uint64_t lost_to_full_ring, lost_to_doubt, lost_threads, overhead_ns;
    struct sight_ruby_thread *_Atomic holders[SIGHT_HOLDER_SLOTS]; // who last took each Ractor's GVL

    struct sight_ruby_thread *threads;
    struct sight_carrier *carriers;
    _Atomic uint32_t threads_used, carriers_used; // no slot from here on has ever been taken
};

extern struct sight_shared sight_shared;

// NOLINTBEGIN(bugprone-macro-parentheses): `thread` is a name being declared
#define SIGHT_EACH_THREAD(thread)                                            \
    for (struct sight_ruby_thread *thread = sight_next_thread(NULL); thread; \
         thread = sight_next_thread(thread))
// NOLINTEND(bugprone-macro-parentheses)

// Everything below: context signal.

static inline struct sight_ruby_thread *sight_next_thread(struct sight_ruby_thread *thread)
{
    for (size_t i = thread ? (size_t)(thread - sight_shared.threads) + 1 : 0; i < sight_shared.threads_used;
         i++) {
        if (sight_shared.threads[i].use == SIGHT_SLOT_LIVE)
            return &sight_shared.threads[i];
    }
    return NULL;
}

// How long the thread has held the GVL in all. While it holds, `held` is that total less the time at which it
// took the GVL, which is negative: one word, so that no reader sees half an update.
static inline uint64_t sight_held_ns(const struct sight_ruby_thread *thread, uint64_t now_ns)
{
    int64_t held = thread->held;
    return held >= 0 ? (uint64_t)held : SIGHT_EXCESS(now_ns, (uint64_t)-held);
}

static inline struct sight_ruby_thread *_Atomic *sight_holder_of(uintptr_t ractor)
{
    return &sight_shared.holders[(ractor * UINT64_C(0x9e3779b97f4a7c15) >> 32) % SIGHT_HOLDER_SLOTS];
}

// A word of a VM struct that is known to be alive.
static inline uintptr_t sight_load_word(uintptr_t base, intptr_t offset)
{
    return *(const volatile uintptr_t *)(base + (uintptr_t)offset);
}

// The same where it may have been freed: 0 when it cannot be read.
static inline uintptr_t sight_peek(uintptr_t base, intptr_t offset)
{
    uintptr_t word = 0;
    sight_memory_read(&sight_shared.memory.memory, base + (uintptr_t)offset, &word, sizeof word);
    return word;
}

// For a thread that cannot end meanwhile.
static inline uintptr_t sight_ec_of(const struct sight_ruby_thread *thread)
{
    uintptr_t address = thread->address;
    return address ? sight_load_word(address, sight_shared.layout.thread.ec) : 0;
}

// Its Thread, to compare with others. Never 0.
static inline VALUE sight_object_of(const struct sight_ruby_thread *thread)
{
    VALUE object = thread->object;
    return object ? object : Qundef;
}

// For what is remembered by the address of objects that are alive now: the stamp holds until they may not be.
static inline uint64_t sight_gc_stamp(bool all_old)
{
    return (uint64_t)(all_old ? sight_shared.major_markings : sight_shared.markings) << 2 | 2 | all_old;
}

static inline bool sight_gc_stamp_holds(uint64_t stamp)
{
    return stamp == sight_gc_stamp(stamp & 1);
}

// Evenly spread from half to one and a half times `mean`, so that no period of the program's can match it.
static inline uint64_t sight_jitter(uint64_t *state, uint64_t mean)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return mean / 2 + (mean * (*state >> 48) >> 16);
}

// Charges the CPU time that a native thread has used since the last charge to its Ruby thread, and returns
// it.
uint64_t sight_carrier_charge(struct sight_carrier *carrier, struct sight_ruby_thread *thread,
                              uint64_t cpu_ns);
// Whether the scheduler itself has the thread down as the holder of its GVL.
bool sight_is_scheduled(const struct sight_ruby_thread *thread);
// Context: on the thread. Takes back a release that did not happen: when an interrupt is pending, Ruby says
// that a thread is suspended, does not suspend it, and so never says that it has resumed.
void sight_undo_release(struct sight_ruby_thread *thread);
// How often the calling thread has left the CPU of its own accord, plus one. SIGHT_BLOCKS_UNKNOWN where
// the system does not count that.
#define SIGHT_BLOCKS_UNKNOWN UINT64_MAX
uint64_t sight_own_blocks(void);
void sight_wake_collector(void);
void sight_watchdog_feed(uint64_t now_ns);
// For a crash handler: returns a ticket, which is served once all samples so far are in their files.
uint32_t sight_ask_for_flush(void);
bool sight_flush_served(uint32_t ticket);
