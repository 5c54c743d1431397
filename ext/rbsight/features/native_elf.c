// Native frames inside the process: on the collector's thread, it unwinds what the handler has copied.
#include "features/native.h"

#include <ruby/thread.h>
#include <unistd.h>

#include "collector/names.h"
#include "features/feature.h"
#include "native/native.h"

struct c_method {
    sight_id frame;
    sight_addr function;
};

// The unwinder outlives sessions and forks, because reading debug information takes a while.
static struct sight_native *_Atomic unwinder;
static _Atomic bool shows_all, catalog_changed;

static struct sight_table c_methods = { .key_size = sizeof(sight_id), .row_size = sizeof(struct c_method) };
static struct sight_landmarks landmarks;

static bool configure(const struct sight_options *options, struct sight_error *err)
{
    (void)err;
    if (options)
        shows_all = options->all_native_frames;
    else
        catalog_changed = true; // or may, unseen
    return true;
}

static void carry(void)
{
    catalog_changed = true;
}

static void *make_unwinder(void *unused)
{
    struct sight_native *fresh =
        sight_native_create(&sight_shared.memory.memory, &(struct sight_mappings){ .pid = getpid() },
                            &sight_stacks_catalog, false);
    if (!fresh)
        return unused;
    sight_native_preload(fresh, (uintptr_t)rb_during_gc);
    sight_native_preload(fresh, (uintptr_t)getpid);
    struct sight_native *none = NULL;
    if (!atomic_compare_exchange_strong(&unwinder, &none, fresh))
        sight_native_destroy(fresh);
    return unused;
}

// Every stack has frames of the VM and the C library, whose debug information can take a second to read.
// Left to the collector, that would hold up its polls, a fork and a stop.
static void prepare(void)
{
    if (!unwinder)
        rb_thread_call_without_gvl(make_unwinder, NULL, NULL, NULL);
}

static bool update_unwinder(void)
{
    if (!unwinder)
        return false;
    sight_native_follow_fork(unwinder, sight_shared.memory.pid);
    sight_native_show_all_frames(unwinder, shows_all);
    if (catalog_changed) {
        catalog_changed = false;
        sight_native_forget(unwinder);
        sight_table_clear(&c_methods);
    }
    return true;
}

static sight_addr c_function_of(sight_id frame, struct sight_raw_frame raw)
{
    struct c_method *method = sight_table_upsert(&c_methods, &frame);
    if (method && !method->function) {
        struct sight_vm *vm = sight_stacks_vm();
        sight_vm_name_stack(vm, &sight_stacks_catalog, &(struct sight_raw_stack){ .frames = { &raw, 1, 1 } },
                            0);
        const struct sight_landmarks *named = sight_vm_landmarks(vm);
        if (named->frames.count && named->frames.items[0].frame == frame)
            method->function = named->frames.items[0].c_function;
    }
    return method ? method->function : 0;
}

// From the stacks that the sampler has named, so that the Ruby frames are the very same as without --native.
static bool read_landmarks(const struct sight_path *path)
{
    if (!SIGHT_RESERVE(&landmarks.frames, path->frames.count))
        return false;
    landmarks.frames.count = landmarks.bytecode = 0;
    uint32_t entries = 0;
    sight_id below = 0;
    for (size_t i = 0; i < path->frames.count; below = path->stacks.items[i++]) {
        struct sight_raw_frame raw = path->frames.items[i];
        entries += raw.iseq & SIGHT_ENTRIES_MASK;
        raw.iseq &= ~(sight_addr)SIGHT_ENTRIES_MASK;
        if (path->stacks.items[i] == below) // hidden
            continue;
        struct sight_stack stack = sight_stack_at(&sight_stacks_catalog, path->stacks.items[i]);
        if (stack.parent != below && landmarks.frames.count) // folded into the frame below
            entries += landmarks.frames.items[--landmarks.frames.count].entries;
        bool is_c_method = !raw.iseq && raw.method && raw.method != SIGHT_GAP_METHOD;
        landmarks.frames.items[landmarks.frames.count++] =
            (struct sight_landmark){ stack.frame, entries,
                                     is_c_method ? c_function_of(stack.frame, raw) : 0 };
        entries = 0;
        if (!landmarks.bytecode)
            landmarks.bytecode = raw.pc;
    }
    return true;
}

static sight_id sample_stack(const struct sight_path *path, const void *bytes, size_t size)
{
    const struct sight_native_sample *sample = bytes;
    sight_id ruby_stack = path->stacks.count ? path->stacks.items[path->stacks.count - 1] : 0;
    if (size < sizeof *sample)
        return ruby_stack;
    struct sight_machine_stack machine = { .registers = sample->registers,
                                           .address = sample->registers.sp - SIGHT_RED_ZONE_BYTES,
                                           .bytes = sample->bytes,
                                           .size = sample->size };
    sight_id stack =
        update_unwinder() && read_landmarks(path) ? sight_native_stack(unwinder, &machine, &landmarks) : 0;
    return stack ? stack : ruby_stack;
}

const struct sight_feature sight_feature_native = {
    .bits = SIGHT_FEATURE_NATIVE,
    .prepare = prepare,
    .configure = configure,
    .carry = carry,
    .sample_size = sight_native_sample_size,
    .sample_copy = sight_native_sample_copy,
    .sample_stack = sample_stack,
};
