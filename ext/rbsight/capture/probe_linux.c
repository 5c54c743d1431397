#include "capture/probe.h"

#include <dlfcn.h>
#include <link.h>
#include <unistd.h>

#include "binding/labels.h"
#include "native/ruby_layout.h"
#include "os/sandbox.h"

enum {
    FRAMES_TO_CHECK = 8
};

static struct sight_vm *checked_vm;
static struct sight_error failure;

static int find_data_segments(struct dl_phdr_info *image, size_t size, void *data)
{
    (void)size;
    struct sight_vm_self *self = data;
    bool holds_vm = false;
    self->data_start = self->data_end = 0;
    for (size_t i = 0; i < image->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &image->dlpi_phdr[i];
        sight_addr start = image->dlpi_addr + segment->p_vaddr;
        if (segment->p_type != PT_LOAD)
            continue;
        holds_vm |= self->rb_id2name - start < segment->p_memsz;
        if (segment->p_flags & PF_W) {
            self->data_start = self->data_start ? self->data_start : start;
            self->data_end = start + segment->p_memsz;
        }
    }
    self->path = image->dlpi_name[0] ? image->dlpi_name : "/proc/self/exe";
    return holds_vm;
}

// The two lists differ in frames that have no line, so only the innermost line is compared.
static bool names_agree(struct sight_vm *vm, const struct sight_raw_stack *raw, const int *lines,
                        size_t count)
{
    int expected = 0;
    for (size_t i = 0; !expected && i < count; i++)
        expected = lines[i];
    struct sight_catalog catalog;
    sight_id frame = 0;
    size_t i = raw->frames.count - 1;
    bool agree = sight_catalog_init(&catalog) &&
                 sight_vm_name_frame(vm, &catalog, raw->frames.items[i], &frame) == SIGHT_NAMED_LABELS;
    while (i > 0 && !raw->frames.items[i].iseq)
        i--;
    if (agree && expected > 0)
        agree = sight_vm_name_frame(vm, &catalog, raw->frames.items[i], &frame) <= SIGHT_NAMED_FOLDED &&
                sight_frame_at(&catalog, frame).line == (uint32_t)expected;
    sight_vm_forget(vm);
    sight_catalog_deinit(&catalog);
    return agree;
}

struct trial {
    struct sight_vm *vm;
    sight_addr thread, label_method;
};

// Runs inside Rbsight::Labels#apply, and so also learns that method's entry.
static VALUE check_layout(RB_BLOCK_CALL_FUNC_ARGLIST(yielded, data))
{
    (void)yielded, (void)argc, (void)argv, (void)blockarg;
    struct trial *trial = (struct trial *)data;
    struct sight_vm *vm = trial->vm;
    VALUE frames[FRAMES_TO_CHECK];
    int lines[FRAMES_TO_CHECK];
    size_t count = (size_t)rb_profile_frames(0, FRAMES_TO_CHECK, frames, lines);
    struct sight_raw_stack raw = { 0 };
    sight_addr ec = 0;
    sight_addr ec_address = trial->thread + (sight_addr)sight_vm_layout(vm)->thread.ec;
    bool read = sight_memory_read(&sight_shared.memory.memory, ec_address, &ec, sizeof ec) &&
                sight_vm_read_stack(vm, ec, &raw) && raw.frames.count;
    sight_addr leaf = read ? raw.frames.items[raw.frames.count - 1].method : 0;
    // Ruby may list this block as a frame of its own.
    if (read && count >= 2 && (leaf == frames[0] || leaf == frames[1]) && names_agree(vm, &raw, lines, count))
        trial->label_method = leaf;
    sight_raw_stack_deinit(&raw);
    return Qnil;
}

static bool is_decided(void)
{
    return checked_vm || failure.code;
}

static void open_vm(void)
{
    sight_process_memory_init(&sight_shared.memory, getpid());
    if (!sight_sandbox_allows(SIGHT_CALLS_READ_MEMORY)) {
        sight_fail(&failure, SIGHT_DENIED, "a seccomp filter forbids process_vm_readv");
        return;
    }
    struct sight_vm_self self = {
        .version = ruby_version,
        .current_thread = (uintptr_t)RTYPEDDATA_DATA(rb_thread_current()),
        .rb_during_gc = (uintptr_t)rb_during_gc,
        .rb_sym_immortal_count = (uintptr_t)dlsym(RTLD_DEFAULT, "rb_sym_immortal_count"),
        .rb_id2name = (uintptr_t)rb_id2name,
        .describe = sight_ruby_layout_from_file,
    };
    dl_iterate_phdr(find_data_segments, &self);
    struct sight_vm *vm = sight_vm_open_self(&sight_shared.memory.memory, &self, &failure);
    if (!vm)
        return;
    struct trial trial = { .vm = vm, .thread = self.current_thread };
    // Ruby may switch threads in this call, and another may then probe too. The first to finish decides.
    sight_labels_call_inside(check_layout, (VALUE)&trial);
    if (!trial.label_method && !is_decided())
        sight_fail(&failure, SIGHT_UNSUPPORTED, "Ruby %s is not laid out as expected", ruby_version);
    if (is_decided()) {
        sight_vm_destroy(vm);
        return;
    }
    checked_vm = vm;
    sight_shared.label_method = trial.label_method;
    sight_shared.layout = *sight_vm_layout(vm);
    sight_addr ractor = sight_load_word(self.current_thread, sight_shared.layout.thread.ractor);
    sight_shared.holder_offset = sight_vm_gvl_holder_address(vm, ractor) - ractor;
}

struct sight_vm *sight_probe_vm(struct sight_error *err)
{
    if (!is_decided())
        open_vm();
    if (!checked_vm && err)
        *err = failure;
    return checked_vm;
}

void sight_probe_jit(void)
{
    VALUE ruby_vm = rb_const_get(rb_cObject, rb_intern("RubyVM"));
    sight_shared.jit_leaves_no_trace =
        rb_const_defined_at(ruby_vm, rb_intern("ZJIT")) &&
        RTEST(rb_funcall(rb_const_get_at(ruby_vm, rb_intern("ZJIT")), rb_intern("enabled?"), 0));
}
