#include "attach/bpf/namer.h"

#include <string.h>
#include <sys/user.h>

#include "base/clock.h"

bool sight_namer_init(struct sight_namer *namer, struct sight_stream *stream,
                      struct sight_stack_options options, const struct sight_kernel_symbols *kernel)
{
    *namer = (struct sight_namer){ .stream = stream, .kernel = kernel, .generation = stream->generation };
    if (options.native)
        namer->native = sight_native_create(stream->target->memory, stream->target->mappings,
                                            &stream->catalog, options.all_frames);
    return namer->native || !options.native;
}

void sight_namer_deinit(struct sight_namer *namer)
{
    sight_native_destroy(namer->native);
    sight_raw_stack_deinit(&namer->raw);
}

struct sight_named_stack sight_namer_stack(struct sight_namer *namer, const struct sight_raw_stack *raw,
                                           uint64_t read_ns)
{
    struct sight_stream *stream = namer->stream;
    if (namer->native && namer->generation != stream->generation)
        sight_native_forget(namer->native);
    namer->generation = stream->generation;
    if (read_ns >= namer->checked_ns && !namer->gone) {
        struct sight_vm_gc gc;
        namer->checked_ns = sight_now_ns();
        namer->gone = sight_program_fate(&stream->target->program) != SIGHT_FATE_RUNNING;
        if (!namer->gone)
            sight_vm_read_gc(stream->target->vm, &gc);
    }
    struct sight_named_stack named = sight_vm_name_stack(stream->target->vm, &stream->catalog, raw, 0);
    if (named.unknown_frames && (namer->gone || !sight_target_check(stream->target, NULL)))
        named.stack = 0;
    return named;
}

static bool unpack(struct sight_raw_stack *raw, const struct sight_target *target,
                   const struct sight_bpf_sample *sample)
{
    size_t depth = SIGHT_MIN(sample->depth, (size_t)SIGHT_BPF_FRAMES);
    if (sample->unreadable || !SIGHT_RESERVE(&raw->frames, depth) || !SIGHT_RESERVE(&raw->finishes, depth))
        return false;
    for (size_t i = 0; i < depth; i++) {
        const struct sight_bpf_frame *frame = &sample->frames[i];
        raw->frames.items[i] =
            (struct sight_raw_frame){ frame->iseq & ~(uint64_t)SIGHT_ENTRIES_MASK, frame->pc, frame->method };
        raw->finishes.items[i] = frame->iseq & SIGHT_ENTRIES_MASK;
    }
    raw->frames.count = raw->finishes.count = depth;
    raw->gap = sample->gap;
    // ZJIT leaves no mark on its frames, but its code lies in no file. Only the VM's own code pushes frames
    // out of order.
    const struct sight_mapping *code = sight_mappings_find(target->mappings, sample->leaf.pc);
    raw->top_in_jit = sample->top_in_jit || !code || !code->path[0] || code->path[0] == '[';
    raw->interrupted = sample->interrupted && code && strcmp(code->path, target->image_path) == 0;
    raw->machine = &sample->leaf;
    raw->mappings = target->mappings;
    return true;
}

// A wait's stack ends in the tracepoint that took it.
static bool is_tracing(const char *name)
{
    return strncmp(name, "bpf_", 4) == 0 || strncmp(name, "__bpf_", 6) == 0 || strstr(name, "traceiter");
}

static sight_id add_kernel_frames(struct sight_namer *namer, sight_id stack,
                                  const struct sight_bpf_machine *machine, bool is_wait)
{
    struct sight_catalog *catalog = &namer->stream->catalog;
    for (size_t i = SIGHT_MIN(machine->kernel_depth, (size_t)SIGHT_BPF_KERNEL_FRAMES); i--;) {
        // All but the first are return addresses, which may be the next function's first byte.
        const char *name = sight_kernel_symbol_at(namer->kernel, machine->kernel[i] - (i > 0));
        if (name && is_wait && is_tracing(name))
            break;
        struct sight_function function = { .name = sight_intern_string(catalog, name ? name : "(kernel)"),
                                           .library = sight_intern_string(catalog, "kernel"),
                                           .kind = SIGHT_FRAME_KERNEL };
        stack = sight_intern_stack(catalog, stack,
                                   sight_intern_frame(catalog, sight_intern_function(catalog, function), 0));
        if (!name)
            break;
    }
    return stack;
}

static sight_id add_machine_frames(struct sight_namer *namer, sight_id stack,
                                   const struct sight_bpf_native_sample *sample)
{
    const struct sight_bpf_machine *copy = &sample->machine;
    struct sight_machine_stack machine = { .address = copy->address,
                                           .bytes = copy->bytes,
                                           .size = SIGHT_MIN(copy->size, sizeof copy->bytes) };
    if (machine.size &&
        sight_task_registers_decode(&machine.registers, copy->registers, sizeof(struct user_regs_struct)))
        stack = sight_native_stack(namer->native, &machine, sight_vm_landmarks(namer->stream->target->vm));
    return add_kernel_frames(namer, stack, copy, sample->sample.is_wait);
}

struct sight_named_stack sight_namer_sample(struct sight_namer *namer, const struct sight_bpf_sample *sample)
{
    if (!unpack(&namer->raw, namer->stream->target, sample))
        return (struct sight_named_stack){ .unknown_frames = 1 };
    struct sight_named_stack named =
        sight_namer_stack(namer, &namer->raw, SIGHT_MAX(sample->from_ns, sample->until_ns));
    if (namer->native && named.stack)
        named.stack = add_machine_frames(namer, named.stack, (const struct sight_bpf_native_sample *)sample);
    return named;
}
