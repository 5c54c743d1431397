#include "attach/bpf/ledger.h"

#include <bpf/bpf.h>

#include "attach/bpf/crew.h"
#include "base/clock.h"

#define LOSS_UNREADABLE "a stack could not be read"
#define LOSS_ENDED "the process ended before a stack was named"

struct sight_ledger {
    struct sight_stream *stream;
    const struct sight_ledger_setup *setup;
    struct sight_namer namer;
    struct sight_crew crew;
    struct sight_vm_threads list;
    uint64_t cookie, interval_ns, listed_ns;
    uint64_t unreadable, unnamed; // samples lost since the last flush
};

// ---- Threads

static void read_unseen_wait(struct sight_ledger *ledger, struct sight_crew_member *thread)
{
    const struct sight_vm_thread *read = &thread->listed.vm;
    if (!sight_vm_sample_stack(ledger->stream->target->vm, read->ec, &thread->raw))
        thread->raw.frames.count = 0;
    thread->read_ns = sight_now_ns();
    sight_addr holder = 0;
    sight_memory_read(ledger->stream->target->memory,
                      sight_vm_gvl_holder_address(ledger->stream->target->vm, read->ractor), &holder,
                      sizeof holder);
    enum sight_activity runnable = holder == read->address ? SIGHT_ACTIVITY_HOLDING : SIGHT_ACTIVITY_READY;
    thread->wait = (struct sight_crew_wait){ .from_ns = thread->written_ns,
                                             .mutex = read->locking_mutex,
                                             .activity = read->released ? SIGHT_ACTIVITY_BLOCKED : runnable,
                                             .counted = true };
}

static void name_unseen_wait(struct sight_ledger *ledger, struct sight_crew_member *thread)
{
    if (thread->wait.generation != ledger->stream->generation)
        thread->wait.stack = sight_namer_stack(&ledger->namer, &thread->raw, thread->read_ns).stack;
    thread->wait.generation = ledger->stream->generation;
}

void sight_ledger_list_threads(struct sight_ledger *ledger, uint64_t now_ns)
{
    struct sight_vm *vm = ledger->stream->target->vm;
    bool first = !ledger->crew.last_serial;
    if (!sight_vm_list_threads(vm, &ledger->list))
        return;
    ledger->listed_ns = now_ns;
    SIGHT_EACH (read, &ledger->list.threads) {
        struct sight_crew_member *thread =
            read->ended ? NULL : sight_crew_find_listed(&ledger->crew, read, now_ns, first);
        if (!thread)
            continue;
        thread->seen_ns = now_ns;
        thread->unseen |= first;
        thread->parked = !read->native;
        if (!ledger->setup->options.on_cpu && (first || thread->parked)) {
            read_unseen_wait(ledger, thread);
            name_unseen_wait(ledger, thread);
        }
    }
}

static void forget_wait(const struct sight_ledger *ledger, const struct sight_crew_member *thread)
{
    struct sight_bpf_key key = { ledger->cookie, thread->listed.vm.address };
    if (sight_crew_at(&ledger->crew, key.thread) == thread)
        bpf_map_delete_elem(ledger->setup->waits_fd, &key);
}

// ---- Events

static void write_event(struct sight_ledger *ledger, struct sight_crew_member *thread,
                        struct sight_event event)
{
    event.kind = SIGHT_EVENT_TIME;
    event.thread = thread->listed.serial;
    thread->spent_ns += event.duration_ns;
    sight_stream_thread(ledger->stream, &thread->listed);
    sight_writer_event(ledger->stream->writer, &event);
}

// Drops the sightings from before the spell, and counts those within it, which then come first.
static size_t gather_sightings(struct sight_crew_member *thread, uint64_t from_ns, uint64_t until_ns)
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
static void write_wait(struct sight_ledger *ledger, struct sight_crew_member *thread, uint64_t until_ns,
                       double times, sight_id lock_owner)
{
    struct sight_crew_wait *wait = &thread->wait;
    uint64_t from_ns = SIGHT_MAX(wait->from_ns, thread->written_ns);
    if (until_ns <= from_ns)
        return;
    thread->written_ns = until_ns;
    uint64_t length_ns = until_ns - from_ns;
    size_t sightings = gather_sightings(thread, from_ns, until_ns);
    uint64_t queued_ns = wait->activity == SIGHT_ACTIVITY_READY || wait->counted_queued ? length_ns : 0;
    if (sightings && wait->activity == SIGHT_ACTIVITY_BLOCKED && !queued_ns)
        queued_ns = SIGHT_MIN(length_ns, SIGHT_MAX(until_ns - thread->sightings.items[0].time_ns,
                                                   sightings * ledger->interval_ns));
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
        write_event(ledger, thread, event);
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
        write_event(ledger, thread, event);
    wait->counted_queued = true;
}

// ---- Samples

static enum sight_activity find_activity(const struct sight_bpf_sample *sample)
{
    switch (sample->standing) {
    case SIGHT_BPF_COLLECTING:
        // The other Ractors sleep at the collector's barrier with their GVLs.
        return sample->interrupted ? SIGHT_ACTIVITY_GC : SIGHT_ACTIVITY_HOLDING;
    case SIGHT_BPF_HOLDING:
        return SIGHT_ACTIVITY_HOLDING;
    case SIGHT_BPF_QUEUED:
        return sample->is_wait ? SIGHT_ACTIVITY_READY : SIGHT_ACTIVITY_NATIVE;
    default:
        return sample->interrupted ? SIGHT_ACTIVITY_NATIVE : SIGHT_ACTIVITY_BLOCKED;
    }
}

static sight_id name_sample(struct sight_ledger *ledger, const struct sight_bpf_sample *sample)
{
    struct sight_named_stack named = sight_namer_sample(&ledger->namer, sample);
    if (!named.stack && named.unknown_frames)
        ++*(sample->unreadable ? &ledger->unreadable : &ledger->unnamed);
    return named.stack;
}

// The kernel's first word of a thread tells when its unseen wait ended, or else when it started.
static void meet(struct sight_ledger *ledger, struct sight_crew_member *thread,
                 const struct sight_bpf_sample *sample)
{
    struct sight_roster_thread *listed = &thread->listed;
    if (!listed->tid) {
        listed->tid = (pid_t)sample->tid;
        if (listed->started_ns)
            listed->started_ns =
                SIGHT_MIN(listed->started_ns, SIGHT_MAX(sample->bound_ns, ledger->crew.flushed_ns));
        listed->written_into = 0;
    }
    if (thread->unseen && !ledger->setup->options.on_cpu && sample->bound_ns > thread->written_ns) {
        name_unseen_wait(ledger, thread);
        write_wait(ledger, thread, sample->bound_ns, 1, 0);
    }
    thread->unseen = false;
}

static void adopt_wait(struct sight_ledger *ledger, struct sight_crew_member *thread,
                       const struct sight_bpf_sample *sample)
{
    if (thread->wait.from_ns != sample->from_ns)
        thread->wait =
            (struct sight_crew_wait){ .from_ns = sample->from_ns,
                                      .mutex =
                                          find_activity(sample) == SIGHT_ACTIVITY_BLOCKED ? sample->mutex : 0,
                                      .activity = find_activity(sample) };
    if (thread->wait.generation != ledger->stream->generation)
        thread->wait.stack = name_sample(ledger, sample);
    thread->wait.generation = ledger->stream->generation;
}

static void take_tick(struct sight_ledger *ledger, struct sight_crew_member *thread,
                      const struct sight_bpf_sample *sample)
{
    struct sight_stream *stream = ledger->stream;
    sight_id stack = name_sample(ledger, sample);
    uint64_t from_ns = SIGHT_EXCESS(sample->until_ns, sample->wall_ns);
    write_event(ledger, thread,
                (struct sight_event){
                    .time_ns = SIGHT_MAX(SIGHT_MAX(from_ns, sample->from_ns), stream->process.started_ns),
                    .duration_ns = sample->wall_ns,
                    .weight = sample->cpu_ns,
                    .samples = stack != 0,
                    .stack = stack,
                    .activity = (uint8_t)find_activity(sample) });
    stream->usage.ticks++;
    stream->usage.tick_span_ns += sample->cpu_ns;
    struct sight_gvl_holder sighting = { sample->until_ns, thread->listed.serial, stack };
    for (size_t i = 0; i < SIGHT_MIN(sample->waiter_count, (size_t)SIGHT_BPF_WAITERS); i++) {
        struct sight_crew_member *waiter = sight_crew_at(&ledger->crew, sample->waiters[i]);
        // It has started since the last list, and the kernel has said nothing of it yet.
        struct sight_vm_thread read;
        if (!waiter && sight_vm_read_thread(stream->target->vm, sample->waiters[i], &read) &&
            (waiter = sight_crew_find(&ledger->crew, read.address, read.object, sample->until_ns)))
            waiter->seen_ns = sample->until_ns;
        if (waiter && waiter != thread)
            (void)SIGHT_PUSH(&waiter->sightings, sighting);
    }
}

void sight_ledger_take_start(struct sight_ledger *ledger, const struct sight_bpf_start *start)
{
    sight_crew_take_start(&ledger->crew, start);
}

void sight_ledger_take(struct sight_ledger *ledger, const struct sight_bpf_sample *sample)
{
    struct sight_vm *vm = ledger->stream->target->vm;
    struct sight_crew_member *thread = sight_crew_find_sampled(&ledger->crew, sample);
    if (!thread)
        return;
    struct sight_vm_thread read;
    if (!thread->listed.tid && sight_vm_read_thread(vm, sample->key.thread, &read) &&
        read.object == sample->object && read.ractor == sample->ractor) {
        thread->listed.vm = read;
        thread->listed.written_into = 0;
        sight_roster_read_ractor_name(vm, &thread->listed);
    }
    thread->seen_ns = SIGHT_MAX(thread->seen_ns, sample->until_ns);
    ledger->stream->samples++;
    meet(ledger, thread, sample);
    if (!sample->is_wait) {
        take_tick(ledger, thread, sample);
        return;
    }
    adopt_wait(ledger, thread, sample);
    uint64_t length_ns = SIGHT_MAX(sample->until_ns - sample->from_ns, 1);
    write_wait(ledger, thread, sample->until_ns, (double)sample->wall_ns / (double)length_ns, 0);
}

// ---- Flushes

static const struct sight_bpf_sample *look_up_wait(struct sight_ledger *ledger,
                                                   const struct sight_crew_member *thread)
{
    struct sight_bpf_key key = { ledger->cookie, thread->listed.vm.address };
    struct sight_bpf_sample *sample = &ledger->setup->wait->sample;
    bool found = bpf_map_lookup_elem(ledger->setup->waits_fd, &key, sample) == 0 &&
                 sample->key.thread == key.thread && sample->object == thread->listed.vm.object &&
                 !sight_member_began_before(thread, sample->new_ns);
    if (!found || sample->until_ns || sample->from_ns == thread->wait.from_ns)
        return found ? sample : NULL;
    // The kernel may have begun another wait under the copy, which a second copy would show.
    uint64_t from_ns = sample->from_ns;
    struct sight_bpf_sample *again = &ledger->setup->wait[1].sample;
    found = bpf_map_lookup_elem(ledger->setup->waits_fd, &key, again) == 0;
    return found && again->from_ns == from_ns && !again->until_ns ? sample : NULL;
}

static sight_id find_lock_owner(const struct sight_ledger *ledger, const struct sight_crew_member *thread)
{
    sight_addr mutex = thread->wait.mutex;
    const struct sight_crew_member *owner =
        mutex ? sight_crew_at(&ledger->crew, sight_vm_mutex_owner(ledger->stream->target->vm, mutex)) : NULL;
    return owner && owner != thread ? owner->listed.serial : 0;
}

// Compaction may have moved what the kernel copied at the start of a long wait.
static void rename_wait(struct sight_ledger *ledger, struct sight_crew_member *thread,
                        const struct sight_bpf_sample *sample)
{
    struct sight_named_stack named = sight_namer_sample(&ledger->namer, sample);
    if (named.unknown_frames &&
        sight_vm_sample_stack(ledger->stream->target->vm, thread->listed.vm.ec, &thread->raw))
        named = sight_namer_stack(&ledger->namer, &thread->raw, sight_now_ns());
    thread->wait.stack = named.stack;
    thread->wait.generation = ledger->stream->generation;
}

static void write_lasting_wait(struct sight_ledger *ledger, struct sight_crew_member *thread, uint64_t now_ns)
{
    const struct sight_bpf_sample *sample = look_up_wait(ledger, thread);
    if (sample)
        meet(ledger, thread, sample);
    if (thread->parked) {
        // All its time that the kernel has not seen goes to where it stands now.
        uint64_t alive_ns =
            now_ns - SIGHT_MIN(now_ns, SIGHT_MAX(ledger->crew.flushed_ns, thread->listed.started_ns));
        thread->wait.from_ns = thread->written_ns = now_ns - SIGHT_EXCESS(alive_ns, thread->spent_ns);
        name_unseen_wait(ledger, thread);
    } else if (thread->unseen) {
        if (thread->wait.generation != ledger->stream->generation && thread->seen_ns == now_ns)
            read_unseen_wait(ledger, thread);
        name_unseen_wait(ledger, thread);
    } else if (!sample || sample->until_ns || sample->from_ns + ledger->interval_ns > now_ns) {
        return;
    } else if (thread->wait.from_ns != sample->from_ns) {
        adopt_wait(ledger, thread, sample);
    } else if (thread->wait.generation != ledger->stream->generation) {
        rename_wait(ledger, thread, sample);
    }
    write_wait(ledger, thread, now_ns, 1, find_lock_owner(ledger, thread));
}

void sight_ledger_flush(struct sight_ledger *ledger, uint64_t now_ns, bool last)
{
    bool listed = ledger->listed_ns == now_ns;
    SIGHT_EACH (entry, &ledger->crew.members) {
        struct sight_crew_member *thread = *entry;
        bool ended = thread->replaced || (listed && thread->seen_ns < now_ns);
        sight_member_confirm_name(thread, ledger->listed_ns);
        if (!ended && !ledger->setup->options.on_cpu)
            write_lasting_wait(ledger, thread, now_ns);
        // Their stacks may not outlive this flush.
        thread->sightings.count = thread->spent_ns = 0;
        if (ended || last) {
            thread->listed.ended_ns = SIGHT_MAX(thread->seen_ns, thread->written_ns);
            thread->listed.written_into = 0;
        }
        sight_stream_thread(ledger->stream, &thread->listed);
    }
    SIGHT_EACH (thread, &ledger->crew.members) {
        if ((*thread)->listed.ended_ns)
            forget_wait(ledger, *thread);
    }
    sight_crew_drop_ended(&ledger->crew);
    sight_writer_loss(ledger->stream->writer, LOSS_UNREADABLE, ledger->unreadable);
    sight_writer_loss(ledger->stream->writer, LOSS_ENDED, ledger->unnamed);
    ledger->unreadable = ledger->unnamed = 0;
    ledger->crew.flushed_ns = now_ns;
}

struct sight_ledger *sight_ledger_create(struct sight_stream *stream, const struct sight_ledger_setup *setup,
                                         uint64_t cookie)
{
    struct sight_ledger *ledger = malloc(sizeof *ledger);
    if (!ledger)
        return NULL;
    *ledger = (struct sight_ledger){ .stream = stream,
                                     .setup = setup,
                                     .cookie = cookie,
                                     .interval_ns = SIGHT_SECOND / setup->options.rate_hz };
    sight_crew_init(&ledger->crew, stream->target->vm, stream->process.started_ns);
    if (!sight_namer_init(&ledger->namer, stream, setup->options.capture, &setup->kernel)) {
        sight_ledger_destroy(ledger);
        return NULL;
    }
    sight_ledger_list_threads(ledger, ledger->crew.flushed_ns);
    return ledger;
}

void sight_ledger_destroy(struct sight_ledger *ledger)
{
    if (!ledger)
        return;
    SIGHT_EACH (thread, &ledger->crew.members)
        forget_wait(ledger, *thread);
    sight_crew_deinit(&ledger->crew);
    SIGHT_FREE(&ledger->list.threads);
    sight_namer_deinit(&ledger->namer);
    free(ledger);
}
