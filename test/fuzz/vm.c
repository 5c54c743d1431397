// Finding a VM, walking its threads and stacks, and naming their frames, all in damaged memory.
#include <time.h>

#include "attach/poll/snapshot.h"
#include "attach/vm_search.h"
#include "damage.h"
#include "os/library.h"
#include "vm/tls.h"

enum manner {
    MANNER_STILL,
    MANNER_MOVING,
    MANNER_SAMPLED, // the same, once a whole look has filled the caches
    MANNER_THREADS,
    MANNER_SNAPSHOT,
    MANNER_OVERWRITTEN,
    MANNER_ATTACH,
    MANNERS,
};

enum {
    LOOKS = 3,
    SNAPSHOT_THREADS_MAX = 16,
    SHALLOW = 4,
};

// Attaching sleeps until a collection is over, which in a core is never. This ends the damage instead.
int nanosleep(const struct timespec *duration, struct timespec *left)
{
    (void)duration;
    (void)left;
    damage.scar_count = 0;
    return 0;
}

// As if the innermost Ruby frame had been running generated code, or C code that this had called.
static void interrupt_compiled_code(struct sight_raw_stack *raw, struct sight_machine_leaf *leaf,
                                    struct trial trial, uint64_t dice)
{
    while (raw->frames.count && !raw->frames.items[raw->frames.count - 1].iseq)
        raw->frames.count--;
    raw->mappings = trial.specimen->target->mappings;
    SIGHT_EACH (mapping, &raw->mappings->list) {
        if (!mapping->executable || mapping->path[0])
            continue;
        for (size_t i = 0; i < SIGHT_LEAF_WORDS; i++)
            leaf->words[i] = mapping->start + (dice + i) % (mapping->end - mapping->start);
        leaf->pc = dice >> 63 ? leaf->words[0] : 0;
        leaf->saved_pc = recent_pointer(dice >> 32);
        sight_memory_read(&trial.specimen->memory, leaf->pc, &leaf->code, sizeof leaf->code);
        raw->machine = leaf;
        raw->top_in_jit = true;
        return;
    }
}

static void look_at_stack(struct sight_vm *vm, struct sight_catalog *catalog, struct trial trial,
                          enum manner manner, uint64_t dice)
{
    struct sight_raw_stack raw = { 0 };
    struct sight_machine_leaf leaf = { 0 };
    bool moving = manner == MANNER_MOVING || manner == MANNER_SAMPLED;
    for (int look = 0; look < LOOKS; look++) {
        if (manner == MANNER_SAMPLED && look == 1)
            aim();
        struct sight_vm_gc gc;
        bool changed;
        bool read = (moving ? sight_vm_sample_stack : sight_vm_read_stack)(vm, trial.thread->ec, &raw);
        sight_vm_read_gc(vm, &gc);
        raw.interrupted = trial.manner / MANNERS & 1;
        if (read && !moving && look)
            interrupt_compiled_code(&raw, &leaf, trial, dice);
        if (read)
            sight_vm_name_stack(vm, catalog, &raw, trial.manner / MANNERS & 2 ? SHALLOW : 0);
        sight_vm_stacks_changed(vm, &(struct sight_raw_stack *){ &raw }, 1, &changed);
    }
    sight_raw_stack_deinit(&raw);
    // The gem's hooks hand over objects, which may have died since.
    for (uint64_t age = 0; age < 4; age++) {
        sight_vm_name_class(vm, catalog, recent_pointer(age));
        sight_vm_read_labels(vm, catalog, recent_pointer(age), 0);
    }
}

static void look_at_threads(struct sight_vm *vm, const struct sight_vm_thread *thread)
{
    char text[48];
    uint32_t line;
    struct sight_vm_gvl gvl = { 0 };
    struct sight_vm_threads list = { 0 };
    struct sight_tls_path path;
    struct sight_error err;
    sight_vm_thread_name(vm, thread, text, sizeof text);
    sight_vm_ractor_name(vm, thread->ractor, text, sizeof text);
    sight_vm_thread_origin(vm, thread, text, sizeof text, &line);
    sight_vm_mutex_owner(vm, thread->locking_mutex);
    sight_vm_read_gvl(vm, thread->ractor, &gvl);
    if (sight_vm_list_threads(vm, &list))
        sight_vm_refresh_threads(vm, &list);
    if (sight_vm_tls_path(vm, &path, &err))
        sight_vm_tls_context(vm, &path, thread);
    SIGHT_FREE(&list.threads);
    SIGHT_FREE(&gvl.waiters);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct trial trial = begin_trial(bytes, size);
    enum manner manner = trial.manner % MANNERS;
    struct sight_target target = *trial.specimen->target;
    struct sight_error err;
    target.memory = &trial.specimen->memory;
    target.vm = NULL;
    if (manner == MANNER_OVERWRITTEN || manner == MANNER_ATTACH)
        aim();
    if (manner == MANNER_ATTACH)
        sight_target_find_vm(&target, NULL, &err);
    else
        target.vm = copy_vm(trial.specimen);
    if (!target.vm)
        return 0;
    sight_vm_on_library(target.vm, sight_library_of, target.mappings);
    if (manner != MANNER_SAMPLED && manner < MANNER_OVERWRITTEN)
        aim();

    struct sight_profile profile;
    REQUIRE(sight_profile_init(&profile));
    if (manner == MANNER_SNAPSHOT && trial.specimen->threads.threads.count <= SNAPSHOT_THREADS_MAX)
        sight_snapshot_take(&target, (struct sight_stack_options){ 0 }, &profile, &err);
    if (manner != MANNER_THREADS && manner != MANNER_SNAPSHOT)
        look_at_stack(target.vm, &profile.catalog, trial, manner, sight_hash(bytes, size));
    if (manner == MANNER_THREADS || manner >= MANNER_OVERWRITTEN)
        look_at_threads(target.vm, trial.thread);
    sight_profile_deinit(&profile);
    sight_vm_destroy(target.vm);
    return 0;
}
