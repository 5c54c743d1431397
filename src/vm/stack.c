// Reads control frames. One allocation holds a VM stack: values grow up from its start, and control frames
// grow down from its end.
#include "vm/reader.h"

enum {
    STACK_BYTES_MAX = 1 << 30,
    FRAMES_MAX = 1 << 20,
    VALUE_BYTES_MAX = 1 << 20, // envs beyond are fetched one by one, as those on the heap are
    SPARE_FRAMES = 32,
    SPARE_VALUE_BYTES = 2048,
    LEAF_FRAMES = 2 * SPARE_FRAMES,
    LEAF_VALUE_BYTES = 2 * SPARE_VALUE_BYTES,
    ATTEMPTS = 4,
    ENV_DEPTH_MAX = 1024,
    STACKS_PER_BATCH = 64,
    HEADER_MAX = 64, // holds the three fields of an execution context that are read here
    KNOWN_ENVS = 16,
    STILL_READS = 3,
    MOVING_READS = 8,
};

struct extent {
    sight_addr start, end, cfp;
};

struct sight_stack_trail {
    sight_addr ec; // 0 when the last read failed
    struct extent extent;
    size_t value_bytes;
    SIGHT_ARRAY(uint8_t) frames;      // from extent.cfp to extent.end
    sight_addr heap_envs[KNOWN_ENVS]; // the first that it needed: the next read takes them along
    size_t heap_env_count;
    bool moving;
    bool light; // it has light frames, which can move on while their words stay the same
};

// One read's copies. Frames are numbered from the root, so from the end of their copies.
struct capture {
    struct extent extent;
    uint8_t *frames_end;
    const uint8_t *values;
    size_t value_bytes, depth;
    size_t steady; // the envs of so many frames are their own
    sight_addr heap_envs[KNOWN_ENVS];
    struct sight_env heap_env_words[KNOWN_ENVS];
    size_t heap_env_count;
    bool torn, ran;
};

static size_t header_size(const struct sight_layout *layout)
{
    return (size_t)SIGHT_MAX(SIGHT_MAX(layout->ec.vm_stack, layout->ec.vm_stack_size), layout->ec.cfp) +
           SIGHT_WORD;
}

// A thread that has not started, or has ended, has an empty extent.
static bool parse_extent(const struct sight_layout *layout, const uint8_t *header, struct extent *extent)
{
    sight_addr start = sight_word_at(header, layout->ec.vm_stack);
    uint64_t words = sight_word_at(header, layout->ec.vm_stack_size);
    sight_addr cfp = sight_word_at(header, layout->ec.cfp);
    *extent = (struct extent){ 0 };
    if (!start || !cfp)
        return true;
    sight_addr end = start + words * SIGHT_WORD;
    if (words > STACK_BYTES_MAX / SIGHT_WORD || cfp < start || cfp > end ||
        (end - cfp) % layout->frame.size || (end - cfp) / layout->frame.size > FRAMES_MAX)
        return false;
    *extent = (struct extent){ start, end, cfp };
    return true;
}

static const uint8_t *frame_at(const struct sight_layout *layout, const uint8_t *end, size_t index)
{
    return end - (index + 1) * layout->frame.size;
}

static bool same_word(const uint8_t *a, const uint8_t *b, sight_offset offset)
{
    return sight_word_at(a, offset) == sight_word_at(b, offset);
}

static bool same_call(const struct sight_layout *layout, const uint8_t *a, const uint8_t *b)
{
    return same_word(a, b, layout->frame.iseq) && same_word(a, b, layout->frame.ep) &&
           same_word(a, b, layout->frame.self);
}

// A frame whose pc alone has moved is still there, but what stood on it is not.
static size_t steady_depth(const struct sight_layout *layout, const struct capture *capture,
                           const uint8_t *later_end)
{
    for (size_t i = 0; i < capture->depth; i++) {
        const uint8_t *frame = frame_at(layout, capture->frames_end, i);
        const uint8_t *later = frame_at(layout, later_end, i);
        if (!same_call(layout, frame, later))
            return i;
        if (!same_word(frame, later, layout->frame.pc))
            return i + 1;
    }
    return capture->depth;
}

// Frames that have returned stay in memory, so a copy can show new calls under the remains of old ones. Once
// the earlier copy, which begins at frame `first`, shows that a caller has moved on, only frames that were
// written since belong to it. C frames all look alike, and are judged by their callers when they are named.
static size_t coherent_depth(const struct sight_layout *layout, const struct capture *capture,
                             const uint8_t *earlier_end, size_t first, size_t *steady)
{
    bool moved_on = false;
    for (size_t i = first; i < capture->depth; i++) {
        const uint8_t *frame = frame_at(layout, capture->frames_end, i);
        const uint8_t *earlier = frame_at(layout, earlier_end, i - first);
        bool same = same_call(layout, frame, earlier);
        if (moved_on && same && sight_word_at(frame, layout->frame.pc))
            return i;
        if (moved_on || !same)
            *steady = SIGHT_MIN(*steady, i);
        moved_on |= !same || !same_word(frame, earlier, layout->frame.pc);
    }
    return capture->depth;
}

static void judge_frames(const struct sight_layout *layout, struct capture *capture,
                         const uint8_t *earlier_end, size_t first_earlier, const uint8_t *later_end)
{
    size_t depth = capture->depth;
    capture->depth = coherent_depth(layout, capture, earlier_end, first_earlier, &capture->steady);
    capture->steady = SIGHT_MIN(capture->steady, steady_depth(layout, capture, later_end));
    // Nothing shows which of the frames on the root side were written first.
    if (capture->steady <= first_earlier)
        capture->depth = capture->steady;
    capture->torn = capture->depth < depth;
}

enum outcome {
    CAPTURED,
    OUTGROWN, // the trail now knows better
    FAILED,
};

static size_t ask_heap_envs(const struct sight_stack_trail *trail, struct capture *capture,
                            struct sight_read *reads)
{
    for (size_t i = 0; i < trail->heap_env_count; i++) {
        capture->heap_envs[i] = trail->heap_envs[i];
        reads[i] = (struct sight_read){ trail->heap_envs[i] - 2ULL * SIGHT_WORD, &capture->heap_env_words[i],
                                        sizeof capture->heap_env_words[i] };
    }
    return trail->heap_env_count;
}

// Reads as much as the trail suggests, and a little more, in one system call. Each read in it takes a third
// of a microsecond, and several times that while its pages are cold. So the leaf end of a running thread is
// read again at once: the depth, between two copies of the frames, and then their envs.
static enum outcome capture_once(struct sight_vm *vm, sight_addr ec, struct sight_stack_trail *trail,
                                 size_t spare, struct capture *capture)
{
    const struct sight_layout *layout = &vm->layout;
    struct extent guess = trail->extent;
    size_t room = guess.end - guess.start;
    size_t frame_count = SIGHT_MIN((guess.end - guess.cfp) / layout->frame.size + spare * SPARE_FRAMES,
                                   room / layout->frame.size);
    size_t leaf_count = SIGHT_MIN(frame_count, spare * LEAF_FRAMES);
    size_t frame_bytes = frame_count * layout->frame.size;
    size_t leaf_bytes = leaf_count * layout->frame.size;
    size_t value_bytes =
        SIGHT_MIN(SIGHT_MIN(trail->value_bytes + spare * SPARE_VALUE_BYTES, room), (size_t)VALUE_BYTES_MAX);
    size_t root_value_bytes = SIGHT_EXCESS(value_bytes, spare * LEAF_VALUE_BYTES);
    uint8_t *frames = sight_vm_scratch(vm, 2 * frame_bytes + leaf_bytes + value_bytes);
    if (!frames)
        return FAILED;
    uint8_t *later = frames + frame_bytes;
    uint8_t *earlier = later + frame_bytes;
    uint8_t *values = earlier + leaf_bytes;
    uint8_t header[HEADER_MAX];
    struct sight_read reads[MOVING_READS + KNOWN_ENVS] = {
        { ec, header, header_size(layout) },
        { guess.start, values, value_bytes },
        { guess.end - frame_bytes, frames, frame_bytes },
        { guess.end - frame_bytes, earlier, leaf_bytes },
        { ec, header, header_size(layout) },
        { guess.end - frame_bytes, frames, leaf_bytes },
        { guess.start + root_value_bytes, values + root_value_bytes, value_bytes - root_value_bytes },
        { guess.end - frame_bytes, later, frame_bytes },
    };
    size_t wanted = !room ? 1 : trail->moving ? MOVING_READS : STILL_READS;
    *capture = (struct capture){ 0 };
    size_t done =
        vm->memory->read_many(vm->memory, reads, wanted + ask_heap_envs(trail, capture, reads + wanted));
    if (!done || !parse_extent(layout, header, &trail->extent))
        return FAILED;

    struct extent now = trail->extent;
    capture->extent = now;
    if (!now.start)
        return CAPTURED;
    if (now.start != guess.start || now.end != guess.end || now.end - now.cfp > frame_bytes) {
        trail->value_bytes = SIGHT_MAX(trail->value_bytes, now.end - now.cfp);
        return OUTGROWN;
    }
    if (done < wanted)
        return FAILED;
    capture->heap_env_count = done - wanted;
    capture->frames_end = frames + frame_bytes;
    capture->values = values;
    capture->value_bytes = value_bytes;
    capture->steady = capture->depth = (now.end - now.cfp) / layout->frame.size;
    if (!trail->moving)
        return CAPTURED;
    judge_frames(layout, capture, earlier + leaf_bytes, frame_count - leaf_count, later + frame_bytes);
    capture->ran = memcmp(earlier, later, leaf_bytes) != 0;
    return CAPTURED;
}

static size_t index_of(const sight_addr *addresses, size_t count, sight_addr address)
{
    size_t index = 0;
    while (index < count && addresses[index] != address)
        index++;
    return index;
}

// False when the capture lacks it.
static bool copy_env(const struct capture *capture, struct sight_stack_trail *trail,
                     struct sight_pending_env *env)
{
    uint64_t offset = env->ep - 2ULL * SIGHT_WORD - capture->extent.start;
    if (offset < capture->value_bytes && offset + sizeof env->words <= capture->value_bytes) {
        memcpy(&env->words, capture->values + offset, sizeof env->words);
        return true;
    }
    if (offset >= capture->extent.end - capture->extent.start && trail->heap_env_count < KNOWN_ENVS &&
        index_of(trail->heap_envs, trail->heap_env_count, env->ep) == trail->heap_env_count)
        trail->heap_envs[trail->heap_env_count++] = env->ep;
    size_t index = index_of(capture->heap_envs, capture->heap_env_count, env->ep);
    if (index == capture->heap_env_count)
        return false;
    env->words = capture->heap_env_words[index];
    return true;
}

// Takes in the env just read, and follows its parents for as long
// as they are in the copy. True when the frame is done; otherwise `env->ep` has to be fetched.
static bool follow_env(struct sight_vm *vm, const struct capture *capture, struct sight_stack_trail *trail,
                       struct sight_pending_env *env, bool fetched)
{
    struct sight_frame_env *frame = &vm->frame_envs.items[env->frame];
    for (int steps = 0; steps < ENV_DEPTH_MAX; steps++, fetched = false) {
        if (!sight_is_pointer(env->ep))
            return true;
        if (!fetched && !copy_env(capture, trail, env))
            return false;
        uint64_t flags = env->words.flags;
        if (!sight_env_is_sound(flags))
            return true;
        if (!frame->flags)
            frame->flags = flags;
        if (sight_env_has_method(&vm->layout.flag, flags)) {
            frame->method = env->words.method;
            return true;
        }
        env->ep = sight_env_parent_ep(&env->words);
    }
    return true;
}

// Fills `vm->frame_envs`, with one batch of reads for each level of envs on the heap.
static bool read_envs(struct sight_vm *vm, const struct capture *capture, struct sight_stack_trail *trail)
{
    trail->heap_env_count = 0;
    if (!SIGHT_RESERVE(&vm->frame_envs, capture->depth) || !SIGHT_RESERVE(&vm->envs, capture->depth) ||
        !SIGHT_RESERVE(&vm->reads, capture->depth))
        return false;
    struct sight_pending_env *envs = vm->envs.items;
    size_t count = 0;
    for (size_t i = 0; i < capture->depth; i++) {
        const uint8_t *frame = frame_at(&vm->layout, capture->frames_end, i);
        vm->frame_envs.items[i] = (struct sight_frame_env){ 0 };
        envs[count] =
            (struct sight_pending_env){ .ep = sight_word_at(frame, vm->layout.frame.ep), .frame = i };
        count += !follow_env(vm, capture, trail, &envs[count], false);
    }
    size_t budget = 4 * capture->depth + (size_t)16 * ENV_DEPTH_MAX;
    while (count && count <= budget) {
        budget -= count;
        for (size_t i = 0; i < count; i++)
            vm->reads.items[i] =
                (struct sight_read){ envs[i].ep - 2ULL * SIGHT_WORD, &envs[i].words, sizeof envs[i].words };
        vm->reads.count = count;
        sight_vm_read_batch(vm);
        size_t left = 0;
        for (size_t i = 0; i < count; i++) {
            if (!follow_env(vm, capture, trail, &envs[i], true))
                envs[left++] = envs[i];
        }
        count = left;
    }
    return true;
}

static bool env_fits(const struct sight_layout *layout, uint64_t flags, struct sight_raw_frame raw)
{
    return flags && (raw.iseq ? !sight_env_is_c_method(&layout->flag, flags) : flags & layout->flag.cframe);
}

// The env of a frame that came or went under the read is another's, so its own words must do.
static enum sight_frame_role role_of(const struct sight_layout *layout, struct sight_frame_words words,
                                     bool steady)
{
    if (!steady)
        words.flags = words.iseq ? layout->flag.magic_dummy : layout->flag.magic_cfunc;
    return sight_frame_role(&layout->flag, words);
}

// vm_insnhelper.c, vm_call_cfunc_with_frame: the receiver stays at the caller's sp until the result replaces
// it.
static bool is_still_called(const struct sight_layout *layout, const struct capture *capture, size_t index)
{
    const uint8_t *frame = frame_at(layout, capture->frames_end, index);
    if (!index || capture->value_bytes < SIGHT_WORD)
        return false;
    uint64_t offset = sight_word_at(frame + layout->frame.size, layout->frame.sp) - capture->extent.start;
    return offset <= capture->value_bytes - SIGHT_WORD &&
           sight_word_at(capture->values + offset, 0) == sight_word_at(frame, layout->frame.self);
}

static bool copy_frames(struct sight_vm *vm, const struct capture *capture, struct sight_raw_stack *stack)
{
    const struct sight_layout *layout = &vm->layout;
    if (!SIGHT_RESERVE(&stack->frames, capture->depth) || !SIGHT_RESERVE(&stack->finishes, capture->depth))
        return false;
    bool steady = true;
    for (size_t i = 0; i < capture->depth; i++) {
        const uint8_t *frame = frame_at(layout, capture->frames_end, i);
        struct sight_frame_env env = vm->frame_envs.items[i];
        struct sight_raw_frame raw = { sight_word_at(frame, layout->frame.iseq),
                                       sight_word_at(frame, layout->frame.pc), env.method };
        steady &= i < capture->steady && (!stack->trail->moving || env_fits(layout, env.flags, raw));
        struct sight_frame_words words = { env.flags, raw.iseq, raw.pc,
                                           sight_word_at(frame, layout->frame.jit_return),
                                           .running = i + 1 == capture->depth };
        enum sight_frame_role role = role_of(layout, words, steady);
        if (role == SIGHT_ROLE_NONE)
            continue;
        if (role == SIGHT_ROLE_C_METHOD) {
            raw.iseq = raw.pc = 0;
            if (!steady &&
                !(sight_env_is_c_method(&layout->flag, env.flags) && is_still_called(layout, capture, i)))
                raw.method = 0;
            if (steady && sight_vm_method(vm, raw.method).applies_labels &&
                !SIGHT_PUSH(&stack->labels, sight_word_at(frame, layout->frame.self)))
                return false;
        }
        stack->unsteady += !steady;
        stack->top_in_jit = role == SIGHT_ROLE_COMPILED;
        stack->frames.items[stack->frames.count++] = raw;
        stack->finishes.items[stack->finishes.count++] =
            role != SIGHT_ROLE_C_METHOD && sight_env_enters_interpreter(&layout->flag, env.flags);
    }
    return true;
}

static bool leave_trail(const struct sight_layout *layout, const struct capture *capture,
                        struct sight_stack_trail *trail)
{
    size_t size = capture->extent.end - capture->extent.cfp;
    if (!SIGHT_RESERVE(&trail->frames, size))
        return false;
    trail->frames.count = size;
    if (size) {
        memcpy(trail->frames.items, capture->frames_end - size, size);
        sight_addr sp = sight_word_at(trail->frames.items, layout->frame.sp);
        trail->value_bytes = SIGHT_MIN(sp - capture->extent.start, (uint64_t)VALUE_BYTES_MAX);
    }
    return true;
}

// Light frames are filled in a moment after the rest, so they count only below the first method that has
// been replaced since.
static void cut_replaced_frames(struct sight_vm *vm, struct capture *capture)
{
    struct sight_pending_env *envs = vm->envs.items;
    for (size_t i = 0; i < capture->depth; i++) {
        sight_addr ep = sight_word_at(frame_at(&vm->layout, capture->frames_end, i), vm->layout.frame.ep);
        vm->reads.items[i] =
            (struct sight_read){ ep - 2ULL * SIGHT_WORD, &envs[i].words, sizeof envs[i].words };
    }
    vm->reads.count = capture->depth;
    sight_vm_read_batch(vm);
    for (size_t i = 0; i < capture->depth; i++) {
        const struct sight_frame_env *earlier = &vm->frame_envs.items[i];
        if (sight_env_has_method(&vm->layout.flag, earlier->flags) &&
            envs[i].words.method != earlier->method) {
            capture->depth = i;
            capture->torn = true;
        }
    }
}

static bool read_stack(struct sight_vm *vm, sight_addr ec, struct sight_raw_stack *stack, bool moving)
{
    stack->frames.count = stack->labels.count = stack->finishes.count = stack->unsteady = 0;
    stack->top_in_jit = stack->torn = stack->ran = false;
    if (!stack->trail && !(stack->trail = calloc(1, sizeof *stack->trail)))
        return false;
    struct sight_stack_trail *trail = stack->trail;
    if (trail->ec != ec)
        *trail = (struct sight_stack_trail){ .frames = trail->frames };
    trail->ec = 0;
    trail->moving = moving;
    sight_vm_bound_caches(vm);

    struct capture capture;
    enum outcome outcome = OUTGROWN;
    for (size_t attempt = 0; outcome == OUTGROWN && attempt < ATTEMPTS; attempt++)
        outcome = capture_once(vm, ec, trail, attempt < 2 ? 1 : (size_t)8 << attempt, &capture);
    if (outcome != CAPTURED || !read_envs(vm, &capture, trail) || !leave_trail(&vm->layout, &capture, trail))
        return false;
    uint8_t *top = capture.depth ? capture.frames_end - capture.depth * vm->layout.frame.size : NULL;
    if (!sight_vm_fill_light_frames(vm, ec, top, capture.depth, &trail->light))
        return false;
    if (trail->light && moving)
        cut_replaced_frames(vm, &capture);
    stack->torn = capture.torn;
    stack->ran = capture.ran;
    if (!copy_frames(vm, &capture, stack))
        return false;
    trail->ec = ec;
    return true;
}

bool sight_vm_read_stack(struct sight_vm *vm, sight_addr ec, struct sight_raw_stack *stack)
{
    return read_stack(vm, ec, stack, false);
}

bool sight_vm_sample_stack(struct sight_vm *vm, sight_addr ec, struct sight_raw_stack *stack)
{
    return read_stack(vm, ec, stack, true);
}

bool sight_stack_was_moving(const struct sight_raw_stack *stack)
{
    return stack->trail && stack->trail->moving;
}

static const struct sight_stack_trail *whole_trail(const struct sight_raw_stack *stack)
{
    const struct sight_stack_trail *trail = stack->trail;
    return trail && trail->ec && trail->frames.count && !trail->light && sight_stack_stood_still(stack)
               ? trail
               : NULL;
}

static void compare_stacks(struct sight_vm *vm, struct sight_raw_stack *const *stacks, size_t count,
                           bool *changed)
{
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        changed[i] = true;
        size += whole_trail(stacks[i]) ? HEADER_MAX + stacks[i]->trail->frames.count : 0;
    }
    uint8_t *bytes = sight_vm_scratch(vm, size);
    if (!bytes || !SIGHT_RESERVE(&vm->reads, 2 * count))
        return;
    uint8_t *at = bytes;
    for (size_t i = 0; i < count; i++) {
        const struct sight_stack_trail *trail = whole_trail(stacks[i]);
        if (!trail)
            continue;
        vm->reads.items[vm->reads.count++] = (struct sight_read){ trail->ec, at, header_size(&vm->layout) };
        vm->reads.items[vm->reads.count++] =
            (struct sight_read){ trail->extent.cfp, at + HEADER_MAX, trail->frames.count };
        at += HEADER_MAX + trail->frames.count;
    }
    sight_vm_read_batch(vm);
    for (size_t i = 0; i < count; i++) {
        const struct sight_stack_trail *trail = whole_trail(stacks[i]);
        if (!trail)
            continue;
        changed[i] = sight_word_at(bytes, vm->layout.ec.cfp) != trail->extent.cfp ||
                     memcmp(bytes + HEADER_MAX, trail->frames.items, trail->frames.count) != 0;
        bytes += HEADER_MAX + trail->frames.count;
    }
}

void sight_vm_stacks_changed(struct sight_vm *vm, struct sight_raw_stack *const *stacks, size_t count,
                             bool *changed)
{
    for (size_t done = 0; done < count; done += STACKS_PER_BATCH)
        compare_stacks(vm, stacks + done, SIGHT_MIN(count - done, (size_t)STACKS_PER_BATCH), changed + done);
}

void sight_raw_stack_deinit(struct sight_raw_stack *stack)
{
    if (stack->trail)
        SIGHT_FREE(&stack->trail->frames);
    free(stack->trail);
    SIGHT_FREE(&stack->frames);
    SIGHT_FREE(&stack->labels);
    SIGHT_FREE(&stack->finishes);
    *stack = (struct sight_raw_stack){ 0 };
}
