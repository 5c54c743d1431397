// Turns a raw stack into an interned one.
#include "vm/reader.h"

enum {
    SIGHTINGS_TO_RULE_OUT = 3 // of one callee at a call, before another there is taken for a torn read
};

struct sight_recent_frame {
    struct sight_raw_frame raw;
    struct sight_named_frame named;
};

struct sight_recent_stack {
    sight_id frame, stack;
};

sight_id sight_vm_read_labels(struct sight_vm *vm, struct sight_catalog *catalog, sight_addr string,
                              sight_id labels)
{
    vm->name.size = 0;
    if (!sight_vm_append_string(vm, string, &vm->name))
        return labels;
    const char *key = sight_buffer_string(&vm->name);
    for (const char *end = key + (vm->name.failed ? 0 : vm->name.size); key < end;) {
        const char *value = key + strlen(key) + 1;
        if (value >= end)
            break;
        labels = sight_intern_label_text(catalog, labels, key, value);
        key = value + strlen(value) + 1;
    }
    return labels;
}

// The leaf gets the larger share: that is where the time goes.
static void omit_middle(struct sight_catalog *catalog, struct sight_landmarks *named, size_t max_depth)
{
    struct sight_landmark *frames = named->frames.items;
    size_t gap = max_depth / 4;
    size_t leaf_count = max_depth - gap - 1;
    size_t resumed = named->frames.count - leaf_count;
    struct sight_landmark marker = { .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
    for (size_t i = gap; i < resumed; i++)
        marker.entries += frames[i].entries;
    frames[gap] = marker;
    memmove(frames + gap + 1, frames + resumed, leaf_count * sizeof *frames);
    named->frames.count = max_depth;
}

// A handler sits on its own method's frame: the VM has unwound the rest.
static void fold(const struct sight_catalog *catalog, struct sight_landmarks *named,
                 struct sight_landmark *handler)
{
    if (!named->frames.count)
        return;
    const struct sight_landmark *below = &named->frames.items[named->frames.count - 1];
    if (sight_frame_at(catalog, below->frame).function == sight_frame_at(catalog, handler->frame).function) {
        handler->entries += below->entries;
        named->frames.count--;
    }
}

static bool is_recent(const struct sight_vm *vm, size_t index, struct sight_raw_frame raw)
{
    const struct sight_recent_frame *recent = &vm->recent_frames.items[index];
    return index < vm->recent_frames.count && memcmp(&recent->raw, &raw, sizeof raw) == 0 &&
           sight_lease_holds(vm, recent->named.lease);
}

// `index` goes up by one at most from call to call, and `vm->recent_frames` has room for it.
static struct sight_named_frame name_frame_at(struct sight_vm *vm, struct sight_catalog *catalog,
                                              size_t index, struct sight_raw_frame raw,
                                              const struct sight_raw_stack **unchecked)
{
    struct sight_recent_frame *recent = &vm->recent_frames.items[index];
    if (!is_recent(vm, index, raw))
        *recent = (struct sight_recent_frame){ raw, sight_vm_look_up_frame(vm, catalog, raw, unchecked) };
    vm->recent_frames.count = SIGHT_MAX(vm->recent_frames.count, index + 1);
    return recent->named;
}

// Where the naming of a stack stands.
struct walk {
    struct sight_vm *vm;
    struct sight_catalog *catalog;
    const struct sight_raw_stack *unchecked;
    size_t index;
    struct sight_raw_frame frame;
    struct sight_named_frame named; // the caller's, until the frame has been named
    sight_addr call;                // the caller's pc
    bool steady;
};

static void name_frame(struct walk *walk)
{
    walk->named = name_frame_at(walk->vm, walk->catalog, walk->index, walk->frame, &walk->unchecked);
}

static bool name_unsteady_frame(struct walk *walk)
{
    struct sight_raw_frame *frame = &walk->frame;
    struct sight_raw_frame usual = { 0 };
    uint64_t agreed = sight_vm_recall_call(walk->vm, walk->call, &usual);
    if (frame->iseq)
        sight_vm_note_call(walk->vm, walk->call, *frame,
                           (struct sight_lease){ walk->vm->epoch, walk->named.lease.old });
    if (agreed && !frame->iseq && !frame->method)
        frame->method = usual.method;
    if (agreed >= SIGHTINGS_TO_RULE_OUT &&
        (frame->iseq ? frame->iseq != usual.iseq : frame->method != usual.method))
        return false;
    if (frame->iseq)
        sight_vm_recall_iseq_entry(walk->vm, frame);
    else if (!frame->method)
        return false;
    name_frame(walk);
    return walk->named.naming != SIGHT_NAMED_NOTHING && !walk->named.foreign && !walk->named.stray;
}

// For the stack of a running thread. False when the frame cannot be trusted.
static bool name_moving_frame(struct walk *walk)
{
    if (!walk->steady)
        return name_unsteady_frame(walk);
    struct sight_vm *vm = walk->vm;
    bool old_caller = walk->named.lease.old;
    bool known = is_recent(vm, walk->index, walk->frame);
    name_frame(walk);
    // A frame that was replaced twice under the read only seems to have stood still.
    if (walk->named.mismatched || (walk->named.foreign && sight_vm_recall_iseq_entry(vm, &walk->frame))) {
        walk->steady = false;
        return walk->frame.iseq && name_unsteady_frame(walk);
    }
    if (!known && walk->named.lease.epoch)
        sight_vm_note_call(vm, walk->call, walk->frame,
                           (struct sight_lease){ vm->epoch, walk->named.lease.old && old_caller });
    return true;
}

// False when the stack ends before this frame.
static bool name_next_frame(struct walk *walk, const struct sight_raw_stack *raw, size_t index)
{
    bool top = index + 1 == raw->frames.count;
    walk->index = index;
    walk->call = walk->frame.pc;
    walk->frame = raw->frames.items[index];
    walk->steady &= index + raw->unsteady < raw->frames.count;
    if (top && raw->top_in_jit)
        walk->frame.pc = 0;
    // A JIT leaves the old pc in a frame that it has just pushed, so nothing stands on that one yet.
    if (sight_stack_was_moving(raw))
        return name_moving_frame(walk) && (top || !walk->named.stray);
    name_frame(walk);
    // Ruby may publish a frame before it has written it, over one that has returned.
    const struct sight_named_frame *named = &walk->named;
    return !(top && raw->interrupted &&
             (named->mismatched || named->stray || named->returned || named->naming == SIGHT_NAMED_NOTHING));
}

// `vm->recent_stacks` has room.
static sight_id intern_landmarks(struct sight_vm *vm, struct sight_catalog *catalog)
{
    sight_id stack = 0;
    for (size_t i = 0; i < vm->landmarks.frames.count; i++) {
        sight_id frame = vm->landmarks.frames.items[i].frame;
        struct sight_recent_stack *recent = &vm->recent_stacks.items[i];
        if (i == vm->recent_stacks.count || recent->frame != frame) {
            *recent = (struct sight_recent_stack){ frame, sight_intern_stack(catalog, stack, frame) };
            vm->recent_stacks.count = i + 1;
        }
        stack = recent->stack;
    }
    return stack;
}

// Fills `vm->landmarks`, which has room.
static struct sight_named_stack name_frames(struct sight_vm *vm, struct sight_catalog *catalog,
                                            const struct sight_raw_stack *raw)
{
    struct sight_landmarks *out = &vm->landmarks;
    struct sight_named_stack result = { .torn = raw->torn };
    uint32_t entries = 0;
    struct walk walk = { .vm = vm, .catalog = catalog, .unchecked = raw, .steady = true };
    for (size_t i = 0; i < raw->frames.count; i++) {
        if (i && i == raw->gap)
            out->frames.items[out->frames.count++] =
                (struct sight_landmark){ .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
        if (!name_next_frame(&walk, raw, i)) {
            result.torn = true;
            break;
        }
        struct sight_named_frame named = walk.named;
        bool top = i + 1 == raw->frames.count;
        // Even a JIT saves the pc before it calls, so this address has come to mean another iseq.
        if (named.stray && !top && vm->gc_watched)
            named = (struct sight_named_frame){ .naming = SIGHT_NAMED_NOTHING };
        entries += i < raw->finishes.count ? raw->finishes.items[i] : 0;
        if (named.naming == SIGHT_NAMED_HIDDEN || named.naming == SIGHT_NAMED_LABELS)
            continue;
        struct sight_landmark landmark = { named.frame, entries, named.c_function };
        entries = 0;
        if (named.naming == SIGHT_NAMED_FOLDED)
            fold(catalog, out, &landmark);
        if (named.naming == SIGHT_NAMED_NOTHING) {
            landmark.frame = sight_intern_marker(catalog, SIGHT_MARKER_UNKNOWN);
            result.unknown_frames++;
        } else if (!out->bytecode) {
            out->bytecode = walk.frame.pc;
        }
        out->frames.items[out->frames.count++] = landmark;
    }
    return result;
}

struct sight_named_stack sight_vm_name_stack(struct sight_vm *vm, struct sight_catalog *catalog,
                                             const struct sight_raw_stack *raw, size_t max_depth)
{
    struct sight_named_stack out = { 0 };
    vm->landmarks.frames.count = vm->landmarks.bytecode = 0;
    sight_vm_bound_caches(vm);
    if (!SIGHT_RESERVE(&vm->landmarks.frames, raw->frames.count + 1) ||
        !SIGHT_RESERVE(&vm->recent_frames, raw->frames.count) ||
        !SIGHT_RESERVE(&vm->recent_stacks, raw->frames.count + 1))
        return out;
    out = name_frames(vm, catalog, raw);
    if (!max_depth || max_depth > SIGHT_STACK_DEPTH_MAX)
        max_depth = SIGHT_STACK_DEPTH_MAX;
    if (vm->landmarks.frames.count > max_depth)
        omit_middle(catalog, &vm->landmarks, max_depth);
    out.stack = intern_landmarks(vm, catalog);
    SIGHT_EACH (string, &raw->labels)
        out.labels = sight_vm_read_labels(vm, catalog, *string, out.labels);
    return out;
}

const struct sight_landmarks *sight_vm_landmarks(const struct sight_vm *vm)
{
    return &vm->landmarks;
}
