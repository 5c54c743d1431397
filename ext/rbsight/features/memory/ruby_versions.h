// What memory profiling needs of Ruby, with the differences between its versions. Context: gvl.
#pragma once

#include "capture/shared.h"

// Why this Ruby cannot have its allocations followed, or its live objects; NULL when it can.
const char *sight_ruby_alloc_problem(void);
const char *sight_ruby_heap_problem(void);
// As the extension loads.
void sight_ruby_define_ractor_watch(VALUE sampler);
// Has `warn` called, with the reason to stop, just before a Ractor is made. It calls Ruby, which may
// raise, and until it has succeeded there is a problem.
void sight_ruby_watch_ractors(void (*warn)(const char *reason));
// Due before sight_hooks_must_stay. It calls Ruby too.
void sight_ruby_look_for_yjit(void);

struct sight_hook {
    rb_event_flag_t event;
    void (*run)(VALUE unused, rb_trace_arg_t *event);
    bool on;
};

// Outside hooks and the GC. Adding a hook may start a GC.
void sight_hook_set(struct sight_hook *hook, bool on);
// Whether any change of hooks would now cost the program its compiled code.
bool sight_hooks_must_stay(void);

// These also run inside the GC.
uint64_t sight_ruby_allocations(void);
uint64_t sight_ruby_major_gcs(void);
// Means something only as marking ends.
bool sight_object_marked(VALUE object);
// Whether its size is the business of a C extension, which may only be asked at a safepoint.
bool sight_object_is_foreign(VALUE object);
size_t sight_object_slot_bytes(VALUE object);
// As ObjectSpace.memsize_of, for an object that has not been swept. Classes, the VM's internal objects, and
// foreign ones unless `at_safepoint`, count as their slot.
size_t sight_object_bytes(VALUE object, bool at_safepoint);

// `limit` is below 2^32.
static inline uint64_t sight_random_below(uint64_t *state, uint64_t limit)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*state >> 32) * limit >> 32;
}
