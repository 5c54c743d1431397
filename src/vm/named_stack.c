// Turns a raw stack into an interned one.
#include "vm/reader.h"

enum {
    NOTED_CALLS = 8 // nearer to the root, calls are too long to change under a read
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

// `index` goes up by one from call to call, and `vm->recent_frames` has room for it.
static struct sight_named_frame name_frame_at(struct sight_vm *vm, struct sight_catalog *catalog,
                                              size_t index, struct sight_raw_frame raw,
                                              const struct sight_raw_stack **unchecked)
{
    struct sight_recent_frame *recent = &vm->recent_frames.items[index];
    if (index >= vm->recent_frames.count || memcmp(&recent->raw, &raw, sizeof raw) != 0 ||
        !sight_lease_holds(vm, recent->named.lease))
        *recent = (struct sight_recent_frame){ raw, sight_vm_look_up_frame(vm, catalog, raw, unchecked) };
    vm->recent_frames.count = SIGHT_MAX(vm->recent_frames.count, index + 1);
    return recent->named;
}

struct moving_frame {
    struct sight_raw_frame raw, caller;
    size_t index;
    bool steady, near_leaf;
};

// False when the frame cannot be trusted. Corrects `frame->raw`, and replaces `named`, which is the caller's.
static bool name_moving_frame(struct sight_vm *vm, struct sight_catalog *catalog, struct moving_frame *frame,
                              const struct sight_raw_stack **unchecked, struct sight_named_frame *named)
{
    bool old_caller = named->lease.old;
    if (!frame->steady && (frame->raw.iseq || !frame->raw.method))
        sight_vm_recall_entry(vm, frame->caller, &frame->raw);
    if (!frame->raw.iseq && !frame->raw.method && !frame->steady)
        return false;
    *named = name_frame_at(vm, catalog, frame->index, frame->raw, unchecked);
    if (!frame->steady)
        return named->naming != SIGHT_NAMED_NOTHING && !named->foreign && !named->stray;
    if (!frame->raw.iseq && frame->near_leaf && named->lease.epoch)
        sight_vm_note_c_call(vm, frame->caller, frame->raw.method,
                             (struct sight_lease){ vm->epoch, named->lease.old && old_caller });
    // A frame that was replaced twice under the read seems to have stood still.
    if ((named->mismatched || named->foreign) && frame->raw.iseq &&
        sight_vm_recall_entry(vm, frame->caller, &frame->raw))
        *named = name_frame_at(vm, catalog, frame->index, frame->raw, unchecked);
    return !named->mismatched;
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
    const struct sight_raw_stack *unchecked = raw;
    struct moving_frame frame = { 0 };
    struct sight_named_frame named = { 0 };
    for (size_t i = 0; i < raw->frames.count; i++) {
        frame =
            (struct moving_frame){ raw->frames.items[i], frame.raw, i, i + raw->unsteady < raw->frames.count,
                                   i + NOTED_CALLS >= raw->frames.count };
        bool top = i + 1 == raw->frames.count;
        if (raw->top_in_jit && top)
            frame.raw.pc = 0;
        if (i && i == raw->gap)
            out->frames.items[out->frames.count++] =
                (struct sight_landmark){ .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
        bool trusted;
        if (sight_stack_was_moving(raw)) {
            trusted = name_moving_frame(vm, catalog, &frame, &unchecked, &named);
        } else {
            named = name_frame_at(vm, catalog, i, frame.raw, &unchecked);
            // Ruby may publish a frame before it has written it, over one that has returned.
            trusted = !(top && raw->interrupted && (named.mismatched || named.stray || named.returned));
        }
        if (!trusted) {
            result.torn = true;
            break;
        }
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
            out->bytecode = frame.raw.pc;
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
    if (max_depth && vm->landmarks.frames.count > max_depth)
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
