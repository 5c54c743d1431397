// Opens and closes a VM.
#include <stdio.h>
#include <time.h>

#include "base/clock.h"
#include "vm/reader.h"

enum {
    PATIENCE_MS = 2000,
};

#define OLDEST sight_layout_versions[0]
#define NEWEST sight_layout_versions[sight_layout_version_count - 1]

static struct sight_vm *create(struct sight_memory *memory, struct sight_error *err)
{
    struct sight_vm *vm = sight_allocate(sizeof *vm, err);
    if (!vm)
        return NULL;
    vm->memory = memory;
    sight_vm_init_caches(vm);
    return vm;
}

void sight_vm_destroy(struct sight_vm *vm)
{
    if (!vm)
        return;
    sight_vm_deinit_caches(vm);
    sight_buffer_deinit(&vm->bytes);
    SIGHT_FREE(&vm->reads);
    SIGHT_FREE(&vm->envs);
    SIGHT_FREE(&vm->frame_envs);
    sight_raw_stack_deinit(&vm->resumer);
    SIGHT_FREE(&vm->light_records);
    SIGHT_FREE(&vm->ids);
    sight_stack_memo_deinit(&vm->memo);
    free(vm);
}

static bool advise_forcing(struct sight_error *err)
{
    return sight_advise(
        err, "Upgrade rbsight, or name a Ruby from %s to %s that it resembles with --force-version.", OLDEST,
        NEWEST);
}

// Of the major and minor version, for comparing.
static long release_number(const char *version)
{
    char *end;
    long major = strtol(version, &end, 10) % 1000;
    return major * 1000 + (*end ? strtol(end + 1, NULL, 10) % 1000 : 0);
}

static bool choose_layout(struct sight_vm *vm, const struct sight_vm_image *image, bool *described,
                          struct sight_error *err)
{
    bool has_version = sight_vm_locate_version(vm, image);
    if (image->forced_version) {
        if (!has_version)
            snprintf(vm->version, sizeof vm->version, "%s", image->forced_version);
        return sight_layout_find(image->forced_version, image->machine, &vm->layout) ||
               sight_fail(err, SIGHT_USAGE,
                          "--force-version takes a Ruby version from %s to %s, such as 3.4.1", OLDEST,
                          NEWEST);
    }
    if (!has_version) {
        sight_fail(err, SIGHT_UNSUPPORTED, "cannot tell which version of Ruby this is");
        return sight_advise(err, "Name it with --force-version.");
    }
    if (sight_layout_find(vm->version, image->machine, &vm->layout))
        return true;
    if (release_number(vm->version) < release_number(OLDEST)) {
        sight_fail(err, SIGHT_UNSUPPORTED, "Ruby %s is too old", vm->version);
        return sight_advise(err, "rbsight reads Ruby %s and later.", OLDEST);
    }
    *described = image->describe && image->describe(image->context, &vm->layout);
    if (*described)
        return true;
    sight_fail(err, SIGHT_UNSUPPORTED, "Ruby %s is unknown to this rbsight, and has no debug information",
               vm->version);
    return advise_forcing(err);
}

static const char *fit(struct sight_vm *vm, const struct sight_vm_image *image, bool described)
{
    // The rows for aarch64 differ only by the size of glibc's mutex. musl's has the same size everywhere.
    if (image->machine == SIGHT_VM_AARCH64 && !described && !sight_vm_fit_glibc(vm))
        sight_layout_find(image->forced_version ? image->forced_version : vm->version, SIGHT_VM_X86_64,
                          &vm->layout);
    bool has_symbols = sight_vm_locate_symbols(vm, image);
    const char *misfit = sight_vm_calibrate(vm);
    // A newer Ruby may keep its symbols in another way. Its C methods then go unnamed, and the rest is right.
    return misfit || has_symbols || described ? misfit : "symbols";
}

// Compaction leaves pointers stale until it ends, so a misfit counts only if the collector was at rest.
static const char *fit_between_collections(struct sight_vm *vm, const struct sight_vm_image *image,
                                           bool described)
{
    const struct sight_layout layout = vm->layout;
    uint64_t deadline = sight_now_ns() + PATIENCE_MS * SIGHT_MS;
    sight_vm_locate_gc(vm, image);
    for (;; vm->layout = layout) {
        struct sight_vm_gc before;
        struct sight_vm_gc after;
        sight_vm_read_gc(vm, &before);
        const char *misfit = fit(vm, image, described);
        if (!misfit || !sight_vm_read_gc(vm, &after) || (!before.during && before.count == after.count) ||
            sight_now_ns() > deadline)
            return misfit;
        nanosleep(&(struct timespec){ .tv_nsec = SIGHT_MS }, NULL);
    }
}

// For a known version that was built with options that move more than calibration can follow.
static bool fit_as_described(struct sight_vm *vm, const struct sight_vm_image *image)
{
    sight_layout_find(vm->version, image->machine, &vm->layout);
    return !image->forced_version && image->describe && image->describe(image->context, &vm->layout) &&
           !sight_layout_check(&vm->layout) && sight_vm_locate(vm, image) &&
           !fit_between_collections(vm, image, true);
}

static bool attach(struct sight_vm *vm, const struct sight_vm_image *image, struct sight_error *err)
{
    bool described = false;
    vm->machine = image->machine;
    if (!choose_layout(vm, image, &described, err))
        return false;
    const char *misfit = sight_layout_check(&vm->layout);
    if (!misfit) {
        // Asked before and after, because the boot may end, or the exit begin, in between.
        bool found = sight_vm_locate(vm, image);
        bool dormant = !found || sight_vm_is_dormant(vm);
        if (found && !(misfit = fit_between_collections(vm, image, described)))
            return true;
        if (dormant || sight_vm_is_dormant(vm))
            return sight_fail(err, SIGHT_NOT_FOUND, "Ruby's VM has not started yet, or has ended");
        if (!described && fit_as_described(vm, image))
            return true;
    }
    if (image->forced_version) {
        sight_fail(err, SIGHT_UNSUPPORTED, "the %s of this Ruby %s are not laid out as in Ruby %.20s", misfit,
                   vm->version, image->forced_version);
        return sight_advise(err, "Try another --force-version, or none.");
    }
    sight_fail(err, SIGHT_UNSUPPORTED, "the %s of this Ruby %s are not laid out as expected", misfit,
               vm->version);
    return advise_forcing(err);
}

struct sight_vm *sight_vm_open(struct sight_memory *memory, const struct sight_vm_image *image,
                               struct sight_error *err)
{
    struct sight_vm *vm = create(memory, err);
    if (vm && attach(vm, image, err)) {
        sight_vm_locate_ec_slot(vm, image);
        return vm;
    }
    sight_vm_destroy(vm);
    return NULL;
}

static sight_addr own_symbol(void *context, const char *name)
{
    const struct sight_vm_self *self = context;
    if (strcmp(name, "rb_during_gc") == 0)
        return self->rb_during_gc;
    return strcmp(name, "rb_sym_immortal_count") == 0 ? self->rb_sym_immortal_count : 0;
}

static const char *fit_self(struct sight_vm *vm, const struct sight_vm_self *self,
                            const struct sight_vm_image *image, bool described)
{
    vm->address = sight_vm_word(vm, self->current_thread, vm->layout.thread.vm);
    sight_vm_locate_gc(vm, image);
    const char *misfit = fit(vm, image, described);
    return misfit || vm->symbol_table ? misfit : "symbols";
}

static bool attach_self(struct sight_vm *vm, struct sight_vm_self self, struct sight_error *err)
{
    const struct sight_vm_image image = {
#ifdef __aarch64__
        .machine = SIGHT_VM_AARCH64,
#endif
        .segments =
            &(struct sight_vm_segment){ .start = self.data_start, .end = self.data_end, .writable = true },
        .segment_count = 1,
        .symbol = own_symbol,
        .context = &self,
    };
    snprintf(vm->version, sizeof vm->version, "%s", self.version);
    vm->machine = image.machine;
    bool known = sight_layout_find(self.version, image.machine, &vm->layout);
    if (!sight_vm_read(vm, self.current_thread, &vm->address, sizeof vm->address))
        return sight_fail(err, SIGHT_DENIED,
                          "this process may not read its own memory with process_vm_readv");
    const char *misfit = known ? fit_self(vm, &self, &image, false) : "";
    if (!misfit)
        return true;
    // As for a build from between two releases.
    sight_layout_find(self.version, image.machine, &vm->layout);
    if (self.describe(self.path, &vm->layout) && !sight_layout_check(&vm->layout) &&
        !fit_self(vm, &self, &image, true))
        return true;
    if (!known)
        return sight_fail(err, SIGHT_UNSUPPORTED, "Ruby %s is unknown to this rbsight", vm->version);
    return sight_fail(err, SIGHT_UNSUPPORTED, "the %s of this Ruby %s are not laid out as expected", misfit,
                      vm->version);
}

struct sight_vm *sight_vm_open_self(struct sight_memory *memory, const struct sight_vm_self *self,
                                    struct sight_error *err)
{
    struct sight_vm *vm = create(memory, err);
    if (vm && attach_self(vm, *self, err))
        return vm;
    sight_vm_destroy(vm);
    return NULL;
}

struct sight_vm *sight_vm_open_copy(struct sight_memory *memory, sight_addr original, struct sight_error *err)
{
    struct sight_vm *vm = create(memory, err);
    if (!vm)
        return NULL;
    if (!sight_vm_read(vm, original + offsetof(struct sight_vm, layout), &vm->layout,
                       offsetof(struct sight_vm, epoch) - offsetof(struct sight_vm, layout)) ||
        sight_layout_check(&vm->layout)) {
        sight_fail(err, SIGHT_INVALID, "the profiler's description of the VM has been overwritten");
        sight_vm_destroy(vm);
        return NULL;
    }
    vm->version[sizeof vm->version - 1] = '\0';
    vm->gc.during_bit %= 32;
    vm->ec_slot = (struct sight_tls_slot){ 0 };
    return vm;
}

sight_addr sight_vm_objspace(const struct sight_vm *vm)
{
    return vm->gc.objspace;
}

struct sight_vm_anchors sight_vm_anchors(const struct sight_vm *vm)
{
    if (vm->gc.of_ractor)
        return (struct sight_vm_anchors){ vm->address, vm->gc.flags_address - vm->gc.objspace,
                                          vm->gc.of_ractor, vm->gc.during_bit };
    return (struct sight_vm_anchors){ vm->address, vm->gc.flags_address, SIGHT_ABSENT, vm->gc.during_bit };
}

const struct sight_layout *sight_vm_layout(const struct sight_vm *vm)
{
    return &vm->layout;
}

const char *sight_vm_version(const struct sight_vm *vm)
{
    return vm->version;
}

sight_addr sight_vm_ec_global(const struct sight_vm *vm)
{
    return vm->ec_global;
}

void sight_vm_on_library(struct sight_vm *vm, const char *(*find)(void *context, sight_addr function),
                         void *context)
{
    vm->find_library = find;
    vm->library_context = context;
    sight_vm_forget(vm);
}
