// Copies the words of vm/vm.h's raw frames from the current task, which stands still meanwhile.
// The functions that are not static are verified once, however often a loop calls them.
#pragma once

#include "attach/bpf/kernel.bpf.h"

enum {
    WORD = 8,
    WINDOW_BYTES = 2048,
    FRAME_BYTES_MAX = 128,
    ENVS_MAX = 64,
};

// A read costs far more than its bytes do, and a walk reads neighbours.
struct window {
    __u64 start, size;
    __u8 bytes[WINDOW_BYTES + FRAME_BYTES_MAX];
};

struct walk {
    struct sight_bpf_process process;
    __u64 stack_start, stack_end, top, finishes;
    struct sight_stack_bounds machine;
    struct sight_env env;
    struct window frames, values;
};

// 0 when it is absent or cannot be read.
static __always_inline __u64 read_word(__u64 base, __s64 offset)
{
    __u64 word = 0;
    if (offset >= 0)
        bpf_probe_read_user(&word, sizeof word, (void *)(base + offset));
    return word;
}

static __always_inline bool window_holds(const struct window *window, __u64 address, __u64 size)
{
    return address >= window->start && address + size <= window->start + window->size;
}

static __always_inline bool window_fill(struct window *window, __u64 start, __u64 size)
{
    OPAQUE(size);
    window->start = start;
    window->size = 0;
    if (size > WINDOW_BYTES || bpf_probe_read_user(window->bytes, size, (void *)start))
        return false;
    window->size = size;
    return true;
}

static __always_inline __u64 window_word(const struct window *window, __u64 address)
{
    __u64 offset = address - window->start;
    OPAQUE(offset);
    return *(const __u64 *)(window->bytes + (offset & (WINDOW_BYTES - WORD)));
}

__noinline int read_env(struct walk *walk, __u64 ep)
{
    if (!walk)
        return false;
    struct window *values = &walk->values;
    __u64 start = ep - SIGHT_ENV_WORDS_BELOW_EP * WORD;
    // No further than the page, since the next may never have been touched.
    __u64 size = SIGHT_BPF_PAGE_BYTES - start % SIGHT_BPF_PAGE_BYTES;
    if (!window_holds(values, start, sizeof walk->env) && start >= walk->stack_start && start < walk->top &&
        start > values->start)
        window_fill(values, start, size < WINDOW_BYTES ? size : WINDOW_BYTES);
    if (window_holds(values, start, sizeof walk->env))
        walk->env = (struct sight_env){ window_word(values, start), window_word(values, start + WORD),
                                        window_word(values, ep) };
    else if (bpf_probe_read_user(&walk->env, sizeof walk->env, (void *)start))
        return false;
    return sight_env_is_sound(walk->env.flags);
}

__noinline int find_method(struct walk *walk)
{
    for (int i = 0; walk && i < ENVS_MAX; i++) {
        if (sight_env_has_method(&walk->process.flag, walk->env.flags))
            return true;
        if (!read_env(walk, sight_env_parent_ep(&walk->env)))
            break;
    }
    return false;
}

static __always_inline bool reach_frame(struct walk *walk, __u64 cfp)
{
    __u64 end = cfp + walk->process.frame.size;
    __u64 size = end - walk->top < WINDOW_BYTES ? end - walk->top : WINDOW_BYTES;
    return window_holds(&walk->frames, cfp, end - cfp) || window_fill(&walk->frames, end - size, size);
}

__noinline int copy_frame(struct walk *walk, struct sight_bpf_sample *sample, __u64 cfp)
{
    if (!walk || !sample || !reach_frame(walk, cfp))
        return false;
    const struct sight_bpf_process *ruby = &walk->process;
    if (!read_env(walk, window_word(&walk->frames, cfp + ruby->frame.ep)))
        return false;
    struct sight_frame_words words = {
        .flags = walk->env.flags,
        .iseq = window_word(&walk->frames, cfp + ruby->frame.iseq),
        .pc = window_word(&walk->frames, cfp + ruby->frame.pc),
        .jit_return =
            ruby->frame.jit_return >= 0 ? window_word(&walk->frames, cfp + ruby->frame.jit_return) : 0,
        .running = cfp == walk->top,
    };
    __u64 slot = sight_light_slot(walk->machine, words.jit_return);
    if (slot) {
        __u64 record = read_word(slot, 0);
        words.iseq = read_word(record, ruby->light.iseq);
        words.pc = read_word(record, ruby->light.pc);
    }
    enum sight_frame_role role = sight_frame_role(&ruby->flag, words);
    if (role == SIGHT_ROLE_NONE)
        return true;
    struct sight_bpf_frame frame = { 0 };
    if (role != SIGHT_ROLE_C_METHOD) {
        frame = (struct sight_bpf_frame){ words.iseq, words.pc };
        walk->finishes += sight_env_enters_interpreter(&ruby->flag, words.flags);
        if (!find_method(walk))
            return false;
    }
    frame.method = walk->env.method;
    frame.iseq |= walk->finishes < SIGHT_ENTRIES_MASK ? walk->finishes : SIGHT_ENTRIES_MASK;
    walk->finishes = 0;
    __u64 depth = sample->depth;
    OPAQUE(depth);
    if (depth >= SIGHT_BPF_FRAMES)
        return false;
    sample->frames[depth] = frame;
    sample->depth++;
    sample->top_in_jit = role == SIGHT_ROLE_COMPILED;
    sample->leaf.saved_pc = words.pc;
    return true;
}

// Copies the frame at `index`, of those that are kept. True while there are more.
__noinline int copy_next(struct walk *walk, struct sight_bpf_sample *sample, __u64 index, __u64 omitted)
{
    if (!walk || !sample)
        return false;
    if (omitted && index == SIGHT_BPF_ROOT_FRAMES)
        sample->gap = sample->depth;
    index += index >= SIGHT_BPF_ROOT_FRAMES ? omitted : 0;
    __u64 cfp = walk->stack_end - (index + 1) * walk->process.frame.size;
    bool copied = copy_frame(walk, sample, cfp);
    // A top frame that makes no sense is being pushed, so the thread is still in its caller.
    if (cfp <= walk->top)
        return false;
    sample->unreadable = !copied;
    return copied;
}

// False when the thread has not started, or has ended.
__noinline int copy_frames(struct walk *walk, struct sight_bpf_sample *sample, __u64 ec)
{
    if (!walk || !sample)
        return false;
    const struct sight_bpf_process *ruby = &walk->process;
    walk->stack_start = read_word(ec, ruby->ec.vm_stack);
    walk->stack_end = walk->stack_start + read_word(ec, ruby->ec.vm_stack_size) * WORD;
    walk->top = read_word(ec, ruby->ec.cfp);
    walk->machine.start = walk->machine.size = 0;
    if (ruby->light.pc >= 0)
        walk->machine = (struct sight_stack_bounds){ read_word(ec, ruby->ec.machine_stack_start),
                                                     read_word(ec, ruby->ec.machine_stack_size) };
    walk->frames.size = walk->values.start = walk->values.size = walk->finishes = 0;
    sample->depth = sample->gap = sample->top_in_jit = sample->unreadable = 0;
    if (!walk->stack_start || walk->top < walk->stack_start || walk->top >= walk->stack_end)
        return false;
    __u64 count = (walk->stack_end - walk->top) / (__u32)ruby->frame.size;
    __u64 omitted = count > SIGHT_BPF_FRAMES ? count - SIGHT_BPF_FRAMES : 0;
    for (__u64 i = 0; i < SIGHT_BPF_FRAMES && copy_next(walk, sample, i, omitted);)
        i++;
    return true;
}

// What cannot be read is left as zeros.
static __always_inline void copy_machine_leaf(struct sight_machine_leaf *leaf)
{
    __u64 *registers = (__u64 *)bpf_task_pt_regs(bpf_get_current_task_btf());
    __u64 sp = 0;
    bpf_probe_read_kernel(&leaf->pc, WORD, registers + PC_SLOT);
    bpf_probe_read_kernel(&sp, WORD, registers + SP_SLOT);
#ifdef LINK_SLOT
    bpf_probe_read_kernel(&leaf->words[0], WORD, registers + LINK_SLOT);
#endif
    bpf_probe_read_user(&leaf->code, WORD, (void *)leaf->pc);
    bpf_probe_read_user(&leaf->words[1], sizeof leaf->words - WORD, (void *)sp);
}

// Page by page, since one that was never touched cannot be read. The unwinder stops by itself at the root.
static __always_inline void copy_machine_stack(void *context, struct sight_bpf_machine *machine)
{
    enum {
        RED_ZONE_BYTES = 128
    };
    long kernel_bytes = bpf_get_stack(context, machine->kernel, sizeof machine->kernel, 0);
    machine->kernel_depth = kernel_bytes > 0 ? (__u64)kernel_bytes / WORD : 0;
    machine->size = 0;
    if (bpf_probe_read_kernel(machine->registers, REGISTER_WORDS * WORD,
                              (void *)bpf_task_pt_regs(bpf_get_current_task_btf())))
        return;
    __u64 sp = machine->registers[SP_SLOT];
    __u64 start = (sp - RED_ZONE_BYTES) & -(__u64)SIGHT_BPF_PAGE_BYTES;
    machine->address = start;
    for (__u64 at = 0; at < sizeof machine->bytes; at += SIGHT_BPF_PAGE_BYTES) {
        if (!bpf_probe_read_user(machine->bytes + at, SIGHT_BPF_PAGE_BYTES, (void *)(machine->address + at)))
            machine->size = at + SIGHT_BPF_PAGE_BYTES;
    }
}
