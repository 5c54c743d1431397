// A CRuby VM, read as memory. Nothing here calls Ruby, faults or trusts what it reads.
// Context: any one thread at a time, for each sight_vm.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "os/memory.h"
#include "profile/catalog.h"
#include "vm/layout.h"

struct sight_vm;

// What a caller inside the process knows for certain, with no need of symbols.
struct sight_vm_self {
    const char *version;              // RUBY_VERSION
    sight_addr current_thread;        // the caller's rb_thread_t, which holds its GVL
    sight_addr rb_during_gc;          // exported functions, whose code leads to what is not exported
    sight_addr rb_sym_immortal_count; // 0 when this Ruby does not export it
    sight_addr rb_id2name;            // or just any address in the VM's own image
    sight_addr data_start, data_end;  // the writable segments of that image
};

// Picks the layout, calibrates it, and checks it. `memory` must outlive the result. NULL on failure.
struct sight_vm *sight_vm_open_self(struct sight_memory *memory, const struct sight_vm_self *self,
                                    struct sight_error *err);
// Accepts NULL.
void sight_vm_destroy(struct sight_vm *vm);
const struct sight_layout *sight_vm_layout(const struct sight_vm *vm);

// ---- Frames

// The three words that a sampler copies for a control frame.
struct sight_raw_frame {
    // Both 0 for a C method. Other frames with the `cframe` flag (ifuncs, dummies) are not copied at all,
    // nor are those without an iseq or a pc.
    sight_addr iseq, pc;
    // ep[-2] of the first env, from the frame's own through its parents, that has the `local` or `bmethod`
    // flag: a method entry, a cref, an svar that holds either, or 0.
    sight_addr method;
};

struct sight_raw_stack {
    SIGHT_ARRAY(struct sight_raw_frame) frames; // root first
    SIGHT_ARRAY(sight_addr) labels;             // `self` of each Rbsight::Labels#apply frame, root first
    bool top_in_jit;                            // the top frame's pc is stale
};

// Reads the stack of an execution context that is not running.
bool sight_vm_read_stack(struct sight_vm *vm, sight_addr ec, struct sight_raw_stack *stack);
void sight_raw_stack_deinit(struct sight_raw_stack *stack);

// The method entry behind a raw frame's `method`: itself, what an svar holds, or 0 when there is none.
sight_addr sight_vm_method_entry(struct sight_vm *vm, sight_addr method);

enum sight_naming {
    SIGHT_NAMED,
    SIGHT_NAMED_FOLDED, // a rescue or ensure frame: it has its method's name, and replaces the frame below it
    SIGHT_NAMED_HIDDEN, // has no place in a stack: the dummy <main> at the root, and Rbsight.label's own
                        // frames
    SIGHT_NAMED_LABELS, // Rbsight::Labels#apply, hidden too
    SIGHT_NAMED_NOTHING, // not a frame: torn, freed or moved
};

// Names a frame as Ruby 3.4 would, into `catalog`. A pc outside its iseq, as 0 is, leaves the line unknown.
// What it learns is remembered by address, until sight_vm_forget.
enum sight_naming sight_vm_name_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                      struct sight_raw_frame raw, sight_id *frame);
// The qualified name of a class or module, as a string of `catalog`; 0 when it cannot be read.
sight_id sight_vm_name_class(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr klass);
// Drops all that is remembered by address: for when objects may have moved or died, or the catalog changes.
void sight_vm_forget(struct sight_vm *vm);

// Adds the pairs of an Rbsight::Labels, a String of "key\0value\0" repeated, to the set `labels`.
sight_id sight_vm_read_labels(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr string,
                              sight_id labels);

// ---- Threads

struct sight_vm_thread {
    sight_addr address; // of its rb_thread_t
    sight_addr object;  // the Thread
    sight_addr ec, ractor;
    sight_addr locking_mutex; // the Mutex that it waits for
    uint32_t tid;             // in the target's pid namespace; 0 when unknown, or parked under M:N
    uint32_t ractor_id;       // 0 for the main Ractor
    bool main, ended;
    bool released; // by its own word it is asleep or in a blocking region
};

struct sight_vm_threads {
    SIGHT_ARRAY(struct sight_vm_thread) threads;
};

struct sight_vm_gvl {
    sight_addr holder;               // an rb_thread_t, or 0
    SIGHT_ARRAY(sight_addr) waiters; // those that are ready to run
};

// The living threads of all Ractors. False when the lists changed under the read.
bool sight_vm_list_threads(struct sight_vm *vm, struct sight_vm_threads *list);
bool sight_vm_read_thread(struct sight_vm *vm, sight_addr address, struct sight_vm_thread *thread);
// Names are cut to fit, and empty when there is none.
void sight_vm_thread_name(struct sight_vm *vm, const struct sight_vm_thread *thread, char *name, size_t size);
void sight_vm_ractor_name(struct sight_vm *vm, sight_addr ractor, char *name, size_t size);
bool sight_vm_read_gvl(struct sight_vm *vm, sight_addr ractor, struct sight_vm_gvl *gvl);
// The rb_thread_t that holds a Mutex; 0 when it is free or cannot be read.
sight_addr sight_vm_mutex_owner(struct sight_vm *vm, sight_addr mutex);
