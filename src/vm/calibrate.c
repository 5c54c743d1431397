// Fits a layout to one build. Structs that embed locks and lists grow with patch releases, debug options and
// the C library, so their offsets are measured from landmarks. All else is checked, never guessed.
#include "vm/reader.h"

enum {
    DRIFT_MAX = 512,
    CHECKED_FRAMES = 12,
    // nptl: a thread's tid lies just before its list of robust mutexes, which is empty and so points at
    // itself.
    ROBUST_FUTEX_OFFSET = -32,
    TID_BEFORE_ROBUST_LIST = 16,
};

static bool all_within(const sight_offset *offsets, size_t count, sight_offset low, sight_offset limit)
{
    for (size_t i = 0; i < count; i++) {
        if (offsets[i] < low || offsets[i] > limit - SIGHT_WORD)
            return false;
    }
    return true;
}

#define WITHIN(low, limit, ...)                                                                             \
    all_within((const sight_offset[]){ __VA_ARGS__ }, SIGHT_COUNT(((const sight_offset[]){ __VA_ARGS__ })), \
               low, limit)
#define REQUIRED(limit, ...) WITHIN(0, limit, __VA_ARGS__)
#define OPTIONAL(limit, ...) WITHIN(SIGHT_ABSENT, limit, __VA_ARGS__)

// Debug information is the target's word, so no offset may lead outside the copy that it is used on.
const char *sight_layout_check(const struct sight_layout *l)
{
    const sight_offset most = SIGHT_STRUCT_MAX - SIGHT_WORD;
    if (!REQUIRED(most, l->thread.locking_mutex, l->thread.name, l->thread.proc, l->thread.interrupts) ||
        !REQUIRED(l->thread.locking_mutex, l->thread.ec, l->thread.node, l->thread.self, l->thread.vm,
                  l->thread.status_bit >> 3) ||
        !OPTIONAL(most, l->thread.root_fiber) ||
        !OPTIONAL(l->thread.locking_mutex, l->thread.ractor, l->thread.native, l->thread.pthread,
                  l->thread.tid))
        return "threads";
    if (!REQUIRED(most, l->vm.main_thread, l->ractor.threads, l->ractor.holder, l->ractor.main_thread) ||
        !OPTIONAL(most, l->ractor.ready, l->ractor.yielding, l->ractor.node, l->vm.ractors) ||
        !OPTIONAL(l->ractor.holder, l->ractor.held, l->ractor.ready_count))
        return "Ractors";
    if (!REQUIRED(64, l->ec.vm_stack, l->ec.vm_stack_size, l->ec.cfp) ||
        !REQUIRED(256, l->frame.size, l->ec.thread) ||
        !REQUIRED(l->frame.size, l->frame.pc, l->frame.iseq, l->frame.self, l->frame.ep, l->frame.sp) ||
        !OPTIONAL(l->frame.size, l->frame.jit_return) ||
        (l->light.pc != SIGHT_ABSENT &&
         (!REQUIRED(sizeof(struct sight_light_record), l->light.pc, l->light.iseq) ||
          !REQUIRED(most, l->frame.jit_return, l->ec.machine_stack_start, l->ec.machine_stack_size))))
        return "control frames";
    sight_offset body_end = SIGHT_MAX(l->iseq.parent, l->iseq.local);
    if (!REQUIRED(most, l->iseq.parent, l->iseq.local, l->iseq.first_line, l->lines.count,
                  l->lines.entry_size, l->lines.line) ||
        !REQUIRED(body_end, l->iseq.type, l->iseq.size, l->iseq.encoded, l->iseq.path, l->iseq.label,
                  l->lines.entries) ||
        !OPTIONAL(most, l->lines.ranks) ||
        (l->lines.ranks == SIGHT_ABSENT && l->lines.position == SIGHT_ABSENT))
        return "instruction sequences";
    if (!REQUIRED(SIGHT_SLOT, l->iseq.body, l->method.definition, l->method.called_id, l->method.owner,
                  l->imemo.svar_method, l->string.length, l->string.pointer, l->string.embedded,
                  l->array.length, l->array.pointer, l->array.embedded, l->data.type, l->data.pointer) ||
        !OPTIONAL(SIGHT_SLOT, l->data.typed_flag, l->klass.extension) ||
        !REQUIRED(32, l->imemo.shift, l->array.length_shift, l->id.scope_shift) ||
        (l->string.embedded == l->string.length && !REQUIRED(32, l->string.length_shift)) ||
        !REQUIRED(most, l->method.original_id, l->hash.entries, l->hash.bound) ||
        !OPTIONAL(most, l->method.original_owner) ||
        !REQUIRED(l->method.original_id, l->method.body, l->method.function) ||
        l->klass.permanent_bit < SIGHT_ABSENT)
        return "objects";
    if (l->vm.shapes != SIGHT_ABSENT &&
        (!REQUIRED(most, l->shape.size) ||
         !REQUIRED(l->shape.size + 4, l->shape.name, l->shape.next_index, l->shape.parent)))
        return "shapes";
    return NULL;
}

// 0, 8, -8, 16, -16 and so on.
static int32_t next_drift(int32_t drift)
{
    return drift > 0 ? -drift : SIGHT_WORD - drift;
}

static void move(sight_offset *offset, int32_t by)
{
    if (*offset != SIGHT_ABSENT)
        *offset += by;
}

static bool is_hidden_array(struct sight_vm *vm, sight_addr object)
{
    uint8_t slot[SIGHT_SLOT];
    return sight_vm_read_object(vm, object, vm->layout.type.array, slot) && !sight_word_at(slot, SIGHT_WORD);
}

static bool is_name(struct sight_vm *vm, uint64_t value)
{
    uint8_t slot[SIGHT_SLOT];
    return value == (uint64_t)vm->layout.type.nil ||
           sight_vm_read_object(vm, value, vm->layout.type.string, slot);
}

// The landmark is the queue of pending interrupts and the stack of their masks: two Arrays without a class.
static bool fit_thread(struct sight_vm *vm, sight_addr thread)
{
    struct sight_layout *layout = &vm->layout;
    int32_t drift = 0;
    while (!is_hidden_array(vm, sight_vm_word(vm, thread + drift, layout->thread.interrupts)) ||
           !is_hidden_array(vm, sight_vm_word(vm, thread + drift, layout->thread.interrupts + SIGHT_WORD))) {
        if ((drift = next_drift(drift)) > DRIFT_MAX / 4)
            return false;
    }
    // Only where the scheduler's fields come first can they have pushed the status along.
    if (layout->thread.ready_node != SIGHT_ABSENT &&
        layout->thread.ready_node < layout->thread.status_bit / 8)
        move(&layout->thread.status_bit, 8 * drift);
    move(&layout->thread.interrupts, drift);
    move(&layout->thread.locking_mutex, drift);
    move(&layout->thread.proc, drift);
    move(&layout->thread.root_fiber, drift);
    move(&layout->thread.jmpbuf, drift);
    move(&layout->thread.name, drift);
    if (layout->thread.jmpbuf == SIGHT_ABSENT)
        return is_name(vm, sight_vm_word(vm, thread, layout->thread.name));

    // The jump buffer's size is chosen by configure, and the name is the next Ruby value after it.
    for (sight_offset at = layout->thread.jmpbuf; at < layout->thread.jmpbuf + DRIFT_MAX; at += SIGHT_WORD) {
        if (is_name(vm, sight_vm_word(vm, thread, layout->thread.name)))
            return true;
        layout->thread.name = at + 5 * SIGHT_WORD;
    }
    return false;
}

bool sight_vm_fit_glibc(struct sight_vm *vm)
{
    const struct sight_layout *layout = &vm->layout;
    sight_addr thread = sight_vm_word(vm, vm->address, layout->vm.main_thread);
    sight_addr pthread =
        layout->thread.native == SIGHT_ABSENT
            ? sight_vm_word(vm, thread, layout->thread.pthread)
            : sight_vm_word(vm, sight_vm_word(vm, thread, layout->thread.native), layout->native.pthread);
    uint64_t words[128];
    vm->pthread_tid = SIGHT_ABSENT;
    if (!sight_vm_read(vm, pthread, words, sizeof words))
        return false;
    for (size_t i = TID_BEFORE_ROBUST_LIST / SIGHT_WORD; i + 1 < SIGHT_COUNT(words); i++) {
        if (words[i] == pthread + i * SIGHT_WORD && (int64_t)words[i + 1] == ROBUST_FUTEX_OFFSET) {
            vm->pthread_tid = (sight_offset)(i * SIGHT_WORD - TID_BEFORE_ROBUST_LIST);
            return true;
        }
    }
    return false;
}

// The head of the list of threads is the one node of the ring that is in no thread.
static bool fit_thread_list(struct sight_vm *vm, sight_addr thread)
{
    struct sight_layout *layout = &vm->layout;
    sight_addr node = thread + layout->thread.node;
    for (int steps = 0; steps < SIGHT_LIST_MAX && sight_vm_is_thread(vm, node - layout->thread.node); steps++)
        node = sight_vm_word(vm, node, SIGHT_WORD);
    if (node - vm->main_ractor >= SIGHT_STRUCT_MAX)
        return false;
    layout->ractor.threads = (sight_offset)(node - vm->main_ractor);
    return true;
}

// The main Ractor is first in the VM's list. What follows its scheduler lies at a fixed distance from that
// node.
static bool fit_ractor(struct sight_vm *vm, sight_addr thread, int32_t list_drift)
{
    struct sight_layout *layout = &vm->layout;
    if (layout->vm.ractors == SIGHT_ABSENT)
        return true;
    sight_addr node = sight_vm_word(vm, vm->address, layout->vm.ractors);
    if (node - vm->main_ractor >= SIGHT_STRUCT_MAX)
        return false;
    int32_t drift = (int32_t)(node - vm->main_ractor) - layout->ractor.node;
    move(&layout->ractor.holder, list_drift);
    move(&layout->ractor.node, drift);
    move(&layout->ractor.name, drift);
    move(&layout->ractor.main_thread, drift);
    move(&layout->ractor.ready, drift);
    move(&layout->ractor.yielding, drift);
    return sight_vm_word(vm, vm->main_ractor, layout->ractor.main_thread) == thread;
}

static bool check_gvl(struct sight_vm *vm)
{
    struct sight_vm_gvl gvl = { 0 };
    bool sound = false;
    // Threads may end under the read.
    for (int attempt = 0; !sound && attempt < 16; attempt++) {
        sound = sight_vm_read_gvl(vm, vm->main_ractor, &gvl) &&
                (!gvl.holder || sight_vm_is_thread(vm, gvl.holder)) &&
                (!gvl.waiters.count || sight_vm_is_thread(vm, gvl.waiters.items[0]));
    }
    SIGHT_FREE(&gvl.waiters);
    return sound;
}

static bool is_string_class(struct sight_vm *vm, sight_addr klass)
{
    sight_vm_forget(vm);
    vm->name.size = 0;
    return sight_vm_append_owner(vm, klass, &vm->name) &&
           sight_vm_append_owner(vm, sight_vm_word(vm, klass, SIGHT_WORD), &vm->name) &&
           strcmp(sight_buffer_string(&vm->name), "String#String.") == 0;
}

// The landmark is the list's address twice over: the root shape is its first.
static bool fit_shapes(struct sight_vm *vm, sight_addr string_class)
{
    for (int32_t drift = 0; drift <= DRIFT_MAX; drift = next_drift(drift)) {
        vm->shapes = sight_vm_word(vm, vm->address + drift, vm->layout.vm.shapes);
        if (sight_is_pointer(vm->shapes) &&
            vm->shapes == sight_vm_word(vm, vm->address + drift, vm->layout.vm.shapes + SIGHT_WORD) &&
            is_string_class(vm, string_class))
            return true;
    }
    return false;
}

// The landmark is the name of String, and its singleton class's way back to it.
static bool fit_classes(struct sight_vm *vm, sight_addr string)
{
    sight_addr string_class = sight_vm_word(vm, string, SIGHT_WORD);
    if (vm->layout.vm.shapes != SIGHT_ABSENT)
        return fit_shapes(vm, string_class);
    int32_t size = vm->layout.klass.size;
    for (int32_t drift = 0; drift <= DRIFT_MAX / 16; drift = next_drift(drift)) {
        vm->layout.klass.size = size + drift;
        if (is_string_class(vm, string_class))
            return true;
    }
    vm->layout.klass.size = size;
    return false;
}

static bool check_iseq(struct sight_vm *vm, struct sight_raw_frame frame, bool top, sight_addr *label)
{
    struct sight_iseq iseq;
    struct sight_iseq local;
    uint32_t line;
    vm->name.size = 0;
    if (!sight_vm_read_iseq(vm, frame.iseq, &iseq))
        return false;
    *label = iseq.label;
    return sight_vm_append_string(vm, iseq.label, &vm->name) &&
           sight_vm_append_string(vm, sight_vm_iseq_path(vm, &iseq), &vm->name) &&
           sight_vm_read_iseq(vm, iseq.local, &local) && local.local == local.address &&
           iseq.line_count <= iseq.size && (top || sight_iseq_holds(&iseq, frame.pc)) &&
           sight_vm_iseq_line(vm, &iseq, frame.pc, &line);
}

static const char *check_frames(struct sight_vm *vm, sight_addr thread, struct sight_raw_stack *stack)
{
    sight_addr ec = sight_vm_word(vm, thread, vm->layout.thread.ec);
    vm->fiber_ec = (sight_offset)((ec - sight_vm_word(vm, ec, vm->layout.ec.fiber)) % SIGHT_STRUCT_MAX);
    // An Enumerator's fiber may have no Ruby frame at all.
    sight_addr root_ec = sight_vm_word(vm, thread, vm->layout.thread.root_fiber) + vm->fiber_ec;
    if (sight_vm_word(vm, root_ec, vm->layout.ec.thread) == thread)
        ec = root_ec;
    if (!sight_vm_sample_stack(vm, ec, stack) || !stack->frames.count)
        return "control frames";
    sight_addr label = 0;
    for (size_t i = 0; i < SIGHT_MIN(stack->frames.count, (size_t)CHECKED_FRAMES); i++) {
        struct sight_raw_frame frame = stack->frames.items[i];
        if (!frame.iseq && !sight_vm_method_entry(vm, frame.method))
            return "methods";
        if (frame.iseq && !check_iseq(vm, frame, i + 1 == stack->frames.count, &label))
            return "instruction sequences";
    }
    return fit_classes(vm, label) ? NULL : "classes";
}

const char *sight_vm_calibrate(struct sight_vm *vm)
{
    struct sight_layout *layout = &vm->layout;
    sight_addr thread = sight_vm_word(vm, vm->address, layout->vm.main_thread);
    if (!sight_vm_is_thread(vm, thread) ||
        sight_vm_word(vm, sight_vm_word(vm, thread, layout->thread.ec), layout->ec.thread) != thread ||
        !fit_thread(vm, thread))
        return "threads";
    sight_vm_fit_glibc(vm);
    vm->main_ractor = layout->thread.ractor == SIGHT_ABSENT
                          ? vm->address
                          : sight_vm_word(vm, thread, layout->thread.ractor);
    sight_offset expected_list = layout->ractor.threads;
    if (!fit_thread_list(vm, thread) || !fit_ractor(vm, thread, layout->ractor.threads - expected_list))
        return "Ractors";
    const char *misfit = sight_layout_check(layout);
    if (misfit)
        return misfit;
    if (!check_gvl(vm))
        return "GVL queues";

    // The stack may be in motion, and its objects too.
    struct sight_raw_stack stack = { 0 };
    for (int attempt = 0; attempt < 8 && (misfit = check_frames(vm, thread, &stack)); attempt++)
        continue;
    sight_raw_stack_deinit(&stack);
    sight_vm_forget(vm);
    return misfit;
}

bool sight_vm_is_dormant(struct sight_vm *vm)
{
    // A VM's first word is its Ruby object, which is made late in the boot.
    if (!sight_vm_word(vm, vm->address, 0))
        return true;
    sight_addr thread = sight_vm_word(vm, vm->address, vm->layout.vm.main_thread);
    sight_addr ec = sight_vm_word(vm, thread, vm->layout.thread.ec);
    if (!sight_vm_is_thread(vm, thread) || sight_vm_word(vm, ec, vm->layout.ec.thread) != thread)
        return false;
    sight_addr end = sight_vm_word(vm, ec, vm->layout.ec.vm_stack) +
                     sight_vm_word(vm, ec, vm->layout.ec.vm_stack_size) * SIGHT_WORD;
    return end - sight_vm_word(vm, ec, vm->layout.ec.cfp) <= (uint64_t)vm->layout.frame.size;
}
