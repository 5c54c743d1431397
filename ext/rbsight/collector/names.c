#include "collector/names.h"

#include "base/clock.h"
#include "capture/pins.h"
#include "sources/public_api.h"

enum {
    KNOWN_FRAMES_MAX = 50000,
    NEW_STACKS_MAX = 150000,
    NEW_STRINGS_MAX = 50000,
    NAMING_TRIES = 3,
};
static const uint64_t pin_age_max_ns = 600 * SIGHT_SECOND;

// A raw frame whose objects are pinned, so that its addresses keep their meaning.
struct known_frame {
    struct sight_raw_frame raw;
    sight_id frame;
    enum sight_naming naming;
};

struct sight_catalog sight_stacks_catalog;
static struct sight_vm *vm;
static struct sight_table known_frames;
static uint64_t pinned_since_ns;
static uint32_t names_gc_count; // GC.count when src/vm last forgot what it remembers by address
static bool names_during_gc;

static struct sight_catalog old_catalog;
static sight_id *carried_stacks; // by old id
static sight_id stacks_at_renewal, strings_at_renewal;

static void forget_names(void)
{
    if (!vm)
        return;
    names_during_gc = rb_during_gc();
    names_gc_count = (uint32_t)rb_gc_count();
    sight_vm_forget(vm);
}

static void forget_frames(void)
{
    // A thread's last stack may hold addresses that are about to lose their meaning.
    sight_shared.generation++;
    sight_table_clear(&known_frames);
    sight_unpin_all();
    forget_names();
    pinned_since_ns = sight_now_ns();
}

bool sight_stacks_start(struct sight_vm *started_vm)
{
    bool first = !known_frames.row_size;
    if (first && !sight_catalog_init(&sight_stacks_catalog))
        return false;
    if (first)
        known_frames = SIGHT_TABLE(struct known_frame, sizeof(struct sight_raw_frame));
    vm = started_vm;
    if (first || sight_public_names_clear() || sight_pins_lapsed())
        forget_frames();
    return true;
}

struct sight_vm *sight_stacks_vm(void)
{
    return vm;
}

void sight_stacks_limit_pins(uint64_t now_ns)
{
    if (known_frames.last > KNOWN_FRAMES_MAX || SIGHT_EXCESS(now_ns, pinned_since_ns) > pin_age_max_ns)
        forget_frames();
}

static bool recall(struct known_frame *frame)
{
    sight_id id = sight_table_find(&known_frames, &frame->raw);
    if (id)
        *frame = *(struct known_frame *)sight_table_row(&known_frames, id);
    return id != 0;
}

// The frame's own objects are pinned, but its label and its class may move while they are read.
static void learn(struct known_frame *frame)
{
    for (int tries = 0; tries < NAMING_TRIES; tries++) {
        frame->naming = sight_vm_name_frame(vm, &sight_stacks_catalog, frame->raw, &frame->frame);
        if (sight_objects_moved(names_gc_count, names_during_gc)) {
            forget_names();
            continue;
        }
        bool keep = frame->naming != SIGHT_NAMED_NOTHING && sight_pin(frame->raw.iseq) &&
                    sight_pin(frame->raw.method);
        struct known_frame *row = keep ? sight_table_upsert(&known_frames, &frame->raw) : NULL;
        if (row)
            *row = *frame;
        return;
    }
    frame->naming = SIGHT_NAMED_NOTHING;
}

static void intern_public(struct known_frame *frame)
{
    struct sight_catalog *catalog = &sight_stacks_catalog;
    const struct sight_public_name *name = (const struct sight_public_name *)(uintptr_t)frame->raw.pc;
    struct sight_function function = { .name = sight_intern_string(catalog, name->text),
                                       .first_line = name->first_line,
                                       .kind = name->kind };
    function.file = sight_intern_string(catalog, name->path);
    frame->frame = sight_intern_frame(catalog, sight_intern_function(catalog, function), name->line);
    frame->naming = name->naming;
    struct known_frame *row = sight_table_upsert(&known_frames, &frame->raw);
    if (row)
        *row = *frame;
}

// `raw->method` is replaced with its method entry: an svar is new in each call, and holds the program's data.
static struct known_frame look_up(struct sight_raw_frame *raw)
{
    struct known_frame frame = { .raw = *raw };
    frame.raw.iseq &= ~(sight_addr)SIGHT_ENTRIES_MASK;
    if (raw->method == SIGHT_PUBLIC_METHOD) {
        if (!recall(&frame))
            intern_public(&frame);
    } else if (raw->method == SIGHT_GAP_METHOD) {
        frame.frame = sight_intern_marker(&sight_stacks_catalog, SIGHT_MARKER_GAP);
    } else if (!recall(&frame)) {
        raw->method = frame.raw.method = raw->method ? sight_vm_method_entry(vm, raw->method) : 0;
        if (!recall(&frame))
            learn(&frame);
    }
    return frame;
}

static sight_id push_frame(sight_id stack, struct sight_raw_frame *raw, bool top)
{
    struct known_frame frame = look_up(raw);
    switch (frame.naming) {
    case SIGHT_NAMED:
        return sight_intern_stack(&sight_stacks_catalog, stack, frame.frame);
    case SIGHT_NAMED_FOLDED:
        return sight_intern_stack(&sight_stacks_catalog, sight_stack_at(&sight_stacks_catalog, stack).parent,
                                  frame.frame);
    case SIGHT_NAMED_NOTHING:
        // At the top, it was being pushed: the thread was still in its caller.
        if (top)
            return stack;
        sight_shared.lost_to_doubt++;
        return sight_intern_stack(&sight_stacks_catalog, stack,
                                  sight_intern_marker(&sight_stacks_catalog, SIGHT_MARKER_UNKNOWN));
    default:
        return stack;
    }
}

static sight_id read_labels(const sight_addr *strings, size_t count)
{
    sight_id labels = 0;
    for (size_t i = 0; i < count; i++)
        labels = sight_vm_read_labels(vm, &sight_stacks_catalog, strings[i], labels);
    return labels;
}

sight_id sight_stacks_label_text(const char *text, size_t size)
{
    sight_id labels = 0;
    for (const char *end = text + size; text < end;) {
        const char *value = text + strnlen(text, (size_t)(end - text)) + 1;
        if (value >= end)
            break;
        size_t value_size = strnlen(value, (size_t)(end - value));
        sight_id key = sight_intern_string(&sight_stacks_catalog, text);
        if (key)
            labels = sight_intern_label(&sight_stacks_catalog, labels, key,
                                        sight_intern_bytes(&sight_stacks_catalog, value, value_size));
        text = value + value_size + 1;
    }
    return labels;
}

static sight_id labels_of(const struct sight_capture *capture)
{
    const sight_addr *words = sight_capture_labels(capture);
    return capture->label_text ? sight_stacks_label_text((const char *)words, capture->labels * sizeof *words)
                               : read_labels(words, capture->labels);
}

struct sight_named_stack sight_stacks_name(struct sight_path *path, const struct sight_capture *capture)
{
    size_t depth = (size_t)capture->kept + capture->fresh;
    if (capture->kept > path->stacks.count ||
        (capture->unpinned && sight_objects_moved(capture->gc_count, true)) ||
        !SIGHT_RESERVE(&path->frames, depth) || !SIGHT_RESERVE(&path->stacks, depth)) {
        path->frames.count = path->stacks.count = 0;
        sight_shared.lost_to_doubt++;
        return (struct sight_named_stack){ 0 };
    }
    sight_id stack = capture->kept ? path->stacks.items[capture->kept - 1] : 0;
    for (size_t i = capture->kept; i < depth; i++) {
        path->frames.items[i] = sight_capture_fresh(capture)[i - capture->kept];
        path->stacks.items[i] = stack = push_frame(stack, &path->frames.items[i], i + 1 == depth);
    }
    path->frames.count = path->stacks.count = depth;
    return (struct sight_named_stack){ .stack = stack, .labels = labels_of(capture) };
}

void sight_path_deinit(struct sight_path *path)
{
    SIGHT_FREE(&path->frames);
    SIGHT_FREE(&path->stacks);
}

static sight_id name_whole(struct sight_raw_frame *frames, size_t depth)
{
    sight_id stack = 0;
    for (size_t i = 0; i < depth; i++) {
        if (i == SIGHT_DEPTH_MAX / 2 && depth > SIGHT_DEPTH_MAX) {
            stack = push_frame(stack, &(struct sight_raw_frame){ .method = SIGHT_GAP_METHOD }, false);
            i = depth - SIGHT_DEPTH_MAX / 2;
        }
        stack = push_frame(stack, &frames[i], i + 1 == depth);
    }
    return stack;
}

struct sight_named_stack sight_stacks_name_public(const struct sight_public_stack *stack)
{
    struct sight_named_stack named = {
        .labels =
            sight_stacks_label_text((const char *)stack->labels, stack->label_words * sizeof *stack->labels),
    };
    for (size_t i = 0; i < stack->depth; i++)
        named.stack = push_frame(
            named.stack,
            &(struct sight_raw_frame){ .pc = stack->frames[i].pc, .method = stack->frames[i].method }, false);
    return named;
}

bool sight_stacks_read(struct sight_ruby_thread *thread,
                       bool (*stood_still)(struct sight_ruby_thread *, uint64_t token), uint64_t token,
                       struct sight_named_stack *named)
{
    static struct sight_raw_stack raw;
    if (!vm || !thread->object)
        return false;
    uint32_t gc_count = (uint32_t)rb_gc_count();
    bool during_gc = rb_during_gc();
    if (!sight_vm_read_stack(vm, sight_load_word(thread->address, sight_shared.layout.thread.ec), &raw) ||
        !stood_still(thread, token))
        return false;
    if (raw.top_in_jit && raw.frames.count)
        raw.frames.items[raw.frames.count - 1].pc = 0;

    sight_id known_before = known_frames.last;
    struct sight_named_stack result = { .stack = name_whole(raw.frames.items, raw.frames.count),
                                        .labels = read_labels(raw.labels.items, raw.labels.count) };
    // Nothing pinned these frames before they were named, so they may have moved, or died if the thread went
    // on.
    if (sight_objects_moved(gc_count, during_gc) ||
        ((uint32_t)rb_gc_count() != gc_count && !stood_still(thread, token))) {
        if (known_frames.last != known_before)
            forget_frames();
        return false;
    }
    *named = result;
    return true;
}

bool sight_stacks_renewal_due(void)
{
    return sight_stacks_catalog.stacks.last + sight_stacks_catalog.labels.last >
               stacks_at_renewal + NEW_STACKS_MAX ||
           sight_stacks_catalog.strings.last > strings_at_renewal + NEW_STRINGS_MAX;
}

static sight_id carry_frame(sight_id frame)
{
    struct sight_frame old = sight_frame_at(&old_catalog, frame);
    struct sight_function function = sight_function_at(&old_catalog, old.function);
    function.name = sight_stacks_carry_string(function.name);
    function.file = sight_stacks_carry_string(function.file);
    function.library = sight_stacks_carry_string(function.library);
    function.real_path = sight_stacks_carry_string(function.real_path);
    function.defined_name = sight_stacks_carry_string(function.defined_name);
    return sight_intern_frame(&sight_stacks_catalog, sight_intern_function(&sight_stacks_catalog, function),
                              old.line);
}

bool sight_stacks_begin_renewal(void)
{
    struct sight_catalog fresh;
    bool ready = sight_catalog_init(&fresh);
    carried_stacks =
        ready ? calloc((size_t)sight_stacks_catalog.stacks.last + 1, sizeof *carried_stacks) : NULL;
    if (!carried_stacks) {
        sight_catalog_deinit(&fresh);
        return false;
    }
    old_catalog = sight_stacks_catalog;
    sight_stacks_catalog = fresh;
    forget_names();
    for (sight_id id = 1; id <= known_frames.last; id++) {
        struct known_frame *known = sight_table_row(&known_frames, id);
        known->frame = known->naming <= SIGHT_NAMED_FOLDED ? carry_frame(known->frame) : 0;
    }
    return true;
}

void sight_stacks_end_renewal(void)
{
    sight_catalog_deinit(&old_catalog);
    free(carried_stacks);
    stacks_at_renewal = sight_stacks_catalog.stacks.last + sight_stacks_catalog.labels.last;
    strings_at_renewal = sight_stacks_catalog.strings.last;
}

sight_id sight_stacks_carry_string(sight_id string)
{
    return sight_intern_string(&sight_stacks_catalog, sight_string(&old_catalog, string));
}

static sight_id carry_stack(sight_id stack)
{
    static SIGHT_ARRAY(sight_id) waiting;
    waiting.count = 0;
    for (sight_id id = stack; id && !carried_stacks[id]; id = sight_stack_at(&old_catalog, id).parent) {
        if (!SIGHT_PUSH(&waiting, id))
            return 0;
    }
    while (waiting.count) {
        sight_id id = waiting.items[--waiting.count];
        struct sight_stack old = sight_stack_at(&old_catalog, id);
        carried_stacks[id] =
            sight_intern_stack(&sight_stacks_catalog, carried_stacks[old.parent], carry_frame(old.frame));
    }
    return carried_stacks[stack];
}

void sight_stacks_carry(struct sight_named_stack *named)
{
    struct sight_label pairs[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (sight_id id = named->labels; id; id = pairs[count++].parent)
        pairs[count] = sight_label_at(&old_catalog, id);
    named->stack = carry_stack(named->stack);
    named->labels = 0;
    while (count--)
        named->labels = sight_intern_label_text(&sight_stacks_catalog, named->labels,
                                                sight_string(&old_catalog, pairs[count].key),
                                                sight_string(&old_catalog, pairs[count].value));
}

void sight_path_carry(struct sight_path *path)
{
    SIGHT_EACH (stack, &path->stacks)
        *stack = carry_stack(*stack);
}
