#include "capture/capture.h"

#include <string.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/resumers.h"

enum {
    ENVS_MAX = 256,
    ROOT_PART = SIGHT_DEPTH_MAX / SIGHT_ROOT_SHARE,
    REGION_BITS = 20,
};

// One pass over the control frames, from the root to the top. It reads no Ruby object, since the GC may have
// moved it or protected its page; envs are on the VM stack or in malloc'd memory.
struct walk {
    struct sight_control_frames stack;
    bool interrupted;               // by a signal, at any instruction
    bool resumer;                   // so its calls of vm_exec are on another machine stack
    struct sight_raw_frame *frames; // holds the last stack, and is overwritten with this one
    size_t depth, kept, gap;
    bool compiled; // the top frame's pc is stale
    uintptr_t compiled_pc;
    size_t label_count;
    sight_addr *labels; // room for SIGHT_NESTED_LABELS_MAX
};

static bool on_stack(const struct walk *walk, uintptr_t ep)
{
    return ep - walk->stack.values - 2 * sizeof ep < walk->stack.end - walk->stack.values - 2 * sizeof ep;
}

// A frame that is being pushed still holds an older frame's ep, which may point anywhere.
static inline bool read_env(const struct walk *walk, uintptr_t ep, bool doubtful, struct sight_env *env)
{
    uintptr_t start = ep - offsetof(struct sight_env, flags);
    if (ep % sizeof ep || !ep)
        return false;
    // By way of a copy, so that `env` can stay in registers.
    struct sight_env copy;
    const struct sight_env *source = !doubtful || on_stack(walk, ep) ? (const void *)start : &copy;
    if (source == &copy && !sight_memory_read(&sight_shared.memory.memory, start, &copy, sizeof copy))
        return false;
    *env = (struct sight_env){ source->method, source->parent, source->flags };
    return sight_env_is_sound(env->flags);
}

// A signal can find any value where a pointer should be: Continuation#call copies other values over the VM
// stack, and an exception leaves light frames behind for a moment. So a pointer is only believed in a region
// where what was looked for has been found before.
static inline _Atomic uintptr_t *region_entry(uintptr_t address, uintptr_t *region)
{
    static _Atomic uintptr_t regions[512];
    *region = (address >> REGION_BITS) + 1;
    return &regions[*region % SIGHT_COUNT(regions)];
}

static inline bool read_parent(const struct walk *walk, bool doubtful, struct sight_env *env)
{
    uintptr_t ep = sight_env_parent_ep(env);
    uintptr_t region;
    _Atomic uintptr_t *known = region_entry(ep, &region);
    bool unknown = walk->interrupted && !on_stack(walk, ep) &&
                   atomic_load_explicit(known, memory_order_relaxed) != region;
    if (!read_env(walk, ep, doubtful || unknown, env))
        return false;
    if (unknown)
        atomic_store_explicit(known, region, memory_order_relaxed);
    return true;
}

static inline bool read_code(const struct walk *walk, uintptr_t cfp, bool doubtful,
                             struct sight_raw_frame *code)
{
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t slot =
        walk->interrupted && walk->stack.machine.size
            ? sight_light_slot(walk->stack.machine, sight_load_word(cfp, layout->frame.jit_return))
            : 0;
    if (!slot) {
        *code = sight_control_frame_code(&walk->stack, cfp);
        return true;
    }
    uintptr_t address = doubtful ? sight_peek(slot, 0) : sight_load_word(slot, 0);
    uintptr_t region;
    _Atomic uintptr_t *known = region_entry(address, &region);
    struct sight_light_record record;
    if (!doubtful && atomic_load_explicit(known, memory_order_relaxed) == region)
        memcpy(&record, (const void *)address, sizeof record);
    else if (!sight_memory_read(&sight_shared.memory.memory, address, &record, sizeof record))
        return false;
    else if (!doubtful)
        atomic_store_explicit(known, region, memory_order_relaxed);
    *code = (struct sight_raw_frame){ .iseq = record.words[layout->light.iseq / sizeof slot],
                                      .pc = record.words[layout->light.pc / sizeof slot] };
    return true;
}

static inline void add_frame(struct walk *walk, struct sight_raw_frame frame)
{
    struct sight_raw_frame *slot = &walk->frames[walk->depth];
    if (walk->depth >= walk->kept || slot->iseq != frame.iseq || slot->pc != frame.pc ||
        slot->method != frame.method) {
        walk->kept = SIGHT_MIN(walk->kept, walk->depth);
        *slot = frame;
    }
    walk->depth++;
}

static inline bool copy_frame(struct walk *walk, uintptr_t cfp, bool running, bool doubtful)
{
    const struct sight_layout *layout = &sight_shared.layout;
    struct sight_env env;
    struct sight_raw_frame code;
    if (!read_env(walk, sight_load_word(cfp, layout->frame.ep), doubtful, &env) ||
        !read_code(walk, cfp, doubtful, &code))
        return false;
    struct sight_frame_words words = { env.flags, code.iseq, code.pc, .running = running };
    words.jit_return =
        running && (sight_shared.jit_leaves_no_trace || (layout->frame.jit_return != SIGHT_ABSENT &&
                                                         sight_load_word(cfp, layout->frame.jit_return)));
    enum sight_frame_role role = sight_frame_role(&layout->flag, words);
    if (role == SIGHT_ROLE_C_METHOD) {
        if (env.method == sight_shared.label_method && walk->label_count < SIGHT_NESTED_LABELS_MAX)
            walk->labels[walk->label_count++] = sight_load_word(cfp, layout->frame.self);
        add_frame(walk, (struct sight_raw_frame){ .method = env.method });
    } else if (role != SIGHT_ROLE_NONE) {
        for (int envs = 0; !sight_env_has_method(&layout->flag, env.flags); envs++) {
            if (envs == ENVS_MAX || !read_parent(walk, doubtful, &env))
                return false;
        }
        // Its line is looked up anew each time, for which its iseq must be pinned.
        if (role == SIGHT_ROLE_COMPILED) {
            walk->compiled_pc = words.pc;
            walk->compiled = true;
            walk->kept = SIGHT_MIN(walk->kept, walk->depth);
        }
        add_frame(walk, (struct sight_raw_frame){
                            words.iseq | (sight_word)(!walk->resumer && sight_env_enters_interpreter(
                                                                            &layout->flag, words.flags)),
                            role == SIGHT_ROLE_COMPILED ? 0 : words.pc, env.method });
    }
    return true;
}

// Passes over at most `most` frames from `cfp` on, of which copy_frame would make what `last` holds already.
// It knows only plain Ruby methods, which are most of a stack. Not inlined, it has all in registers.
__attribute__((noinline)) static size_t count_same_methods(uintptr_t cfp, const struct sight_raw_frame *last,
                                                           size_t most)
{
    const struct sight_layout *layout = &sight_shared.layout;
    size_t count = 0;
    for (; count < most; count++, last++, cfp -= (size_t)layout->frame.size) {
        uintptr_t ep = sight_load_word(cfp, layout->frame.ep);
        if (!last->pc || sight_load_word(cfp, layout->frame.pc) != last->pc || !ep || ep % sizeof ep)
            break;
        const struct sight_env *env = (const void *)(ep - offsetof(struct sight_env, flags));
        sight_word flags = env->flags;
        if (env->method != last->method || !sight_env_is_sound(flags) ||
            !sight_env_has_method(&layout->flag, flags) || !sight_env_is_ruby_code(&layout->flag, flags) ||
            (sight_load_word(cfp, layout->frame.iseq) | ((flags & layout->flag.finish) != 0)) != last->iseq)
            break;
    }
    return count;
}

// Goes on from the `index`th frame from the root, and gives the first that needs copying, or `limit`.
static inline size_t keep_frames(struct walk *walk, size_t index, size_t limit)
{
    if (index >= limit || walk->depth >= walk->kept)
        return index;
    size_t count =
        count_same_methods(walk->stack.end - index * (size_t)sight_shared.layout.frame.size,
                           &walk->frames[walk->depth], SIGHT_MIN(limit - index, walk->kept - walk->depth));
    walk->depth += count;
    return index + count;
}

// Of a fiber that is not running.
static void copy_labels(struct walk *walk, uintptr_t ec)
{
    const struct sight_layout *layout = &sight_shared.layout;
    size_t size = (size_t)layout->frame.size;
    walk->stack = sight_control_frames_of(ec);
    for (uintptr_t cfp = walk->stack.end;
         cfp > walk->stack.top && walk->label_count < SIGHT_NESTED_LABELS_MAX;) {
        struct sight_env env;
        cfp -= size;
        if (read_env(walk, sight_load_word(cfp, layout->frame.ep), false, &env) &&
            sight_env_is_c_method(&layout->flag, env.flags) && env.method == sight_shared.label_method)
            walk->labels[walk->label_count++] = sight_load_word(cfp, layout->frame.self);
    }
}

// A resumer's frames go below the fiber's own, unless they are too many for the root part of a stack.
static bool copy_resumers(struct walk *walk, uintptr_t ec, bool with_frames)
{
    size_t size = (size_t)sight_shared.layout.frame.size;
    struct sight_resumers resumers = sight_resumers_of(ec);
    copy_labels(walk, resumers.first_fiber);
    while (resumers.count--) {
        walk->stack = sight_control_frames_of(resumers.waiting[resumers.count]);
        with_frames &= walk->depth + (walk->stack.end - walk->stack.top) / size < ROOT_PART;
        if (!with_frames)
            copy_labels(walk, resumers.waiting[resumers.count]);
        walk->resumer = true;
        for (uintptr_t cfp = walk->stack.end; with_frames && cfp > walk->stack.top;) {
            if (!copy_frame(walk, cfp -= size, false, false))
                return false;
        }
    }
    walk->resumer = false;
    return true;
}

size_t sight_capture_inherited_labels(uintptr_t ec, sight_addr labels[SIGHT_NESTED_LABELS_MAX])
{
    struct walk walk = { .labels = labels };
    copy_resumers(&walk, ec, false);
    return walk.label_count;
}

// Flattened, so that its loop loses all that only the top frame needs.
__attribute__((flatten)) static bool copy_stack(struct walk *walk, uintptr_t ec,
                                                const struct sight_capture_request *request)
{
    if (!request->fiber_alone && !copy_resumers(walk, ec, true))
        return false;
    walk->stack = sight_control_frames_of(ec);
    uintptr_t top = walk->stack.top;
    if (!top)
        return false;
    size_t size = (size_t)sight_shared.layout.frame.size;
    size_t count = (walk->stack.end - top) / size;
    size_t root_part = ROOT_PART - walk->depth;
    enum {
        LEAF_PART = SIGHT_DEPTH_MAX - ROOT_PART - 2
    };
    // Light frames have their code elsewhere.
    size_t keep_limit = walk->stack.machine.size ? 0 : SIGHT_MIN(count, root_part + 1);
    for (size_t i = 1; (i = keep_frames(walk, i, keep_limit)) < count; i++) {
        if (i == root_part + 1 && count - i >= LEAF_PART + 1) {
            walk->gap = walk->depth;
            i = count - LEAF_PART + 1;
        }
        if (!copy_frame(walk, walk->stack.end - i * size, false, false))
            return false;
    }
    // A JIT saves the pc before it calls what may block, collect garbage or come to a safepoint.
    bool running = request->interrupted || (request->kind == SIGHT_CAPTURE_ALLOC && !request->pc_saved);
    // A top frame that makes no sense is being pushed, so the thread is still in its caller. One that was
    // pushed after the instant is only where the safepoint happened to be.
    if (request->leaf_cfp <= top)
        copy_frame(walk, top, running, request->interrupted);
    if (request->leaf_method && request->leaf_cfp == top - size && walk->depth < SIGHT_DEPTH_MAX)
        add_frame(walk, (struct sight_raw_frame){ .method = request->leaf_method });
    return true;
}

size_t sight_capture_frames(uintptr_t ec, struct sight_raw_frame *frames)
{
    sight_addr labels[SIGHT_NESTED_LABELS_MAX];
    struct walk walk = { .frames = frames, .labels = labels };
    return copy_stack(&walk, ec, &(struct sight_capture_request){ 0 }) ? walk.depth : 0;
}

static void take_stack(struct sight_capture *header, struct walk *walk,
                       const struct sight_capture_request *request)
{
    const struct sight_ruby_thread *thread = header->thread;
    walk->kept = thread->generation == header->generation ? thread->depth : 0;
    if (request->given) {
        for (size_t i = 0; i < request->given->depth; i++)
            add_frame(walk, request->given->frames[i]);
        walk->label_count = request->given->label_words;
        walk->gap = request->given->gap;
    } else {
        header->gc_count = (uint32_t)rb_gc_count();
        header->unpinned = rb_during_gc();
        if (!copy_stack(walk, sight_ec_of(thread), request))
            return;
    }
    header->has_stack = true;
    header->interrupted = request->interrupted;
    header->has_leaf = walk->compiled && request->context;
    header->gap = (uint16_t)walk->gap;
    header->kept = (uint16_t)SIGHT_MIN(walk->kept, walk->depth);
    header->fresh = (uint16_t)(walk->depth - header->kept);
    header->labels = (uint8_t)walk->label_count;
}

static struct sight_capture *push(const struct sight_capture *header, const struct sight_raw_frame *frames,
                                  const sight_addr *labels)
{
    size_t frames_size = header->fresh * sizeof *frames;
    size_t labels_size = header->labels * sizeof *labels;
    size_t leaf_size = header->has_leaf * sizeof(struct sight_machine_leaf);
    struct sight_capture *capture = sight_ring_reserve(
        &sight_shared.ring, sizeof *header + frames_size + labels_size + leaf_size + header->body_size);
    if (!capture) {
        sight_shared.lost_to_full_ring++;
        return NULL;
    }
    *capture = *header;
    if (header->has_stack) {
        memcpy(sight_capture_fresh(capture), frames + header->kept, frames_size);
        memcpy(sight_capture_labels(capture), labels, labels_size);
    }
    return capture;
}

struct sight_capture *sight_capture_begin(struct sight_ruby_thread *thread,
                                          const struct sight_capture_request *request)
{
    struct sight_capture header = {
        .thread = thread,
        .time_ns = request->time_ns,
        .serial = thread->serial,
        .generation = sight_shared.generation,
        .body_size = (uint32_t)request->body_size,
        .kind = (uint8_t)request->kind,
    };
    if (request->stackless || !(request->given || thread->address))
        return push(&header, NULL, NULL);
    // A signal may land in a hook that is itself capturing; its time goes to the next sample.
    if (atomic_exchange(&thread->capturing, true))
        return NULL;
    sight_addr labels[SIGHT_NESTED_LABELS_MAX];
    struct walk walk = { .interrupted = request->interrupted, .frames = thread->frames, .labels = labels };
    take_stack(&header, &walk, request);
    struct sight_capture *capture =
        push(&header, walk.frames, request->given ? request->given->labels : labels);
    if (capture && header.has_leaf)
        sight_copy_machine_leaf(request->context, walk.compiled_pc, sight_capture_leaf(capture));

    // A GC that begins after this check finds the frames in the ring, and pins them.
    bool unpinned = !request->given && !request->in_gc &&
                    (header.unpinned || rb_during_gc() || (uint32_t)rb_gc_count() != header.gc_count);
    if (capture)
        capture->unpinned = unpinned;
    thread->depth = capture && header.has_stack && !unpinned ? (uint32_t)walk.depth : 0;
    thread->generation = header.generation;
    atomic_store_explicit(&thread->capturing, false, memory_order_release);
    return capture;
}

void sight_capture_commit(struct sight_capture *capture)
{
    bool prompt = capture->kind == SIGHT_CAPTURE_CPU && capture->time_ns < sight_shared.prompt_until_ns;
    sight_ring_commit(capture);
    if (prompt || sight_ring_used(&sight_shared.ring) > sight_shared.ring.capacity / 4)
        sight_wake_collector();
}

bool sight_capture_push(struct sight_ruby_thread *thread, const struct sight_capture_request *request,
                        const void *body)
{
    struct sight_capture *capture = sight_capture_begin(thread, request);
    if (!capture)
        return false;
    memcpy(sight_capture_body(capture), body, request->body_size);
    sight_capture_commit(capture);
    return true;
}

void sight_wait_amounts(const struct sight_wait *wait, uint64_t amounts[SIGHT_TALLIES])
{
    // The time that the hooks and the scheduler's own steps take, which is no state of the program's.
    const uint64_t instant_ns = 2 * SIGHT_US;
    // Without a verdict: the least that leaving the CPU and coming back takes.
    const uint64_t shortest_block_ns = 10 * SIGHT_US;

    uint64_t ready_at = SIGHT_MIN(SIGHT_MAX(wait->ready_ns, wait->from_ns), wait->until_ns);
    uint64_t away_ns = SIGHT_EXCESS(ready_at, wait->from_ns);
    uint64_t ready_ns = wait->until_ns - ready_at;
    if (ready_ns < instant_ns && away_ns) {
        away_ns += ready_ns;
        ready_ns = 0;
    } else if (away_ns < instant_ns && wait->verdict != SIGHT_VERDICT_BLOCKED) {
        ready_ns += away_ns;
        away_ns = 0;
    }
    bool ran = wait->verdict == SIGHT_VERDICT_RAN ||
               (wait->verdict == SIGHT_VERDICT_OPEN && away_ns < shortest_block_ns);
    uint64_t native_ns = ran ? away_ns : SIGHT_MIN(wait->cpu_ns, away_ns);
    bool blocked = wait->verdict == SIGHT_VERDICT_BLOCKED || native_ns < away_ns / 2;

    amounts[SIGHT_TALLY_BLOCKED_NS] = away_ns - native_ns;
    amounts[SIGHT_TALLY_NATIVE_NS] = native_ns;
    amounts[SIGHT_TALLY_NATIVE_CPU_NS] = sight_shared.uses_signals ? 0 : SIGHT_MIN(wait->cpu_ns, native_ns);
    amounts[SIGHT_TALLY_READY_NS] = ready_ns;
    amounts[SIGHT_TALLY_BLOCKS] = blocked && wait->from_ns == wait->released_ns;
    amounts[SIGHT_TALLY_GVL_WAITS] = ready_ns >= instant_ns && wait->from_ns <= wait->ready_ns;
}
