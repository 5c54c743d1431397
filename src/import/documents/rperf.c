// rperf's JSON. A sample is its frames from the leaf, its nanoseconds, its thread and its set of labels.
#include "import/documents/document.h"

struct label_set {
    sight_id labels;
    uint8_t activity;
};

struct reader {
    const struct sight_import *import;
    uint64_t pid;
    bool wall;
    double samples_per_ns, total_ns, total_samples;
    SIGHT_ARRAY(struct label_set) label_sets;
    struct sight_table clocks;
};

// A thread's samples have no times, and are laid end to end.
struct clock {
    uint64_t thread, elapsed_ns;
};

static struct label_set read_label_set(struct sight_catalog *catalog, const struct sight_node *set)
{
    sight_id labels = 0;
    enum sight_activity activity = SIGHT_ACTIVITY_HOLDING;
    for (size_t i = 0; i < sight_node_pairs(set); i++) {
        sight_id key = sight_node_intern(&set->children[2 * i], catalog);
        sight_id value = sight_node_intern(&set->children[2 * i + 1], catalog);
        if (key && value &&
            !sight_import_rperf_state(sight_string(catalog, key), sight_string(catalog, value), &activity))
            labels = sight_intern_label(catalog, labels, key, value);
    }
    return (struct label_set){ labels, (uint8_t)activity };
}

static bool read_stack(const struct sight_import *import, const struct sight_node *frames, sight_id *stack,
                       struct sight_error *err)
{
    size_t count = sight_node_length(frames);
    for (size_t depth = 0; depth < count; depth++) {
        const struct sight_node *frame = sight_node_at(frames, count - 1 - depth);
        struct sight_function function =
            sight_document_function(&import->profile->catalog, sight_node_at(frame, 1),
                                    sight_node_at(frame, 0), &(struct sight_node){ 0 });
        if (!sight_document_push(import, stack, depth, sight_import_frame(import, function, 0), err))
            return false;
    }
    return true;
}

static bool read_sample(struct reader *reader, const struct sight_node *sample, struct sight_error *err)
{
    uint64_t thread = sight_node_index(sight_node_at(sample, 2));
    uint64_t set = sight_node_index(sight_node_at(sample, 3));
    struct label_set labels = set < reader->label_sets.count
                                  ? reader->label_sets.items[set]
                                  : (struct label_set){ 0, SIGHT_ACTIVITY_HOLDING };
    struct clock *clock = sight_table_upsert(&reader->clocks, &thread);
    if (!clock)
        return sight_fail_memory(err);
    struct sight_event event = { .kind = SIGHT_EVENT_TIME,
                                 .time_ns = clock->elapsed_ns,
                                 .thread =
                                     sight_import_thread(reader->import, reader->pid, thread, 0, thread == 1),
                                 .labels = labels.labels,
                                 .activity = labels.activity };
    double ns = sight_node_number(sight_node_at(sample, 1));
    uint64_t samples;
    if (!read_stack(reader->import, sight_node_at(sample, 0), &event.stack, err) ||
        !sight_document_weigh(&reader->total_ns, ns, &event.duration_ns, err) ||
        !sight_document_weigh(&reader->total_samples, ns * reader->samples_per_ns, &samples, err))
        return false;
    bool waits = event.activity == SIGHT_ACTIVITY_READY || event.activity == SIGHT_ACTIVITY_BLOCKED;
    event.weight = reader->wall && waits ? 0 : event.duration_ns;
    event.samples = (uint32_t)SIGHT_MIN(samples, UINT32_MAX);
    clock->elapsed_ns += event.duration_ns;
    return sight_import_event(reader->import, event) || sight_fail_memory(err);
}

bool sight_rperf_read(const struct sight_import *import, const struct sight_node *root,
                      struct sight_error *err)
{
    const struct sight_node *samples = sight_node_get(root, "aggregated_samples");
    samples = samples->type ? samples : sight_node_get(root, "raw_samples");
    struct reader reader = { import, sight_node_index(sight_node_get(root, "pid")),
                             sight_node_is(sight_node_get(root, "mode"), "wall"),
                             .clocks = SIGHT_TABLE(struct clock, sizeof(uint64_t)) };
    // The file counts its samples only in all.
    double ns = 0;
    for (size_t i = 0; i < sight_node_length(samples); i++)
        ns += sight_node_number(sight_node_at(sight_node_at(samples, i), 1));
    reader.samples_per_ns = ns > 0 ? sight_node_number(sight_node_get(root, "sampling_count")) / ns : 0;

    const struct sight_node *sets = sight_node_get(root, "label_sets");
    bool done = true;
    for (size_t i = 0; done && i < sight_node_length(sets); i++)
        done = SIGHT_PUSH(&reader.label_sets,
                          read_label_set(&import->profile->catalog, sight_node_at(sets, i))) ||
               sight_fail_memory(err);
    for (size_t i = 0; done && i < sight_node_length(samples); i++)
        done = read_sample(&reader, sight_node_at(samples, i), err);
    sight_profile_add_note(import->profile, reader.wall
                                                ? "rperf's wall time with the GVL is shown as CPU time too."
                                                : "rperf's CPU time is shown as wall time too.");
    SIGHT_FREE(&reader.label_sets);
    sight_table_deinit(&reader.clocks);
    return done;
}
