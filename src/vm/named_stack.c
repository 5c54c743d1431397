// Turns a raw stack into an interned one.
#include "vm/reader.h"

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

// Fills `vm->landmarks`, which has room, and gives the number of frames that have no name.
static uint32_t name_frames(struct sight_vm *vm, struct sight_catalog *catalog,
                            const struct sight_raw_stack *raw)
{
    struct sight_landmarks *out = &vm->landmarks;
    uint32_t unknown = 0;
    uint32_t entries = 0;
    const struct sight_raw_stack *unchecked = raw;
    for (size_t i = 0; i < raw->frames.count; i++) {
        struct sight_raw_frame frame = raw->frames.items[i];
        bool top = i + 1 == raw->frames.count;
        if (raw->top_in_jit && top)
            frame.pc = 0;
        if (i && i == raw->gap)
            out->frames.items[out->frames.count++] =
                (struct sight_landmark){ .frame = sight_intern_marker(catalog, SIGHT_MARKER_GAP) };
        struct sight_named_frame named = name_frame_at(vm, catalog, i, frame, &unchecked);
        // A frame that was replaced twice under the read, and so seemed to stand still.
        if (named.mismatched && (sight_stack_was_moving(raw) || (top && raw->interrupted)))
            break;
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
            unknown++;
        } else if (!out->bytecode) {
            out->bytecode = frame.pc;
        }
        out->frames.items[out->frames.count++] = landmark;
    }
    return unknown;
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
    out.unknown_frames = name_frames(vm, catalog, raw);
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
