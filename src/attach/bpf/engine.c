// The kernel's engine: it loads the sampler, tells it of each process, and hands what comes back to the
// translators.
#include <poll.h>
#include <string.h>

#include "attach/bpf/object.h"
#include "attach/bpf/translator.h"
#include "base/clock.h"
#include "vm/tls.h"

#define LOSS_FULL "the kernel's buffers were full"

enum {
    // Names can be read only while their code is alive, so the ring is drained often while new ones turn up.
    EAGER_INTERVAL_MS = 15,
    EAGER_MS = 250,
    SET_ASIDE_WAITS_BYTES = 32 << 20,
    RING_BYTES = 1 << 21,
    RING_BYTES_MAX = 1 << 26,
    RING_SAMPLES = 16, // of the largest, for each CPU
};

static const _Alignas(8) unsigned char SAMPLER[] = {
#include "attach/bpf/sampler.bpf.o.inc"
};

struct member {
    uint64_t cookie, lost;
    uint64_t clocked_ns; // when its CPU clock was last read
    struct sight_stream *stream;
    struct sight_bpf_translator *translator;
};

struct engine {
    struct sight_bpf_object object;
    struct ring_buffer *ring;
    struct sight_bpf_translator_setup setup;
    SIGHT_ARRAY(struct member) members;
    uint64_t last_cookie;
    int processes_fd;
    uint64_t novel_ns; // when a sample last had a function that was not known
};

// In the order of their cookies.
static struct member *find_member(const struct engine *engine, uint64_t cookie)
{
    for (size_t low = 0, high = engine->members.count; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct member *member = &engine->members.items[middle];
        if (member->cookie == cookie)
            return member;
        if (member->cookie < cookie)
            low = middle + 1;
        else
            high = middle;
    }
    return NULL;
}

// The clock goes with the process, which may end long before the next flush.
static void read_cpu_clock(struct member *member)
{
    uint64_t cpu_ns = sight_process_cpu_ns(member->stream->target->pid);
    member->stream->usage.cpu_ns = SIGHT_MAX(member->stream->usage.cpu_ns, cpu_ns);
    member->clocked_ns = sight_now_ns();
}

static int take(void *context, void *bytes, size_t size)
{
    struct engine *engine = context;
    struct member *member = find_member(engine, ((const struct sight_bpf_key *)bytes)->cookie);
    if (!member)
        return 0;
    if (size == sizeof(struct sight_bpf_start)) {
        sight_bpf_translator_take_start(member->translator, bytes);
        return 0;
    }
    const struct sight_bpf_sample *sample = bytes;
    if (!sample->is_wait && sample->until_ns > member->clocked_ns)
        read_cpu_clock(member);
    sight_id functions = member->stream->catalog.functions.last;
    sight_bpf_translator_take(member->translator, sample);
    if (member->stream->catalog.functions.last != functions)
        engine->novel_ns = sight_now_ns();
    return 0;
}

static struct member *member_of(const struct engine *engine, const struct sight_stream *stream)
{
    struct member *member = engine->members.items;
    while (member->stream != stream)
        member++;
    return member;
}

static bool load(struct engine *engine, struct sight_error *err)
{
    const struct sight_engine_options *options = &engine->setup.options;
    struct sight_bpf_object *object = &engine->object;
    bool native = options->stacks.native;
    uint32_t cpus = (uint32_t)SIGHT_MAX(libbpf_num_possible_cpus(), 1);
    uint32_t sample_bytes = native ? sizeof(struct sight_bpf_native_sample) : sizeof(struct sight_bpf_sample);
    uint32_t ring_bytes = native ? 4 * RING_BYTES : RING_BYTES;
    while (ring_bytes < RING_BYTES_MAX && ring_bytes / cpus < RING_SAMPLES * sample_bytes)
        ring_bytes *= 2;
    struct sight_bpf_settings settings = { .interval_ns = SIGHT_SECOND / options->rate_hz,
                                           .hurry_bytes = ring_bytes / 4,
                                           .native = native,
                                           .off_cpu = !options->on_cpu };
    if (!sight_bpf_open(object, SAMPLER, sizeof SAMPLER, settings, err))
        return false;
    bpf_map__set_max_entries(sight_bpf_map(object, "ring"), ring_bytes);
    bpf_map__set_max_entries(sight_bpf_map(object, "scratch"), cpus);
    bpf_map__set_value_size(sight_bpf_map(object, "scratch"), sample_bytes);
    bpf_map__set_value_size(sight_bpf_map(object, "waits"), sample_bytes);
    if (!sight_bpf_may_allocate()) {
        bpf_map__set_map_flags(sight_bpf_map(object, "waits"), 0);
        bpf_map__set_max_entries(sight_bpf_map(object, "waits"),
                                 options->on_cpu ? 1 : SET_ASIDE_WAITS_BYTES / sample_bytes);
    }
    if (!sight_bpf_load(object, err))
        return false;
    engine->processes_fd = bpf_map__fd(sight_bpf_map(object, "processes"));
    engine->setup.waits_fd = bpf_map__fd(sight_bpf_map(object, "waits"));
    engine->ring = ring_buffer__new(bpf_map__fd(sight_bpf_map(object, "ring")), take, engine, NULL);
    return (engine->ring || sight_bpf_fail(err, "map the BPF sampler's ring")) &&
           sight_bpf_attach(object, options->on_cpu ? "rbsight_exit" : "rbsight_switch", err) &&
           (options->on_cpu || sight_bpf_attach(object, "rbsight_wake", err)) &&
           sight_bpf_attach(object, "rbsight_start", err) &&
           sight_bpf_attach_clocks(object, "rbsight_tick", settings.interval_ns, err);
}

static void stop(void *context)
{
    struct engine *engine = context;
    ring_buffer__free(engine->ring);
    sight_bpf_close(&engine->object);
    sight_kernel_symbols_deinit(&engine->setup.kernel);
    SIGHT_FREE(&engine->members);
    free(engine->setup.wait);
    free(engine);
}

static void *start(const struct sight_engine_options *options, struct sight_error *err)
{
    struct engine *engine = sight_allocate(sizeof *engine, err);
    if (!engine)
        return NULL;
    engine->setup.options = *options;
    engine->setup.wait = calloc(2, sizeof *engine->setup.wait);
    if (!(engine->setup.wait || sight_fail_memory(err)) || !load(engine, err)) {
        stop(engine);
        return NULL;
    }
    // After the load, so that the sampler's own frames have names by which to leave them out.
    if (options->stacks.native)
        sight_kernel_symbols_read(&engine->setup.kernel);
    return engine;
}

static struct sight_bpf_process describe(const struct sight_vm *vm, const struct sight_tls_path *tls)
{
    const struct sight_layout *layout = sight_vm_layout(vm);
    struct sight_vm_anchors anchors = sight_vm_anchors(vm);
#define SAME(group, member) .group.member = layout->group.member
    return (struct sight_bpf_process){
        .vm = anchors.vm,
        .ec_global = sight_vm_ec_global(vm),
        .gc_flags = anchors.gc_flags,
        .ractor.objspace = anchors.objspace_of_ractor,
        .gc_bit = anchors.during_gc_bit,
        .tls_offset = tls->offset,
        .tls_vector = tls->vector,
        .tls_entry = tls->entry,
        .thread.pthread =
            layout->thread.native == SIGHT_ABSENT ? layout->thread.pthread : layout->native.pthread,
        .flag = layout->flag,
        // clang-format off
        SAME(thread, ec), SAME(thread, vm), SAME(thread, self), SAME(thread, name), SAME(thread, ractor),
        SAME(thread, node), SAME(thread, native), SAME(thread, ready_node), SAME(thread, status_bit),
        SAME(thread, locking_mutex), SAME(thread, runnable), SAME(thread, killed),
        SAME(ec, vm_stack), SAME(ec, vm_stack_size), SAME(ec, cfp), SAME(ec, thread),
        SAME(ec, machine_stack_start), SAME(ec, machine_stack_size), SAME(light, pc), SAME(light, iseq),
        SAME(frame, size), SAME(frame, pc), SAME(frame, iseq), SAME(frame, ep), SAME(frame, jit_return),
        SAME(ractor, threads), SAME(ractor, holder), SAME(ractor, held), SAME(ractor, ready),
        SAME(string, on_heap), SAME(string, pointer), SAME(string, embedded),
        // clang-format on
    };
#undef SAME
}

static bool add(void *context, struct sight_stream *stream, struct sight_error *err)
{
    struct engine *engine = context;
    struct sight_tls_path tls;
    if (!sight_vm_tls_path(stream->target->vm, &tls, err))
        return sight_advise(err, "`rbsight record` without --engine bpf does not need that.");
    struct sight_bpf_process process = describe(stream->target->vm, &tls);
    process.cookie = ++engine->last_cookie;
    uint32_t pid = (uint32_t)stream->target->pid;
    if (bpf_map_update_elem(engine->processes_fd, &pid, &process, BPF_ANY) != 0)
        return sight_fail_errno(err, "cannot sample process %u beside %zu others", pid,
                                engine->members.count);
    struct member member = { .cookie = process.cookie,
                             .stream = stream,
                             .translator =
                                 sight_bpf_translator_create(stream, &engine->setup, process.cookie) };
    engine->novel_ns = sight_now_ns();
    if (member.translator && SIGHT_PUSH(&engine->members, member))
        return true;
    bpf_map_delete_elem(engine->processes_fd, &pid);
    sight_bpf_translator_destroy(member.translator);
    return sight_fail_memory(err);
}

static bool sample(void *context, uint64_t deadline_ns, struct sight_error *err)
{
    (void)err;
    struct engine *engine = context;
    uint64_t now_ns = sight_now_ns();
    uint64_t left_ns = SIGHT_EXCESS(deadline_ns, now_ns);
    struct timespec timeout = sight_timespec(now_ns - engine->novel_ns < EAGER_MS * SIGHT_MS
                                                 ? SIGHT_MIN(left_ns, EAGER_INTERVAL_MS * SIGHT_MS)
                                                 : left_ns);
    ppoll(&(struct pollfd){ .fd = ring_buffer__epoll_fd(engine->ring), .events = POLLIN }, 1, &timeout, NULL);
    ring_buffer__consume(engine->ring);
    return true;
}

static void settle(struct engine *engine, struct sight_stream *stream, bool last)
{
    struct member *member = member_of(engine, stream);
    ring_buffer__consume(engine->ring);
    uint64_t now_ns = sight_now_ns();
    sight_bpf_translator_list_threads(member->translator, now_ns);
    ring_buffer__consume(engine->ring);
    sight_bpf_translator_flush(member->translator, now_ns, last);
    struct sight_bpf_process process;
    uint32_t pid = (uint32_t)stream->target->pid;
    if (bpf_map_lookup_elem(engine->processes_fd, &pid, &process) == 0) {
        sight_writer_loss(stream->writer, LOSS_FULL, process.lost - member->lost);
        member->lost = process.lost;
    }
}

static void flush(void *context, struct sight_stream *stream)
{
    settle(context, stream, false);
}

static void remove_stream(void *context, struct sight_stream *stream)
{
    struct engine *engine = context;
    struct member *removed = member_of(engine, stream);
    uint32_t pid = (uint32_t)stream->target->pid;
    if (stream->writer)
        settle(engine, stream, true);
    bpf_map_delete_elem(engine->processes_fd, &pid);
    sight_bpf_translator_destroy(removed->translator);
    const struct member *last = &engine->members.items[--engine->members.count];
    memmove(removed, removed + 1, (size_t)(last - removed) * sizeof *removed);
}

const struct sight_engine sight_engine_bpf = {
    .name = "bpf",
    .start = start,
    .add = add,
    .sample = sample,
    .flush = flush,
    .remove = remove_stream,
    .stop = stop,
};
