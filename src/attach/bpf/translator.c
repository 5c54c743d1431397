#include "attach/bpf/translator.h"

#include <bpf/bpf.h>

#include "attach/activity.h"
#include "attach/bpf/identity.h"
#include "base/clock.h"

#define LOSS_UNREADABLE "a stack could not be read"
#define LOSS_ENDED "the process ended before a stack was named"

enum {
    STARVED_SHARE_MIN = 200 // one part in
};

struct sight_bpf_translator {
    struct sight_stream *stream;
    const struct sight_bpf_translator_setup *setup;
    struct sight_namer namer;
    struct sight_bpf_threads threads;
    uint64_t cookie, interval_ns, listed_ns;
    uint64_t unreadable, unnamed; // samples lost since the last flush
};

// ---- Threads

static void read_unseen_wait(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread)
{
    const struct sight_vm_thread *read = &thread->known.vm;
    if (!sight_vm_sample_stack(translator->stream->target->vm, read->ec, &thread->raw))
        thread->raw.frames.count = 0;
    thread->read_ns = sight_now_ns();
    sight_addr holder = 0;
    sight_memory_read(translator->stream->target->memory,
                      sight_vm_gvl_holder_address(translator->stream->target->vm, read->ractor), &holder,
                      sizeof holder);
    struct sight_thread_facts facts = { .holds_gvl = !read->released && holder == read->address,
                                        .awaits_gvl = !read->released };
    thread->wait = (struct sight_bpf_wait){ thread->written_ns, read->locking_mutex, sight_activity_of(facts),
                                            .counted = true };
}

static uint64_t hash_frames(const struct sight_raw_stack *raw)
{
    return raw->frames.count ? sight_hash(raw->frames.items, raw->frames.count * sizeof *raw->frames.items)
                             : 0;
}

static void name_unseen_wait(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread)
{
    if (thread->wait.generation != translator->stream->generation)
        thread->wait.stack = sight_namer_stack(&translator->namer, &thread->raw, thread->read_ns).stack;
    thread->wait.generation = translator->stream->generation;
}

void sight_bpf_translator_list_threads(struct sight_bpf_translator *translator, uint64_t now_ns)
{
    struct sight_vm *vm = translator->stream->target->vm;
    bool first = !translator->threads.table.last_serial;
    if (!sight_vm_list_threads(vm, &translator->threads.table.list))
        return;
    translator->listed_ns = now_ns;
    SIGHT_EACH (read, &translator->threads.table.list.threads) {
        struct sight_bpf_thread *thread =
            read->ended ? NULL : sight_bpf_threads_find_listed(&translator->threads, read, now_ns, first);
        if (!thread)
            continue;
        thread->seen_ns = now_ns;
        thread->unseen |= first;
        thread->parked = !read->native;
        if (!translator->setup->options.on_cpu && (first || thread->parked)) {
            read_unseen_wait(translator, thread);
            name_unseen_wait(translator, thread);
        }
        if (first)
            thread->parked_hash = hash_frames(&thread->raw);
    }
}

static void forget_wait(const struct sight_bpf_translator *translator,
                        const struct sight_known_thread *thread)
{
    if (!thread->replaced)
        bpf_map_delete_elem(translator->setup->waits_fd,
                            &(struct sight_bpf_key){ translator->cookie, thread->vm.address });
}

// ---- Events

static void write_event(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                        struct sight_event event)
{
    event.kind = SIGHT_EVENT_TIME;
    event.thread = thread->known.serial;
    // A first tick, or a short wait, stands for more than its own time. That must not outgrow the recording.
    struct sight_stream *stream = translator->stream;
    if (thread->generation != stream->generation)
        thread->stream_ns = 0;
    thread->generation = stream->generation;
    event.duration_ns = SIGHT_MIN(
        event.duration_ns, SIGHT_EXCESS(sight_now_ns() - stream->process.started_ns, thread->stream_ns));
    thread->stream_ns += event.duration_ns;
    thread->spent_ns += event.duration_ns;
    sight_stream_thread(translator->stream, &thread->known);
    sight_writer_event(translator->stream->writer, &event);
}

// Drops the sightings from before the spell, and counts those within it, which then come first.
static size_t gather_sightings(struct sight_bpf_thread *thread, uint64_t from_ns, uint64_t until_ns)
{
    size_t kept = 0;
    size_t within = 0;
    SIGHT_EACH (sighting, &thread->sightings) {
        if (sighting->time_ns < from_ns)
            continue;
        within += sighting->time_ns <= until_ns;
        thread->sightings.items[kept++] = *sighting;
    }
    thread->sightings.count = kept;
    return within;
}

// Writes the thread's wait up to `until_ns`, as if it had happened `times` times.
static void write_wait(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                       uint64_t until_ns, double times, sight_id lock_owner)
{
    struct sight_bpf_wait *wait = &thread->wait;
    uint64_t from_ns = SIGHT_MAX(wait->from_ns, thread->written_ns);
    if (until_ns <= from_ns)
        return;
    thread->written_ns = until_ns;
    uint64_t length_ns = until_ns - from_ns;
    size_t sightings = gather_sightings(thread, from_ns, until_ns);
    uint64_t queued_ns = wait->activity == SIGHT_ACTIVITY_READY || wait->counted_queued ? length_ns : 0;
    if (sightings && wait->activity == SIGHT_ACTIVITY_BLOCKED && !queued_ns)
        queued_ns = SIGHT_MIN(length_ns, SIGHT_MAX(until_ns - thread->sightings.items[0].time_ns,
                                                   sightings * translator->interval_ns));
    uint32_t count = (uint32_t)(times + 0.5);
    struct sight_event event = { .time_ns = from_ns,
                                 .duration_ns = (uint64_t)((double)(length_ns - queued_ns) * times),
                                 .count =
                                     wait->counted || wait->activity != SIGHT_ACTIVITY_BLOCKED ? 0 : count,
                                 .samples = times > 1,
                                 .stack = wait->stack,
                                 .cause_thread = lock_owner,
                                 .lock = (uint32_t)(wait->mutex >> 3),
                                 .activity = (uint8_t)wait->activity };
    if (event.duration_ns)
        write_event(translator, thread, event);
    wait->counted = true;
    if (!queued_ns)
        return;
    event.time_ns = until_ns - queued_ns;
    event.duration_ns = (uint64_t)((double)queued_ns * times);
    event.count = wait->counted_queued ? 0 : count;
    event.activity = SIGHT_ACTIVITY_READY;
    event.lock = event.cause_thread = 0;
    struct sight_wait_shares shares = { .wait = event,
                                        .holders = thread->sightings.items,
                                        .holder_count = sightings };
    while (sight_wait_shares_next(&shares, &event))
        write_event(translator, thread, event);
    wait->counted_queued = true;
}

// ---- Samples

static enum sight_activity find_activity(const struct sight_bpf_sample *sample)
{
    if (sample->standing == SIGHT_BPF_STOPPED)
        return SIGHT_ACTIVITY_UNKNOWN;
    if (sample->is_wait && sample->interrupted)
        return SIGHT_ACTIVITY_STARVED;
    return sight_activity_of(
        (struct sight_thread_facts){ .holds_gvl = sample->standing >= SIGHT_BPF_HOLDING,
                                     .awaits_gvl = sample->standing == SIGHT_BPF_QUEUED && sample->is_wait,
                                     .during_gc = sample->standing == SIGHT_BPF_COLLECTING,
                                     .on_cpu = sample->interrupted });
}

static sight_id name_sample(struct sight_bpf_translator *translator, const struct sight_bpf_sample *sample)
{
    struct sight_named_stack named = sight_namer_sample(&translator->namer, sample);
    if (!named.stack && named.unknown_frames)
        ++*(sample->unreadable ? &translator->unreadable : &translator->unnamed);
    return named.stack;
}

// The kernel's first word of a thread tells when its unseen wait ended, or else when it started.
static void meet(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                 const struct sight_bpf_sample *sample)
{
    struct sight_known_thread *known = &thread->known;
    if (!known->tid) {
        known->tid = (pid_t)sample->tid;
        if (known->started_ns)
            known->started_ns =
                SIGHT_MIN(known->started_ns, SIGHT_MAX(sample->bound_ns, translator->threads.flushed_ns));
        known->written_into = 0;
    }
    if (thread->unseen && !translator->setup->options.on_cpu && sample->bound_ns > thread->written_ns) {
        name_unseen_wait(translator, thread);
        write_wait(translator, thread, sample->bound_ns, 1, 0);
    }
    thread->unseen = false;
}

static void adopt_wait(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                       const struct sight_bpf_sample *sample)
{
    if (thread->wait.from_ns != sample->from_ns)
        thread->wait =
            (struct sight_bpf_wait){ .from_ns = sample->from_ns,
                                     .mutex =
                                         find_activity(sample) == SIGHT_ACTIVITY_BLOCKED ? sample->mutex : 0,
                                     .activity = find_activity(sample) };
    if (thread->wait.generation != translator->stream->generation)
        thread->wait.stack = name_sample(translator, sample);
    thread->wait.generation = translator->stream->generation;
}

static void take_tick(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                      const struct sight_bpf_sample *sample)
{
    struct sight_stream *stream = translator->stream;
    sight_id stack = name_sample(translator, sample);
    uint64_t from_ns = SIGHT_EXCESS(sample->until_ns, sample->wall_ns);
    struct sight_event event = { .time_ns = SIGHT_MAX(SIGHT_MAX(from_ns, sample->from_ns),
                                                      stream->process.started_ns),
                                 .duration_ns = sample->wall_ns,
                                 .weight = sample->cpu_ns,
                                 .samples = stack != 0,
                                 .stack = stack,
                                 .activity = (uint8_t)find_activity(sample) };
    if (sample->starved_ns)
        write_event(translator, thread,
                    sight_split_starved(&event, SIGHT_MIN(sample->starved_ns, sample->wall_ns)));
    write_event(translator, thread, event);
    stream->usage.ticks++;
    stream->usage.tick_span_ns += sample->cpu_ns;
    struct sight_gvl_holder sighting = { sample->until_ns, thread->known.serial, stack };
    for (size_t i = 0; i < SIGHT_MIN(sample->waiter_count, (size_t)SIGHT_BPF_WAITERS); i++) {
        struct sight_bpf_thread *waiter =
            sight_thread_table_find(&translator->threads.table, sample->waiters[i]);
        // It has started since the last list, and the kernel has said nothing of it yet.
        struct sight_vm_thread read;
        if (!waiter && sight_vm_read_thread(stream->target->vm, sample->waiters[i], &read) &&
            (waiter =
                 sight_bpf_threads_find(&translator->threads, read.address, read.object, sample->until_ns)))
            waiter->seen_ns = sample->until_ns;
        if (waiter && waiter != thread)
            (void)SIGHT_PUSH(&waiter->sightings, sighting);
    }
}

void sight_bpf_translator_take_start(struct sight_bpf_translator *translator,
                                     const struct sight_bpf_start *start)
{
    sight_bpf_threads_take_start(&translator->threads, start);
}

void sight_bpf_translator_take(struct sight_bpf_translator *translator, const struct sight_bpf_sample *sample)
{
    struct sight_vm *vm = translator->stream->target->vm;
    struct sight_bpf_thread *thread = sight_bpf_threads_find_sampled(&translator->threads, sample);
    if (!thread)
        return;
    struct sight_vm_thread read;
    if (!thread->known.tid && sight_vm_read_thread(vm, sample->key.thread, &read) &&
        read.object == sample->object && read.ractor == sample->ractor) {
        thread->known.vm = read;
        thread->known.written_into = 0;
        sight_known_thread_name_ractor(&thread->known, vm);
    }
    thread->seen_ns = SIGHT_MAX(thread->seen_ns, sample->until_ns);
    translator->stream->samples++;
    meet(translator, thread, sample);
    if (!sample->is_wait) {
        take_tick(translator, thread, sample);
        return;
    }
    adopt_wait(translator, thread, sample);
    uint64_t length_ns = SIGHT_MAX(sample->until_ns - sample->from_ns, 1);
    double times = (double)sample->wall_ns / (double)length_ns;
    // Every wake-up takes a moment, which is worth an event only where it shows.
    uint64_t starved_ns =
        sample->starved_ns > length_ns / STARVED_SHARE_MIN ? SIGHT_MIN(sample->starved_ns, length_ns - 1) : 0;
    write_wait(translator, thread, sample->until_ns - starved_ns, times, 0);
    thread->wait = (struct sight_bpf_wait){ sample->from_ns, .activity = SIGHT_ACTIVITY_STARVED,
                                            thread->wait.stack, thread->wait.generation };
    write_wait(translator, thread, sample->until_ns, times, 0);
}

// ---- Flushes

static const struct sight_bpf_sample *look_up_wait(struct sight_bpf_translator *translator,
                                                   const struct sight_bpf_thread *thread)
{
    struct sight_bpf_key key = { translator->cookie, thread->known.vm.address };
    struct sight_bpf_sample *sample = &translator->setup->wait->sample;
    bool found = bpf_map_lookup_elem(translator->setup->waits_fd, &key, sample) == 0 &&
                 sample->key.thread == key.thread && sample->object == thread->known.vm.object &&
                 !sight_bpf_thread_began_before(thread, sample->new_ns);
    if (!found || sample->until_ns || sample->from_ns == thread->wait.from_ns)
        return found ? sample : NULL;
    // The kernel may have begun another wait under the copy, which a second copy would show.
    uint64_t from_ns = sample->from_ns;
    struct sight_bpf_sample *again = &translator->setup->wait[1].sample;
    found = bpf_map_lookup_elem(translator->setup->waits_fd, &key, again) == 0;
    return found && again->from_ns == from_ns && !again->until_ns ? sample : NULL;
}

static sight_id find_lock_owner(const struct sight_bpf_translator *translator,
                                const struct sight_bpf_thread *thread)
{
    sight_addr mutex = thread->wait.mutex;
    const struct sight_bpf_thread *owner =
        mutex ? sight_thread_table_find(&translator->threads.table,
                                        sight_vm_mutex_owner(translator->stream->target->vm, mutex))
              : NULL;
    return owner && owner != thread ? owner->known.serial : 0;
}

// Compaction may have moved what the kernel copied at the start of a long wait.
static void rename_wait(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                        const struct sight_bpf_sample *sample)
{
    struct sight_named_stack named = sight_namer_sample(&translator->namer, sample);
    if (named.unknown_frames &&
        sight_vm_sample_stack(translator->stream->target->vm, thread->known.vm.ec, &thread->raw))
        named = sight_namer_stack(&translator->namer, &thread->raw, sight_now_ns());
    thread->wait.stack = named.stack;
    thread->wait.generation = translator->stream->generation;
}

static void write_lasting_wait(struct sight_bpf_translator *translator, struct sight_bpf_thread *thread,
                               uint64_t now_ns)
{
    const struct sight_bpf_sample *sample = look_up_wait(translator, thread);
    if (sample)
        meet(translator, thread, sample);
    if (thread->parked) {
        // Its time that the kernel has not seen goes to where it stands, if it stood there at the last flush
        // too.
        uint64_t alive_ns =
            now_ns - SIGHT_MIN(now_ns, SIGHT_MAX(translator->threads.flushed_ns, thread->known.started_ns));
        thread->wait.from_ns = thread->written_ns = now_ns - SIGHT_EXCESS(alive_ns, thread->spent_ns);
        name_unseen_wait(translator, thread);
        if (hash_frames(&thread->raw) != thread->parked_hash)
            thread->wait.stack = 0;
    } else if (thread->unseen) {
        if (thread->wait.generation != translator->stream->generation && thread->seen_ns == now_ns)
            read_unseen_wait(translator, thread);
        name_unseen_wait(translator, thread);
    } else if (!sample || sample->until_ns || sample->from_ns + translator->interval_ns > now_ns) {
        return;
    } else if (thread->wait.from_ns != sample->from_ns) {
        adopt_wait(translator, thread, sample);
    } else if (thread->wait.generation != translator->stream->generation) {
        rename_wait(translator, thread, sample);
    }
    write_wait(translator, thread, now_ns, 1, find_lock_owner(translator, thread));
}

void sight_bpf_translator_flush(struct sight_bpf_translator *translator, uint64_t now_ns, bool last)
{
    bool listed = translator->listed_ns == now_ns;
    SIGHT_EACH (entry, &translator->threads.table.threads) {
        struct sight_bpf_thread *thread = (struct sight_bpf_thread *)*entry;
        bool ended = thread->known.replaced || (listed && thread->seen_ns < now_ns);
        sight_bpf_thread_confirm_name(thread, translator->listed_ns);
        if (!ended && !translator->setup->options.on_cpu)
            write_lasting_wait(translator, thread, now_ns);
        thread->parked_hash = thread->parked ? hash_frames(&thread->raw) : 0;
        // Their stacks may not outlive this flush.
        thread->sightings.count = thread->spent_ns = 0;
        if (ended || last) {
            sight_known_thread_end(*entry, SIGHT_MAX(thread->seen_ns, thread->written_ns));
            forget_wait(translator, *entry);
        }
        sight_stream_thread(translator->stream, *entry);
    }
    sight_thread_table_sweep(&translator->threads.table);
    sight_thread_table_free_ended(&translator->threads.table);
    sight_writer_loss(translator->stream->writer, LOSS_UNREADABLE, translator->unreadable);
    sight_writer_loss(translator->stream->writer, LOSS_ENDED, translator->unnamed);
    translator->unreadable = translator->unnamed = 0;
    translator->threads.flushed_ns = now_ns;
}

struct sight_bpf_translator *sight_bpf_translator_create(struct sight_stream *stream,
                                                         const struct sight_bpf_translator_setup *setup,
                                                         uint64_t cookie)
{
    struct sight_bpf_translator *translator = malloc(sizeof *translator);
    if (!translator)
        return NULL;
    *translator = (struct sight_bpf_translator){ .stream = stream,
                                                 .setup = setup,
                                                 .cookie = cookie,
                                                 .interval_ns = SIGHT_SECOND / setup->options.rate_hz };
    sight_bpf_threads_init(&translator->threads, stream->target->vm, stream->process.started_ns);
    if (!sight_namer_init(&translator->namer, stream, setup->options.stacks, &setup->kernel)) {
        sight_bpf_translator_destroy(translator);
        return NULL;
    }
    sight_bpf_translator_list_threads(translator, translator->threads.flushed_ns);
    return translator;
}

void sight_bpf_translator_destroy(struct sight_bpf_translator *translator)
{
    if (!translator)
        return;
    SIGHT_EACH (thread, &translator->threads.table.threads)
        forget_wait(translator, *thread);
    sight_bpf_threads_deinit(&translator->threads);
    sight_namer_deinit(&translator->namer);
    free(translator);
}
