#include "features/holders/walk.h"

#include <math.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/drain.h"
#include "features/holders/namer.h"
#include "features/memory/events.h"
#include "features/memory/heap.h"
#include "profile/holder_steps.h"

enum {
    COHORTS_PER_DOUBLING = 8, // the samples of one site and path are told apart by their age
    REPEATS_MAX = 3,
};

struct held {
    sight_id stack, path;
    uint64_t cohort;
    uint64_t objects, bytes;
    double ages_ns; // summed over the objects
    uint32_t clusters, last_cluster;
};

struct walker {
    struct sight_collector *collector;
    const struct sight_session *session;
    const struct sight_process_info *process;
    enum sight_walk_occasion occasion;
    struct sight_live_heap heap;
    struct sight_paths *paths;
    struct sight_table held;
    struct sight_buffer *result;
    struct sight_error *err;
};

static void count_sample(void *data, struct sight_sampled_object *sample)
{
    struct walker *walker = data;
    if (sample->born_ns < walker->session->started_ns || sample->born_ns > walker->process->started_ns ||
        !sight_session_wants(walker->session, sample->origin.thread, 0, 0))
        return;
    uint64_t age_ns = SIGHT_EXCESS(walker->process->started_ns, sample->born_ns);
    struct held key = {
        .stack = sight_place_ids(walker->collector->names, &sample->origin.place).stack,
        .path = sight_paths_stack_of(walker->paths, sight_graph_find(&walker->heap.graph, sample->object)),
        .cohort = (uint64_t)(COHORTS_PER_DOUBLING * log2(1 + (double)age_ns / (double)(100 * SIGHT_MS)))
    };
    struct held *held = sight_table_upsert(&walker->held, &key);
    if (!held)
        return;
    held->clusters += !held->objects || held->last_cluster != sample->cluster;
    held->last_cluster = sample->cluster;
    held->objects += sample->weight;
    held->bytes += sample->weight * sample->bytes;
    held->ages_ns += (double)sample->weight * (double)age_ns;
}

// Gives whether frames and threads hold much of it.
static bool write_held(struct walker *walker, struct sight_writer *writer)
{
    struct sight_catalog *catalog = &walker->collector->names->catalog;
    sight_heap_each_alive(count_sample, walker);
    uint64_t bytes[2] = { 0 }; // by whether they are transient
    for (sight_id id = 1; id <= walker->held.last; id++) {
        const struct held *held = sight_table_row(&walker->held, id);
        bytes[sight_path_is_transient(catalog, held->path)] += held->path ? held->bytes : 0;
        sight_writer_event(
            writer, &(struct sight_event){
                        .kind = SIGHT_EVENT_HELD,
                        .time_ns = walker->process->started_ns,
                        .stack = sight_stack_at(catalog, held->stack).parent,
                        .name = sight_function_at(catalog, sight_leaf_function(catalog, held->stack)).name,
                        .cause_stack = held->path,
                        .weight = held->bytes,
                        .count = (uint32_t)SIGHT_MIN(held->objects, (uint64_t)UINT32_MAX),
                        .samples = held->clusters,
                        .age_ns = (uint64_t)(held->ages_ns / (double)held->objects) });
    }
    return bytes[true] >= bytes[false] / 4;
}

// The result is the stream, and one byte for `found_transients`.
static bool write_stream(struct walker *walker)
{
    struct sight_catalog *catalog = &walker->collector->names->catalog;
    struct sight_writer *writer = sight_writer_create(catalog, walker->process);
    if (!writer)
        return false;
    sight_writer_this_host(writer);
    struct sight_event event;
    for (size_t next = 0; sight_paths_next_event(walker->paths, &next, &event);) {
        event.time_ns = walker->process->started_ns;
        sight_writer_event(writer, &event);
    }
    bool found_transients = write_held(walker, writer);
    if (walker->heap.faults)
        sight_writer_note(writer,
                          "The walk of the heap could not read some objects, so holders may be too small.");
    bool whole = sight_writer_flush(writer, walker->process->started_ns, walker->result);
    sight_buffer_byte(walker->result, found_transients);
    return whole && !walker->held.failed && !sight_catalog_failed(catalog);
}

static VALUE walk_heap(VALUE data)
{
    struct walker *walker = (struct walker *)data;
    struct sight_names *names = walker->collector->names;
    sight_process_memory_init(&sight_shared.memory, getpid());
    sight_names_forked(names);
    // This finishes a GC that is under way, which the samples still follow.
    rb_gc_disable();
    sight_shared.running = false;
    ruby_verbose = Qnil;
    sight_vm_forget(names->vm);
    sight_heap_measure_all(false);
    sight_memory_gather(walker->collector->feature_states[SIGHT_ROW_MEMORY]);
    if (sight_live_heap_init(&walker->heap, names, walker->occasion == SIGHT_WALK_AT_END) &&
        (walker->paths = sight_live_heap_paths(&walker->heap)) && write_stream(walker))
        return Qtrue;
    if (walker->heap.graph.too_large)
        sight_fail(walker->err, SIGHT_UNSUPPORTED, "it has over %d million objects",
                   SIGHT_GRAPH_OBJECTS_MAX / 1000000);
    return Qfalse;
}

// Nothing may leave this for the program's own frames. All that Ruby raises here is for want of memory.
static bool work(void *data, struct sight_buffer *result, struct sight_error *err)
{
    struct walker *walker = data;
    walker->result = result;
    walker->err = err;
    sight_fail_memory(err);
    int raised;
    return rb_protect(walk_heap, (VALUE)walker, &raised) == Qtrue;
}

void sight_walk_start(struct sight_walk *walk, struct sight_collector *collector,
                      const struct sight_session *session, uint64_t now_ns, enum sight_walk_occasion occasion)
{
    *walk = (struct sight_walk){ .process = sight_shared.process, .occasion = occasion };
    walk->process.started_ns = now_ns;
    sight_drain(collector, now_ns);
    struct walker walker = { .collector = collector,
                             .session = session,
                             .process = &walk->process,
                             .occasion = occasion,
                             .held = SIGHT_TABLE(struct held, offsetof(struct held, objects)) };
    // An output's thread frees what it has written, and a lock of malloc's would stay taken in the copy.
    uint64_t until_ns = sight_now_ns() + 20 * SIGHT_MS;
    SIGHT_EACH_SESSION(writing, collector)
    sight_outbox_wait(writing->asked.outbox, SIGHT_EXCESS(until_ns, sight_now_ns()));
    sight_forked_job_start(&walk->job, work, &walker, &walk->failure);
}

void sight_walk_repeat(struct sight_walk *walk, struct sight_collector *collector,
                       const struct sight_session *session, uint64_t now_ns)
{
    struct sight_walk failed = *walk;
    sight_walk_deinit(walk);
    sight_walk_start(walk, collector, session, now_ns, failed.occasion);
    walk->repeats = failed.repeats + 1;
    walk->job.cpu_ns += failed.job.cpu_ns;
}

bool sight_walk_has_ended(struct sight_walk *walk)
{
    return sight_forked_job_has_ended(&walk->job);
}

bool sight_walk_needs_repeat(struct sight_walk *walk)
{
    return sight_walk_has_ended(walk) && sight_forked_job_was_locked_out(&walk->job) &&
           walk->repeats < REPEATS_MAX;
}

void sight_walk_await(struct sight_walk *walk)
{
    while (!sight_walk_has_ended(walk))
        sight_sleep_ns(2 * SIGHT_MS);
}

static void write_closing(const struct sight_walk *walk, bool last, struct sight_buffer *out)
{
    static const struct sight_catalog unused;
    struct sight_writer *writer = sight_writer_create(&unused, &walk->process);
    if (!writer)
        return;
    sight_writer_this_host(writer);
    if (walk->failure.code) {
        char note[sizeof walk->failure.message + 64];
        snprintf(note, sizeof note, SIGHT_NOTE_NO_WALK ": %s.", walk->failure.message);
        sight_writer_note(writer, note);
    }
    if (last)
        sight_writer_end(writer);
    sight_writer_flush(writer, walk->process.started_ns, out);
    sight_writer_destroy(writer);
}

void sight_walk_deliver(struct sight_walk *walk, struct sight_outbox *outbox, bool last)
{
    if (!walk->process.pid)
        return;
    struct sight_parcel parcel = { 0 };
    if (!walk->failure.code && sight_forked_job_take(&walk->job, &parcel.chunks, &walk->failure) &&
        parcel.chunks.size)
        walk->found_transients = parcel.chunks.bytes[--parcel.chunks.size];
    if (last || walk->failure.code)
        write_closing(walk, last, &parcel.chunks);
    sight_outbox_send(outbox, &parcel);
}

void sight_walk_deinit(struct sight_walk *walk)
{
    sight_forked_job_deinit(&walk->job);
}
