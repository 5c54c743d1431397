// Turns a raw stack into an interned one.
#include "vm/reader.h"

struct sight_recent_frame {
    struct sight_raw_frame raw;
    struct sight_named_frame named;
};

void sight_stack_memo_deinit(struct sight_stack_memo *memo)
{
    SIGHT_FREE(&memo->frames);
    sight_builder_deinit(&memo->builder);
    memo->labels.string = 0;
}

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

// Where the naming of a stack stands.
struct walk {
    struct sight_vm *vm;
    struct sight_catalog *catalog;
    struct sight_stack_memo *memo; // has room for all frames
    const struct sight_raw_stack *unchecked;
    size_t index, kept;
    struct sight_raw_frame frame;
    struct sight_named_frame named; // the caller's, until the frame has been named
    sight_addr call;                // the caller's pc
    bool steady;
};

static bool is_recent(const struct walk *walk)
{
    const struct sight_recent_frame *recent = &walk->memo->frames.items[walk->index];
    return walk->index < walk->memo->frames.count &&
           (walk->index < walk->kept || (memcmp(&recent->raw, &walk->frame, sizeof walk->frame) == 0 &&
                                         sight_lease_holds(walk->vm, recent->named.lease)));
}

static void name_frame(struct walk *walk)
{
    struct sight_recent_frame *recent = &walk->memo->frames.items[walk->index];
    if (!is_recent(walk))
        *recent =
            (struct sight_recent_frame){ walk->frame, sight_vm_look_up_frame(walk->vm, walk->catalog,
                                                                             walk->frame, &walk->unchecked) };
    walk->memo->frames.count = SIGHT_MAX(walk->memo->frames.count, walk->index + 1);
    walk->named = recent->named;
}

static bool name_unsteady_frame(struct walk *walk)
{
    struct sight_raw_frame *frame = &walk->frame;
    struct sight_raw_frame usual = { 0 };
    bool known = sight_vm_recall_call(walk->vm, walk->call, &usual);
    if (frame->iseq)
        sight_vm_note_call(walk->vm, walk->call, *frame,
                           (struct sight_lease){ walk->vm->epoch, walk->named.lease.old }, false);
    if (known && !frame->iseq && !frame->method)
        frame->method = usual.method;
    if (known && (frame->iseq ? frame->iseq != usual.iseq : frame->method != usual.method))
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
    bool known = is_recent(walk);
    name_frame(walk);
    // A frame that was replaced twice under the read only seems to have stood still.
    if (walk->named.mismatched || (walk->named.foreign && sight_vm_recall_iseq_entry(vm, &walk->frame))) {
        walk->steady = false;
        return walk->frame.iseq && name_unsteady_frame(walk);
    }
    if (!known && walk->named.lease.epoch)
        sight_vm_note_call(vm, walk->call, walk->frame,
                           (struct sight_lease){ vm->epoch, walk->named.lease.old && old_caller }, true);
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
    if (top && raw->machine)
        sight_vm_place_top_frame(walk->vm, walk->catalog, raw, &walk->named);
    // Ruby may publish a frame before it has written it, over one that has returned.
    const struct sight_named_frame *named = &walk->named;
    return !(top && raw->interrupted &&
             (named->mismatched || named->stray || named->returned || named->naming == SIGHT_NAMED_NOTHING));
}

static sight_id name_labels(const struct walk *walk, const struct sight_raw_stack *raw)
{
    struct sight_recent_labels *recent = &walk->memo->labels;
    bool memorable = raw->labels.count == 1 && walk->vm->gc_watched && !sight_stack_was_moving(raw);
    if (memorable && recent->labels && recent->string == raw->labels.items[0] &&
        recent->epoch == walk->vm->epoch)
        return recent->labels;
    sight_id labels = 0;
    SIGHT_EACH (string, &raw->labels)
        labels = sight_vm_read_labels(walk->vm, walk->catalog, *string, labels);
    if (memorable)
        *recent = (struct sight_recent_labels){ raw->labels.items[0], walk->vm->epoch, labels };
    return labels;
}

// A real application's frames are too many for the processor's cache, which it has filled with its own data.
static void prefetch_new_frames(const struct walk *walk, const struct sight_raw_stack *raw)
{
    size_t first = SIGHT_MIN(raw->kept, walk->memo->frames.count);
    while (first < SIGHT_MIN(raw->frames.count, walk->memo->frames.count) &&
           memcmp(&walk->memo->frames.items[first].raw, &raw->frames.items[first], sizeof walk->frame) == 0)
        first++;
    for (; first < raw->frames.count; first += SIGHT_TABLE_BATCH)
        sight_table_prefetch(&walk->vm->frames, &raw->frames.items[first], sizeof walk->frame,
                             raw->frames.count - first);
}

struct sight_named_stack sight_vm_name_stack(struct sight_vm *vm, struct sight_catalog *catalog,
                                             const struct sight_raw_stack *raw, size_t max_depth)
{
    struct sight_named_stack out = { .torn = raw->torn };
    struct walk walk = { vm,  catalog,           raw->memo ? raw->memo : &vm->memo,
                         raw, .kept = raw->kept, .steady = true };
    struct sight_stack_builder *builder = &walk.memo->builder;
    uint64_t young_iseqs_read = vm->young_iseqs_read;
    sight_vm_bound_caches(vm);
    if (!sight_builder_begin(builder, raw->frames.count) ||
        !SIGHT_RESERVE(&walk.memo->frames, raw->frames.count))
        return out;
    prefetch_new_frames(&walk, raw);
    for (size_t i = 0; i < raw->frames.count; i++) {
        if (i && i == raw->gap)
            sight_builder_add_gap(builder, catalog);
        if (!name_next_frame(&walk, raw, i)) {
            out.torn = true;
            break;
        }
        struct sight_named_frame named = walk.named;
        // Even a JIT saves the pc before it calls, so this address has come to mean another iseq.
        if (named.stray && i + 1 < raw->frames.count && vm->gc_watched)
            named = (struct sight_named_frame){ .naming = SIGHT_NAMED_NOTHING };
        out.unknown_frames += named.naming == SIGHT_NAMED_NOTHING;
        if (named.naming <= SIGHT_NAMED_FOLDED && !builder->landmarks.bytecode)
            builder->landmarks.bytecode = walk.frame.pc;
        uint32_t entries = i < raw->finishes.count ? raw->finishes.items[i] : 0;
        sight_builder_add(builder, catalog, named.naming,
                          (struct sight_landmark){ named.frame, entries, named.c_function });
    }
    out.has_new_code = vm->young_iseqs_read != young_iseqs_read;
    out.stack = sight_builder_finish(builder, catalog, max_depth);
    out.labels = name_labels(&walk, raw);
    return out;
}

const struct sight_landmarks *sight_vm_landmarks(const struct sight_vm *vm)
{
    return &vm->memo.builder.landmarks;
}
