#include "bpf/ledger.h"

#include <bpf/bpf.h>
#include <string.h>

#include "base/clock.h"

#define LOSS_UNREADABLE "a stack could not be read"
#define LOSS_ENDED "the process ended before a stack was named"

// A tick that found the thread in the GVL's queue.
struct sighting {
    uint64_t time_ns;
    sight_id holder, stack;
};

struct wait {
    uint64_t from_ns;
    sight_addr mutex;
    enum sight_activity activity;
    sight_id stack;
    uint32_t generation;          // of `stack`
    bool counted, counted_queued; // as a wait begun
};

struct thread {
    struct sight_roster_thread listed;
    // What the last list called it. That stands only if no other thread turns out to have started there.
    char unconfirmed_name[SIGHT_ROSTER_NAME_BYTES];
    uint64_t named_ns;   // when it had `listed.name`
    uint64_t begun_ns;   // when it was first known to have begun its block; 0 until then
    bool replaced;       // a later thread has its address
    uint64_t seen_ns;    // when it was last known to be alive
    uint64_t written_ns; // no wait before this is still to be written
    uint64_t spent_ns;   // wall time written since the last flush
    struct wait wait;
    // The kernel sees no wait that began before the recording, nor one of a thread parked under M:N.
    bool unseen, parked;
    struct sight_raw_stack raw;
    uint64_t read_ns;
    SIGHT_ARRAY(struct sighting) sightings;
};

struct entry {
    sight_addr address;
    struct thread *thread; // the latest there
};

struct sight_ledger {
    struct sight_stream *stream;
    const struct sight_ledger_setup *setup;
    struct sight_namer namer;
    SIGHT_ARRAY(struct thread *) threads;
    struct sight_table by_address;
    struct sight_vm_threads list;
    struct sight_raw_stack raw;
    uint64_t cookie, interval_ns, flushed_ns, listed_ns;
    uint64_t unreadable, unnamed; // samples lost since the last flush
    uint32_t last_serial;
};

// ---- Threads

static struct thread *thread_at(const struct sight_ledger *ledger, sight_addr address)
{
    sight_id id = ledger->by_address.last ? sight_table_find(&ledger->by_address, &address) : 0;
    return id ? ((const struct entry *)sight_table_row(&ledger->by_address, id))->thread : NULL;
}

static void index_thread(struct sight_ledger *ledger, struct thread *thread)
{
    struct entry *entry = sight_table_upsert(&ledger->by_address, &thread->listed.vm.address);
    if (entry)
        entry->thread = thread;
}

static void retire(struct sight_ledger *ledger, struct thread *thread, uint64_t by_ns)
{
    struct entry *entry = sight_table_upsert(&ledger->by_address, &thread->listed.vm.address);
    if (entry)
        entry->thread = NULL;
    thread->replaced = true;
    thread->seen_ns = SIGHT_MIN(thread->seen_ns, by_ns);
}

// A thread that had run no frame at `new_ns` is not one that had begun before, whatever its addresses.
static bool began_before(const struct thread *thread, uint64_t new_ns)
{
    return thread->begun_ns && thread->begun_ns < new_ns;
}

static void note_begun(struct thread *thread, uint64_t time_ns)
{
    if (!thread->begun_ns || time_ns < thread->begun_ns)
        thread->begun_ns = time_ns;
}

// A thread keeps the last name that it had.
static void set_name(struct thread *thread, const char *name, uint64_t time_ns)
{
    if (!name[0] || time_ns < thread->named_ns)
        return;
    thread->named_ns = time_ns;
    char kept[sizeof thread->listed.name];
    sight_vm_cut_text(name, kept, sizeof kept);
    if (strcmp(kept, thread->listed.name) != 0) {
        memcpy(thread->listed.name, kept, sizeof kept);
        thread->listed.written_into = 0;
    }
}

// A new thread can get the address of one that has ended. NULL when out of memory.
static struct thread *find_thread(struct sight_ledger *ledger, sight_addr address, sight_addr object,
                                  uint64_t started_ns)
{
    struct thread *thread = thread_at(ledger, address);
    if (thread && thread->listed.vm.object == object)
        return thread;
    if (thread)
        retire(ledger, thread, started_ns);
    thread = calloc(1, sizeof *thread);
    if (!thread || !SIGHT_PUSH(&ledger->threads, thread)) {
        free(thread);
        return NULL;
    }
    thread->listed = (struct sight_roster_thread){ .vm = { .address = address, .object = object },
                                                   .serial = ++ledger->last_serial,
                                                   .started_ns = started_ns };
    thread->written_ns = ledger->flushed_ns;
    index_thread(ledger, thread);
    return thread;
}

static void read_unseen_wait(struct sight_ledger *ledger, struct thread *thread)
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
    thread->wait = (struct wait){ .from_ns = thread->written_ns,
                                  .mutex = read->locking_mutex,
                                  .activity = read->released ? SIGHT_ACTIVITY_BLOCKED : runnable,
                                  .counted = true };
}

static void name_unseen_wait(struct sight_ledger *ledger, struct thread *thread)
{
    if (thread->wait.generation != ledger->stream->generation)
        thread->wait.stack = sight_namer_stack(&ledger->namer, &thread->raw, thread->read_ns).stack;
    thread->wait.generation = ledger->stream->generation;
}

// The kernel has yet to tell of a thread without frames, which may stand in the place of the one known here.
static void adopt_listed(struct sight_ledger *ledger, struct thread *thread,
                         const struct sight_vm_thread *read, bool first)
{
    struct sight_vm *vm = ledger->stream->target->vm;
    char name[sizeof thread->listed.name];
    sight_vm_thread_name(vm, read, name, sizeof name);
    bool news = !thread->begun_ns || (name[0] && strcmp(name, thread->listed.name) != 0);
    bool has_frames = news && sight_vm_sample_stack(vm, read->ec, &ledger->raw) && ledger->raw.frames.count;
    if (has_frames)
        note_begun(thread, sight_now_ns());
    if (first)
        set_name(thread, name, ledger->listed_ns);
    else if (has_frames || !thread->begun_ns)
        memcpy(thread->unconfirmed_name, name, sizeof name);
    if (!thread->listed.vm.ractor)
        thread->listed.written_into = 0;
    thread->listed.vm = *read;
    sight_roster_read_ractor_name(vm, &thread->listed);
}

void sight_ledger_list_threads(struct sight_ledger *ledger, uint64_t now_ns)
{
    struct sight_vm *vm = ledger->stream->target->vm;
    bool first = !ledger->last_serial;
    if (!sight_vm_list_threads(vm, &ledger->list))
        return;
    ledger->listed_ns = now_ns;
    SIGHT_EACH (read, &ledger->list.threads) {
        struct thread *known = thread_at(ledger, read->address);
        if (known && !read->ended && known->listed.vm.ractor && known->listed.vm.ractor != read->ractor)
            retire(ledger, known, now_ns);
        struct thread *thread =
            read->ended ? NULL : find_thread(ledger, read->address, read->object, first ? 0 : now_ns);
        if (!thread)
            continue;
        adopt_listed(ledger, thread, read, first);
        thread->seen_ns = now_ns;
        thread->unseen |= first;
        thread->parked = !read->native;
        if (!ledger->setup->options.on_cpu && (first || thread->parked)) {
            read_unseen_wait(ledger, thread);
            name_unseen_wait(ledger, thread);
        }
    }
}

static void destroy_thread(const struct sight_ledger *ledger, struct thread *thread)
{
    struct sight_bpf_key key = { ledger->cookie, thread->listed.vm.address };
    if (thread_at(ledger, key.thread) == thread)
        bpf_map_delete_elem(ledger->setup->waits_fd, &key);
    sight_raw_stack_deinit(&thread->raw);
    SIGHT_FREE(&thread->sightings);
    free(thread);
}

// ---- Events

static void write_event(struct sight_ledger *ledger, struct thread *thread, struct sight_event event)
{
    event.kind = SIGHT_EVENT_TIME;
    event.thread = thread->listed.serial;
    thread->spent_ns += event.duration_ns;
    sight_stream_thread(ledger->stream, &thread->listed);
    sight_writer_event(ledger->stream->writer, &event);
}

// Drops the sightings from before the spell, and counts those within it, which then come first.
static size_t gather_sightings(struct thread *thread, uint64_t from_ns, uint64_t until_ns)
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

// Shares the time among the holders that were seen.
static void write_queued(struct sight_ledger *ledger, struct thread *thread, struct sight_event event,
                         size_t count)
{
    uint64_t total_ns = event.duration_ns;
    event.activity = SIGHT_ACTIVITY_READY;
    event.lock = event.cause_thread = 0;
    if (!count)
        write_event(ledger, thread, event);
    for (size_t i = 0, end = 0; i < count; i = end) {
        const struct sighting *seen = thread->sightings.items;
        while (end < count && seen[end].holder == seen[i].holder && seen[end].stack == seen[i].stack)
            end++;
        event.duration_ns = total_ns * end / count - total_ns * i / count;
        event.cause_thread = seen[i].holder;
        event.cause_stack = seen[i].stack;
        write_event(ledger, thread, event);
        event.time_ns += event.duration_ns;
        event.count = event.samples = 0;
    }
}

// Writes the thread's wait up to `until_ns`, as if it had happened `times` times.
static void write_wait(struct sight_ledger *ledger, struct thread *thread, uint64_t until_ns, double times,
                       sight_id lock_owner)
{
    struct wait *wait = &thread->wait;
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
    write_queued(ledger, thread, event, sightings);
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
static void meet(struct sight_ledger *ledger, struct thread *thread, const struct sight_bpf_sample *sample)
{
    struct sight_roster_thread *listed = &thread->listed;
    if (!listed->tid) {
        listed->tid = (pid_t)sample->tid;
        if (listed->started_ns)
            listed->started_ns =
                SIGHT_MIN(listed->started_ns, SIGHT_MAX(sample->bound_ns, ledger->flushed_ns));
        listed->written_into = 0;
    }
    if (thread->unseen && !ledger->setup->options.on_cpu && sample->bound_ns > thread->written_ns) {
        name_unseen_wait(ledger, thread);
        write_wait(ledger, thread, sample->bound_ns, 1, 0);
    }
    thread->unseen = false;
}

static void adopt_wait(struct sight_ledger *ledger, struct thread *thread,
                       const struct sight_bpf_sample *sample)
{
    if (thread->wait.from_ns != sample->from_ns)
        thread->wait =
            (struct wait){ .from_ns = sample->from_ns,
                           .mutex = find_activity(sample) == SIGHT_ACTIVITY_BLOCKED ? sample->mutex : 0,
                           .activity = find_activity(sample) };
    if (thread->wait.generation != ledger->stream->generation)
        thread->wait.stack = name_sample(ledger, sample);
    thread->wait.generation = ledger->stream->generation;
}

static void take_tick(struct sight_ledger *ledger, struct thread *thread,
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
    struct sighting sighting = { sample->until_ns, thread->listed.serial, stack };
    for (size_t i = 0; i < SIGHT_MIN(sample->waiter_count, (size_t)SIGHT_BPF_WAITERS); i++) {
        struct thread *waiter = thread_at(ledger, sample->waiters[i]);
        // It has started since the last list, and the kernel has said nothing of it yet.
        struct sight_vm_thread read;
        if (!waiter && sight_vm_read_thread(stream->target->vm, sample->waiters[i], &read) &&
            (waiter = find_thread(ledger, read.address, read.object, sample->until_ns)))
            waiter->seen_ns = sample->until_ns;
        if (waiter && waiter != thread)
            (void)SIGHT_PUSH(&waiter->sightings, sighting);
    }
}

void sight_ledger_take_start(struct sight_ledger *ledger, const struct sight_bpf_start *start)
{
    struct thread *thread = thread_at(ledger, start->key.thread);
    if (!thread)
        return;
    thread->unconfirmed_name[0] = '\0';
    if (began_before(thread, start->time_ns))
        retire(ledger, thread, start->time_ns);
    else
        note_begun(thread, start->time_ns);
}

static struct thread *find_sampled_thread(struct sight_ledger *ledger, const struct sight_bpf_sample *sample)
{
    struct thread *known = thread_at(ledger, sample->key.thread);
    if (known && began_before(known, sample->new_ns))
        retire(ledger, known, sample->new_ns);
    struct thread *thread = find_thread(ledger, sample->key.thread, sample->object, sample->until_ns);
    // Whoever was seen in the GVL's queue since the earlier thread ended was this one.
    if (thread && known && thread != known) {
        SIGHT_EACH (sighting, &known->sightings)
            (void)SIGHT_PUSH(&thread->sightings, *sighting);
    }
    return thread;
}

void sight_ledger_take(struct sight_ledger *ledger, const struct sight_bpf_sample *sample)
{
    struct sight_vm *vm = ledger->stream->target->vm;
    struct thread *thread = find_sampled_thread(ledger, sample);
    if (!thread)
        return;
    struct sight_vm_thread read;
    if (!thread->listed.tid && sight_vm_read_thread(vm, sample->key.thread, &read) &&
        read.object == sample->object && read.ractor == sample->ractor) {
        thread->listed.vm = read;
        thread->listed.written_into = 0;
        sight_roster_read_ractor_name(vm, &thread->listed);
    }
    uint64_t taken_ns = sample->is_wait ? sample->from_ns : sample->until_ns;
    // A wait without frames may be the last of an earlier thread, and have ended late.
    if (sample->depth || !thread->begun_ns)
        set_name(thread, sample->name, taken_ns);
    if (sample->depth)
        note_begun(thread, taken_ns);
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

static const struct sight_bpf_sample *look_up_wait(struct sight_ledger *ledger, const struct thread *thread)
{
    struct sight_bpf_key key = { ledger->cookie, thread->listed.vm.address };
    struct sight_bpf_sample *sample = &ledger->setup->wait->sample;
    bool found = bpf_map_lookup_elem(ledger->setup->waits_fd, &key, sample) == 0 &&
                 sample->key.thread == key.thread && sample->object == thread->listed.vm.object &&
                 !began_before(thread, sample->new_ns);
    if (!found || sample->until_ns || sample->from_ns == thread->wait.from_ns)
        return found ? sample : NULL;
    // The kernel may have begun another wait under the copy, which a second copy would show.
    uint64_t from_ns = sample->from_ns;
    struct sight_bpf_sample *again = &ledger->setup->wait[1].sample;
    found = bpf_map_lookup_elem(ledger->setup->waits_fd, &key, again) == 0;
    return found && again->from_ns == from_ns && !again->until_ns ? sample : NULL;
}

static sight_id find_lock_owner(const struct sight_ledger *ledger, const struct thread *thread)
{
    sight_addr mutex = thread->wait.mutex;
    const struct thread *owner =
        mutex ? thread_at(ledger, sight_vm_mutex_owner(ledger->stream->target->vm, mutex)) : NULL;
    return owner && owner != thread ? owner->listed.serial : 0;
}

// Compaction may have moved what the kernel copied at the start of a long wait.
static void rename_wait(struct sight_ledger *ledger, struct thread *thread,
                        const struct sight_bpf_sample *sample)
{
    struct sight_named_stack named = sight_namer_sample(&ledger->namer, sample);
    if (named.unknown_frames &&
        sight_vm_sample_stack(ledger->stream->target->vm, thread->listed.vm.ec, &thread->raw))
        named = sight_namer_stack(&ledger->namer, &thread->raw, sight_now_ns());
    thread->wait.stack = named.stack;
    thread->wait.generation = ledger->stream->generation;
}

static void write_lasting_wait(struct sight_ledger *ledger, struct thread *thread, uint64_t now_ns)
{
    const struct sight_bpf_sample *sample = look_up_wait(ledger, thread);
    if (sample)
        meet(ledger, thread, sample);
    if (thread->parked) {
        // All its time that the kernel has not seen goes to where it stands now.
        uint64_t alive_ns =
            now_ns - SIGHT_MIN(now_ns, SIGHT_MAX(ledger->flushed_ns, thread->listed.started_ns));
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
    SIGHT_EACH (entry, &ledger->threads) {
        struct thread *thread = *entry;
        bool ended = thread->replaced || (listed && thread->seen_ns < now_ns);
        if (!thread->replaced)
            set_name(thread, thread->unconfirmed_name, ledger->listed_ns);
        thread->unconfirmed_name[0] = '\0';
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
    size_t kept = 0;
    SIGHT_EACH (thread, &ledger->threads) {
        if ((*thread)->listed.ended_ns)
            destroy_thread(ledger, *thread);
        else
            ledger->threads.items[kept++] = *thread;
    }
    ledger->threads.count = kept;
    sight_table_clear(&ledger->by_address);
    SIGHT_EACH (thread, &ledger->threads)
        index_thread(ledger, *thread);
    sight_writer_loss(ledger->stream->writer, LOSS_UNREADABLE, ledger->unreadable);
    sight_writer_loss(ledger->stream->writer, LOSS_ENDED, ledger->unnamed);
    ledger->unreadable = ledger->unnamed = 0;
    ledger->flushed_ns = now_ns;
}

struct sight_ledger *sight_ledger_create(struct sight_stream *stream, const struct sight_ledger_setup *setup,
                                         uint64_t cookie)
{
    struct sight_ledger *ledger = malloc(sizeof *ledger);
    if (!ledger)
        return NULL;
    *ledger = (struct sight_ledger){ .stream = stream,
                                     .setup = setup,
                                     .by_address = SIGHT_TABLE(struct entry, sizeof(sight_addr)),
                                     .cookie = cookie,
                                     .interval_ns = SIGHT_SECOND / setup->options.rate_hz,
                                     .flushed_ns = stream->process.started_ns };
    if (!sight_namer_init(&ledger->namer, stream, setup->options.capture, &setup->kernel)) {
        sight_ledger_destroy(ledger);
        return NULL;
    }
    sight_ledger_list_threads(ledger, ledger->flushed_ns);
    return ledger;
}

void sight_ledger_destroy(struct sight_ledger *ledger)
{
    if (!ledger)
        return;
    SIGHT_EACH (thread, &ledger->threads)
        destroy_thread(ledger, *thread);
    SIGHT_FREE(&ledger->threads);
    SIGHT_FREE(&ledger->list.threads);
    sight_raw_stack_deinit(&ledger->raw);
    sight_table_deinit(&ledger->by_address);
    sight_namer_deinit(&ledger->namer);
    free(ledger);
}
