// A CRuby VM, read as memory. Nothing here calls Ruby, faults or trusts what it reads.
// Context: any one thread at a time, for each sight_vm.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "os/memory.h"
#include "profile/catalog.h"
#include "vm/builder.h"
#include "vm/layout.h"

struct sight_vm;
struct sight_mappings;

// What a caller inside the process knows for certain, with no need of symbols.
struct sight_vm_self {
    const char *version;              // RUBY_VERSION
    sight_addr current_thread;        // the caller's rb_thread_t, which holds its GVL
    sight_addr rb_during_gc;          // exported functions, whose code leads to what is not exported
    sight_addr rb_sym_immortal_count; // 0 when this Ruby does not export it
    sight_addr rb_id2name;            // or just any address in the VM's own image
    sight_addr data_start, data_end;  // the writable segments of that image
    // As in sight_vm_image. It is given the path of that image.
    bool (*describe)(const char *path, struct sight_layout *layout);
    const char *path;
};

// Picks the layout, calibrates it, and checks it. `memory` must outlive the result. NULL on failure.
struct sight_vm *sight_vm_open_self(struct sight_memory *memory, const struct sight_vm_self *self,
                                    struct sight_error *err);

struct sight_vm_segment {
    sight_addr start, end; // as loaded, .bss included
    bool writable, executable;
};

// The file that holds the VM in another process or a core: libruby, or a statically linked executable.
// It is used only during sight_vm_open. All addresses are the target's.
struct sight_vm_image {
    enum sight_vm_machine machine;
    const struct sight_vm_segment *segments;
    size_t segment_count;
    // A defined symbol, exported or local; 0 when absent. Asked about ten times.
    sight_addr (*symbol)(void *context, const char *name);
    // May be NULL. Asked only when the table has no layout that fits: it corrects `layout`, which is the
    // nearest one, and is false when it cannot. See sight_ruby_layout_from_dwarf.
    bool (*describe)(void *context, struct sight_layout *layout);
    void *context;
    const char *forced_version; // --force-version, or NULL
};

// Fails with SIGHT_NOT_FOUND while the VM has not booted or is gone (worth retrying), with SIGHT_UNSUPPORTED
// for a version or layout that cannot be read, and with SIGHT_USAGE for a bad `forced_version`.
// `memory` must serve the image's code and constants too.
struct sight_vm *sight_vm_open(struct sight_memory *memory, const struct sight_vm_image *image,
                               struct sight_error *err);
// A second reader of a VM, through other memory. `original` is the address there of a sight_vm of this build.
struct sight_vm *sight_vm_open_copy(struct sight_memory *memory, sight_addr original,
                                    struct sight_error *err);
// Accepts NULL.
void sight_vm_destroy(struct sight_vm *vm);
const struct sight_layout *sight_vm_layout(const struct sight_vm *vm);
// The target's own, such as "3.4.8"; the forced one when it does not say.
const char *sight_vm_version(const struct sight_vm *vm);
// The address of the global that holds the running EC before Ruby 3.0; 0 when that is thread-local.
sight_addr sight_vm_ec_global(const struct sight_vm *vm);
// The collector's rb_objspace_t; 0 when this build hides it.
sight_addr sight_vm_objspace(const struct sight_vm *vm);
// Lets C methods carry the library that defines them. `find` gives a path, valid until its next call, or
// NULL.
void sight_vm_on_library(struct sight_vm *vm, const char *(*find)(void *context, sight_addr function),
                         void *context);

// For a sampler that reads the VM by itself.
struct sight_vm_anchors {
    sight_addr vm;
    sight_addr gc_flags; // 0 when this build hides them; with the next, an offset into an objspace
    sight_offset objspace_of_ractor; // where each Ractor has its own, or SIGHT_ABSENT
    unsigned during_gc_bit;
};

struct sight_vm_anchors sight_vm_anchors(const struct sight_vm *vm);

struct sight_vm_gc {
    uint64_t count;  // GC.count; 0 when this build hides it
    bool during;     // the collector is running now
    bool per_ractor; // there are several Ractors that each collect, and those two are of them all
};

// One system call. From outside, call it once a tick, after reading stacks and before naming them: whenever
// objects may have died or moved since the last call, remembered names are checked again before their next
// use. A caller that never calls it pays for no checks, and must use sight_vm_forget.
bool sight_vm_read_gc(struct sight_vm *vm, struct sight_vm_gc *gc);
// Whether the Ractor is in a collection, given what sight_vm_read_gc has just found.
bool sight_vm_is_collecting(struct sight_vm *vm, const struct sight_vm_gc *gc, sight_addr ractor);
// As sight_vm_read_gc, for a caller that knows by itself that objects may have died or moved, old ones too if
// `major`.
void sight_vm_note_gc(struct sight_vm *vm, bool major);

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

// How a stack was named. The next one is mostly the same.
struct sight_stack_memo {
    SIGHT_ARRAY(struct sight_recent_frame) frames;
    struct sight_stack_builder builder;
    struct sight_recent_labels { // of the last stack that had one set; it is a frozen String
        sight_addr string;
        uint64_t epoch;
        sight_id labels;
    } labels;
};

// Also due when the catalog changes. The memo stays usable.
void sight_stack_memo_deinit(struct sight_stack_memo *memo);

struct sight_raw_stack {
    SIGHT_ARRAY(struct sight_raw_frame) frames; // root first
    SIGHT_ARRAY(sight_addr) labels;             // `self` of each Rbsight::Labels#apply frame, root first
    bool top_in_jit;                            // the top frame's pc is stale
    bool interrupted;                           // the top frame may have been half pushed
    size_t gap;                                 // frames are missing before this index, unless it is 0
    // May be NULL. With a memo of its own, the stack's first `kept` frames keep the names that they had last
    // time, even if their objects have died since.
    struct sight_stack_memo *memo;
    size_t kept;
    // May be NULL. With these, a compiled top frame gets a line. The mappings are read again when outdated.
    const struct sight_machine_leaf *machine;
    struct sight_mappings *mappings;
    // The rest is filled by the readers below. Whoever builds a stack by hand may leave it zero.
    // For each frame, how many control frames with the `finish` flag it is or stands on since the frame
    // before: each began one call of vm_exec.
    SIGHT_ARRAY(uint8_t) finishes;
    bool torn;       // frames that changed under the read were left off the leaf end
    bool ran;        // any word of the frames there changed meanwhile, so its thread was on a CPU
    size_t unsteady; // so many frames at that end came or went meanwhile: their `method` may be another's
    struct sight_stack_trail *trail; // what the last read saw: keep one stack for each thread
};

// Reads the stack of an execution context that is not running.
bool sight_vm_read_stack(struct sight_vm *vm, sight_addr ec, struct sight_raw_stack *stack);
// The same for one that may be running. It reads the frames three times in one system call, and keeps
// those that belong together.
bool sight_vm_sample_stack(struct sight_vm *vm, sight_addr ec, struct sight_raw_stack *stack);
// To the stack just read from `ec`, adds the frames and labels of the fibers that wait for it to yield. One
// that was transferred to, as by a scheduler, has none, and gets the labels of its thread's first fiber.
void sight_vm_add_resumers(struct sight_vm *vm, sight_addr ec, sight_addr root_fiber,
                           struct sight_raw_stack *stack);
static inline bool sight_stack_stood_still(const struct sight_raw_stack *stack)
{
    return !stack->torn && !stack->unsteady;
}
// Sets `changed[i]` unless the execution context last read into `stacks[i]` still has the same frames.
// One batch of reads serves all. It does not notice that a thread has switched to another fiber's context.
void sight_vm_stacks_changed(struct sight_vm *vm, struct sight_raw_stack *const *stacks, size_t count,
                             bool *changed);
void sight_raw_stack_deinit(struct sight_raw_stack *stack);

// The method entry behind a raw frame's `method`: itself, what an svar holds, or 0 when there is none.
sight_addr sight_vm_method_entry(struct sight_vm *vm, sight_addr method);

// Names a frame as Ruby 3.4 would, into `catalog`. A pc outside its iseq, as 0 is, leaves the line unknown.
// What it learns is remembered by address, until sight_vm_forget.
enum sight_naming sight_vm_name_frame(struct sight_vm *vm, struct sight_catalog *catalog,
                                      struct sight_raw_frame raw, sight_id *frame);

struct sight_named_stack {
    sight_id stack, labels;
    uint32_t unknown_frames; // how many could not be named, and stand as SIGHT_MARKER_UNKNOWN
    bool torn;               // frames of a running thread were left off the leaf end
    bool has_new_code;       // it has young instructions that were not seen before, as an eval has
};

// Names, folds and hides the frames, and interns the result. A stack deeper than `max_depth` or
// SIGHT_STACK_DEPTH_MAX keeps its root and its leaf, with SIGHT_MARKER_GAP between. `max_depth` may be 0.
struct sight_named_stack sight_vm_name_stack(struct sight_vm *vm, struct sight_catalog *catalog,
                                             const struct sight_raw_stack *raw, size_t max_depth);
// The frames of the stack that was named last, of those without a memo of their own.
const struct sight_landmarks *sight_vm_landmarks(const struct sight_vm *vm);
// The qualified name of a class or module, as a string of `catalog`; 0 when it has none, or cannot be
// read.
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
    sight_addr root_fiber;    // 0 until the thread has another
    sight_addr name;          // a String, or nil
    sight_addr locking_mutex; // the Mutex that it waits for, or the one inside a Monitor
    uint32_t tid;             // in the target's pid namespace; 0 when unknown, or parked under M:N
    uint32_t ractor_id;       // 0 for the main Ractor
    bool main, ended;
    bool released;     // by its own word it is asleep or in a blocking region
    sight_addr native; // changes when it moves to another native thread
};

struct sight_vm_threads {
    SIGHT_ARRAY(struct sight_vm_thread) threads;
    uint32_t ractor_count;
};

struct sight_vm_gvl {
    sight_addr holder;               // an rb_thread_t, or 0
    SIGHT_ARRAY(sight_addr) waiters; // those that are ready to run
};

// The living threads of all Ractors. False when the lists changed under the read.
bool sight_vm_list_threads(struct sight_vm *vm, struct sight_vm_threads *list);
bool sight_vm_read_thread(struct sight_vm *vm, sight_addr address, struct sight_vm_thread *thread);
// Reads the listed threads again in one batch, without walking the lists. False when threads have come or
// gone, as far as the VM's counts tell: list them again then, and now and then anyway.
bool sight_vm_refresh_threads(struct sight_vm *vm, struct sight_vm_threads *list);
// Where the thread's block was written, for threads without a name. False when it has no Ruby block.
bool sight_vm_thread_origin(struct sight_vm *vm, const struct sight_vm_thread *thread, char *path,
                            size_t size, uint32_t *line);
// The address of that block's instructions, which compaction does not move; 0 when unknown.
sight_addr sight_vm_thread_block(struct sight_vm *vm, const struct sight_vm_thread *thread);
// Names are cut to fit, and empty when there is none.
void sight_vm_thread_name(struct sight_vm *vm, const struct sight_vm_thread *thread, char *name, size_t size);
void sight_vm_ractor_name(struct sight_vm *vm, sight_addr ractor, char *name, size_t size);
// Cuts a name from elsewhere in the same way, between UTF-8 characters.
void sight_vm_cut_text(const char *text, char *out, size_t size);
bool sight_vm_read_gvl(struct sight_vm *vm, sight_addr ractor, struct sight_vm_gvl *gvl);
// The address of the word that holds `holder`.
sight_addr sight_vm_gvl_holder_address(const struct sight_vm *vm, sight_addr ractor);
// The rb_thread_t that holds a Mutex; 0 when it is free or cannot be read.
sight_addr sight_vm_mutex_owner(struct sight_vm *vm, sight_addr mutex);
