#include "attach/bpf/identity.h"

#include <string.h>

#include "base/clock.h"

static void retire(struct sight_bpf_thread *thread, uint64_t by_ns)
{
    thread->known.replaced = true;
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

static void set_name(struct sight_bpf_thread *thread, const char *name, uint64_t time_ns)
{
    if (!name[0] || time_ns < thread->named_ns)
        return;
    thread->named_ns = time_ns;
    sight_known_thread_rename(&thread->known, name);
}

struct sight_bpf_thread *sight_bpf_threads_find(struct sight_bpf_threads *threads, sight_addr address,
                                                sight_addr object, uint64_t started_ns)
{
    struct sight_bpf_thread *earlier = sight_thread_table_find(&threads->table, address);
    struct sight_bpf_thread *thread = sight_thread_table_add(&threads->table, address, object, started_ns);
    if (earlier && earlier != thread)
        retire(earlier, started_ns);
    if (thread && thread != earlier)
        thread->written_ns = threads->flushed_ns;
    return thread;
}

// The kernel has yet to tell of a thread without frames, which may stand in the place of the one known here.
static void adopt_listed(struct sight_bpf_threads *threads, struct sight_bpf_thread *thread,
                         const struct sight_vm_thread *read, uint64_t now_ns, bool first)
{
    struct sight_vm *vm = threads->table.vm;
    char name[sizeof thread->known.name];
    sight_vm_thread_name(vm, read, name, sizeof name);
    bool news = !thread->begun_ns || (name[0] && strcmp(name, thread->known.name) != 0);
    bool has_frames = news && sight_vm_sample_stack(vm, read->ec, &threads->raw) && threads->raw.frames.count;
    if (has_frames)
        note_begun(thread, sight_now_ns());
    if (first)
        set_name(thread, name, now_ns);
    else if (has_frames || !thread->begun_ns)
        memcpy(thread->unconfirmed_name, name, sizeof name);
    if (!thread->known.vm.ractor)
        thread->known.written_into = 0;
    thread->known.vm = *read;
    sight_known_thread_name_ractor(&thread->known, vm);
}

struct sight_bpf_thread *sight_bpf_threads_find_listed(struct sight_bpf_threads *threads,
                                                       const struct sight_vm_thread *read, uint64_t now_ns,
                                                       bool first_list)
{
    struct sight_bpf_thread *earlier = sight_thread_table_find(&threads->table, read->address);
    if (earlier && earlier->known.vm.ractor && earlier->known.vm.ractor != read->ractor)
        retire(earlier, now_ns);
    struct sight_bpf_thread *thread =
        sight_bpf_threads_find(threads, read->address, read->object, first_list ? 0 : now_ns);
    if (thread)
        adopt_listed(threads, thread, read, now_ns, first_list);
    return thread;
}

struct sight_bpf_thread *sight_bpf_threads_find_sampled(struct sight_bpf_threads *threads,
                                                        const struct sight_bpf_sample *sample)
{
    struct sight_bpf_thread *earlier = sight_thread_table_find(&threads->table, sample->key.thread);
    if (earlier && sight_bpf_thread_began_before(earlier, sample->new_ns))
        retire(earlier, sample->new_ns);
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
    if (earlier && thread != earlier) {
        SIGHT_EACH (sighting, &earlier->sightings)
            (void)SIGHT_PUSH(&thread->sightings, *sighting);
    }
    return thread;
}

void sight_bpf_threads_take_start(struct sight_bpf_threads *threads, const struct sight_bpf_start *start)
{
    struct sight_bpf_thread *thread = sight_thread_table_find(&threads->table, start->key.thread);
    if (!thread)
        return;
    thread->unconfirmed_name[0] = '\0';
    if (sight_bpf_thread_began_before(thread, start->time_ns))
        retire(thread, start->time_ns);
    else
        note_begun(thread, start->time_ns);
}

void sight_bpf_thread_confirm_name(struct sight_bpf_thread *thread, uint64_t listed_ns)
{
    if (!thread->known.replaced)
        set_name(thread, thread->unconfirmed_name, listed_ns);
    thread->unconfirmed_name[0] = '\0';
}

static void deinit_thread(struct sight_known_thread *known)
{
    struct sight_bpf_thread *thread = (struct sight_bpf_thread *)known;
    sight_raw_stack_deinit(&thread->raw);
    SIGHT_FREE(&thread->sightings);
}

void sight_bpf_threads_init(struct sight_bpf_threads *threads, struct sight_vm *vm, uint64_t started_ns)
{
    *threads = (struct sight_bpf_threads){ .flushed_ns = started_ns };
    sight_thread_table_init(&threads->table, vm, sizeof(struct sight_bpf_thread), deinit_thread);
}

void sight_bpf_threads_deinit(struct sight_bpf_threads *threads)
{
    sight_thread_table_deinit(&threads->table);
    sight_raw_stack_deinit(&threads->raw);
}
