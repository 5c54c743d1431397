#include "attach/bpf/identity.h"

#include <string.h>

#include "base/clock.h"

struct entry {
    sight_addr address;
    struct sight_bpf_thread *thread; // the latest there
};

struct sight_bpf_thread *sight_bpf_threads_at(const struct sight_bpf_threads *threads, sight_addr address)
{
    sight_id id = threads->by_address.last ? sight_table_find(&threads->by_address, &address) : 0;
    return id ? ((const struct entry *)sight_table_row(&threads->by_address, id))->thread : NULL;
}

static void index_thread(struct sight_bpf_threads *threads, struct sight_bpf_thread *thread)
{
    struct entry *entry = sight_table_upsert(&threads->by_address, &thread->listed.vm.address);
    if (entry)
        entry->thread = thread;
}

static void retire(struct sight_bpf_threads *threads, struct sight_bpf_thread *thread, uint64_t by_ns)
{
    struct entry *entry = sight_table_upsert(&threads->by_address, &thread->listed.vm.address);
    if (entry)
        entry->thread = NULL;
    thread->replaced = true;
    thread->seen_ns = SIGHT_MIN(thread->seen_ns, by_ns);
}

bool sight_bpf_thread_began_before(const struct sight_bpf_thread *thread, uint64_t new_ns)
{
    return thread->begun_ns && thread->begun_ns < new_ns;
}

static void note_begun(struct sight_bpf_thread *thread, uint64_t time_ns)
{
    if (!thread->begun_ns || time_ns < thread->begun_ns)
        thread->begun_ns = time_ns;
}

// A thread keeps the last name that it had.
static void set_name(struct sight_bpf_thread *thread, const char *name, uint64_t time_ns)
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

struct sight_bpf_thread *sight_bpf_threads_find(struct sight_bpf_threads *threads, sight_addr address,
                                                sight_addr object, uint64_t started_ns)
{
    struct sight_bpf_thread *thread = sight_bpf_threads_at(threads, address);
    if (thread && thread->listed.vm.object == object)
        return thread;
    if (thread)
        retire(threads, thread, started_ns);
    thread = calloc(1, sizeof *thread);
    if (!thread || !SIGHT_PUSH(&threads->members, thread)) {
        free(thread);
        return NULL;
    }
    thread->listed = (struct sight_known_thread){ .vm = { .address = address, .object = object },
                                                  .serial = ++threads->last_serial,
                                                  .started_ns = started_ns };
    thread->written_ns = threads->flushed_ns;
    index_thread(threads, thread);
    return thread;
}

// The kernel has yet to tell of a thread without frames, which may stand in the place of the one known here.
static void adopt_listed(struct sight_bpf_threads *threads, struct sight_bpf_thread *thread,
                         const struct sight_vm_thread *read, uint64_t now_ns, bool first)
{
    struct sight_vm *vm = threads->vm;
    char name[sizeof thread->listed.name];
    sight_vm_thread_name(vm, read, name, sizeof name);
    bool news = !thread->begun_ns || (name[0] && strcmp(name, thread->listed.name) != 0);
    bool has_frames = news && sight_vm_sample_stack(vm, read->ec, &threads->raw) && threads->raw.frames.count;
    if (has_frames)
        note_begun(thread, sight_now_ns());
    if (first)
        set_name(thread, name, now_ns);
    else if (has_frames || !thread->begun_ns)
        memcpy(thread->unconfirmed_name, name, sizeof name);
    if (!thread->listed.vm.ractor)
        thread->listed.written_into = 0;
    thread->listed.vm = *read;
    sight_thread_table_read_ractor_name(vm, &thread->listed);
}

struct sight_bpf_thread *sight_bpf_threads_find_listed(struct sight_bpf_threads *threads,
                                                       const struct sight_vm_thread *read, uint64_t now_ns,
                                                       bool first_list)
{
    struct sight_bpf_thread *known = sight_bpf_threads_at(threads, read->address);
    if (known && known->listed.vm.ractor && known->listed.vm.ractor != read->ractor)
        retire(threads, known, now_ns);
    struct sight_bpf_thread *thread =
        sight_bpf_threads_find(threads, read->address, read->object, first_list ? 0 : now_ns);
    if (thread)
        adopt_listed(threads, thread, read, now_ns, first_list);
    return thread;
}

struct sight_bpf_thread *sight_bpf_threads_find_sampled(struct sight_bpf_threads *threads,
                                                        const struct sight_bpf_sample *sample)
{
    struct sight_bpf_thread *known = sight_bpf_threads_at(threads, sample->key.thread);
    if (known && sight_bpf_thread_began_before(known, sample->new_ns))
        retire(threads, known, sample->new_ns);
    struct sight_bpf_thread *thread =
        sight_bpf_threads_find(threads, sample->key.thread, sample->object, sample->until_ns);
    if (!thread)
        return NULL;
    uint64_t taken_ns = sample->is_wait ? sample->from_ns : sample->until_ns;
    // A wait without frames may be the last of an earlier thread, and have ended late.
    if (sample->depth || !thread->begun_ns)
        set_name(thread, sample->name, taken_ns);
    if (sample->depth)
        note_begun(thread, taken_ns);
    // Whoever was seen in the GVL's queue since the earlier thread ended was this one.
    if (known && thread != known) {
        SIGHT_EACH (sighting, &known->sightings)
            (void)SIGHT_PUSH(&thread->sightings, *sighting);
    }
    return thread;
}

void sight_bpf_threads_take_start(struct sight_bpf_threads *threads, const struct sight_bpf_start *start)
{
    struct sight_bpf_thread *thread = sight_bpf_threads_at(threads, start->key.thread);
    if (!thread)
        return;
    thread->unconfirmed_name[0] = '\0';
    if (sight_bpf_thread_began_before(thread, start->time_ns))
        retire(threads, thread, start->time_ns);
    else
        note_begun(thread, start->time_ns);
}

void sight_bpf_thread_confirm_name(struct sight_bpf_thread *thread, uint64_t listed_ns)
{
    if (!thread->replaced)
        set_name(thread, thread->unconfirmed_name, listed_ns);
    thread->unconfirmed_name[0] = '\0';
}

static void destroy(struct sight_bpf_thread *thread)
{
    sight_raw_stack_deinit(&thread->raw);
    SIGHT_FREE(&thread->sightings);
    free(thread);
}

void sight_bpf_threads_drop_ended(struct sight_bpf_threads *threads)
{
    size_t kept = 0;
    SIGHT_EACH (thread, &threads->members) {
        if ((*thread)->listed.ended_ns)
            destroy(*thread);
        else
            threads->members.items[kept++] = *thread;
    }
    threads->members.count = kept;
    sight_table_clear(&threads->by_address);
    SIGHT_EACH (thread, &threads->members)
        index_thread(threads, *thread);
}

void sight_bpf_threads_init(struct sight_bpf_threads *threads, struct sight_vm *vm, uint64_t started_ns)
{
    *threads = (struct sight_bpf_threads){ .vm = vm,
                                           .by_address = SIGHT_TABLE(struct entry, sizeof(sight_addr)),
                                           .flushed_ns = started_ns };
}

void sight_bpf_threads_deinit(struct sight_bpf_threads *threads)
{
    SIGHT_EACH (thread, &threads->members)
        destroy(*thread);
    SIGHT_FREE(&threads->members);
    sight_table_deinit(&threads->by_address);
    sight_raw_stack_deinit(&threads->raw);
}
