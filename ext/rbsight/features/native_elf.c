// Native frames inside the process: on the collector's thread, it unwinds what the handler has copied.
#include "features/native.h"

#include <unistd.h>

#include "base/optional.h"
#include "features/feature.h"
#include "native/native.h"

struct native_frames {
    _Atomic bool shows_all;
    uint32_t edition_seen; // plus one; the unwinder remembers ids
};

static void *make_unwinder(void *argument)
{
    struct sight_names *names = argument;
    struct sight_native *fresh = sight_native_create(
        &sight_shared.memory.memory, &(struct sight_mappings){ .pid = getpid() }, &names->catalog, false);
    if (!fresh)
        return NULL;
    sight_native_preload(fresh, (uintptr_t)rb_during_gc);
    sight_native_preload(fresh, (uintptr_t)getpid);
    struct sight_native *none = NULL;
    if (!atomic_compare_exchange_strong(&names->unwinder, &none, fresh))
        sight_native_destroy(fresh);
    return NULL;
}

// Every stack has frames of the VM and the C library, whose debug information can take a second to read.
// Left to the collector, that would hold up its polls and a stop.
static void prepare(struct sight_names *names)
{
    if (!names->unwinder && sight_optional_require("elfutils", "native", NULL))
        rb_thread_call_without_gvl(make_unwinder, names, NULL, NULL);
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)collector;
    ((struct native_frames *)state)->shows_all = options->all_native_frames;
    return sight_optional_require("elfutils", "native", err);
}

static sight_id sample_stack(struct sight_names *names, void *state, const struct sight_landmarks *landmarks,
                             const void *bytes, size_t size)
{
    struct native_frames *frames = state;
    const struct sight_native_sample *sample = bytes;
    // As in a forked child that could not take its parent's.
    if (!names->unwinder)
        make_unwinder(names);
    if (!names->unwinder || size < sizeof *sample)
        return 0;
    sight_native_follow_fork(names->unwinder, sight_shared.memory.pid);
    sight_native_show_all_frames(names->unwinder, frames->shows_all);
    if (frames->edition_seen != names->edition + 1)
        sight_native_forget(names->unwinder);
    frames->edition_seen = names->edition + 1;
    struct sight_machine_stack machine = { .registers = sample->registers,
                                           .address = sample->registers.sp - SIGHT_RED_ZONE_BYTES,
                                           .bytes = sample->bytes,
                                           .size = sample->size };
    return sight_native_stack(names->unwinder, &machine, landmarks);
}

const struct sight_feature sight_feature_native = {
    .row = SIGHT_ROW_NATIVE,
    .bits = SIGHT_FEATURE_NATIVE,
    .state_size = sizeof(struct native_frames),
    .prepare = prepare,
    .configure = configure,
    .sample_size = sight_native_sample_size,
    .sample_copy = sight_native_sample_copy,
    .sample_stack = sample_stack,
};
