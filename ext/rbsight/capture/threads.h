// The tables of Ruby threads and of the native threads that carry them.
// Context: a VM hook, unless it says otherwise. Nothing here locks, calls malloc or calls Ruby.
#pragma once

#include "capture/shared.h"

// Context: gvl. Maps the tables, once.
bool sight_threads_init(struct sight_error *err);
// Context: gvl, with no collector. Frees every slot; a forked child has no timers to stop.
void sight_threads_clear(bool forked);

// The thread starts out having released the GVL at `now_ns`. `object` may be 0. NULL when the table is full.
struct sight_ruby_thread *sight_thread_add(VALUE object, uint64_t now_ns);
// On a Ruby thread: says which Thread it is. The first to say so wins.
void sight_thread_identify(struct sight_ruby_thread *thread, VALUE object);
// The same for the collector, which must not touch the object: a compaction may have protected its page.
void sight_thread_identify_at(struct sight_ruby_thread *thread, VALUE object, uintptr_t address);
struct sight_ruby_thread *sight_thread_find(VALUE object);
// On a thread that is ending. Its timer must stop: Ruby frees the native thread's alternate signal stack
// without unregistering it, while that thread may still run.
void sight_thread_leave_carrier(struct sight_ruby_thread *thread);
void sight_thread_end(struct sight_ruby_thread *thread, uint64_t now_ns);
// Context: the GC, while it marks. Pins what the collector has yet to read of the thread.
void sight_thread_mark(struct sight_ruby_thread *thread);
// While no GC can be marking it; see sight_pins_release_thread.
void sight_thread_remove(struct sight_ruby_thread *thread);

// The calling native thread's carrier, if it has one yet.
struct sight_carrier *sight_carrier_current(void);
// The same, added if need be. NULL when the table is full.
struct sight_carrier *sight_carrier_own(void);
// Under the collector's lock. The carrier of any native thread, added if need be.
struct sight_carrier *sight_carrier_of(pid_t tid);
// Under the collector's lock. Frees the carriers whose threads have gone without having looked them up.
void sight_carriers_sweep(void);
// Under the collector's lock. Brings the thread's CPU time up to date.
void sight_thread_charge(struct sight_ruby_thread *thread);
// From now on the carrier's CPU time is the thread's, and its timer runs.
void sight_carrier_bind(struct sight_carrier *carrier, struct sight_ruby_thread *thread);
// The Ruby thread that the caller is, if it is tracked.
struct sight_ruby_thread *sight_thread_current(void);
// Whether it has no frame but the dummy at the root. Context: any thread, for one that cannot end meanwhile.
bool sight_has_left_ruby(const struct sight_ruby_thread *thread);
