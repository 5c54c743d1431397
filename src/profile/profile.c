#include "profile/profile.h"

#include <string.h>

#include "profile/latency.h"

// 64 consecutive chunks of a stream.
struct chunk_run {
    uint64_t stream, run;
    uint64_t counted; // a bit for each
};

bool sight_profile_init(struct sight_profile *profile)
{
    *profile = (struct sight_profile){
        .processes = SIGHT_TABLE(struct sight_process, offsetof(struct sight_process, started_ns)),
        .images = SIGHT_TABLE(struct sight_image, offsetof(struct sight_image, ended_ns)),
        .threads = SIGHT_TABLE(struct sight_thread, offsetof(struct sight_thread, started_ns)),
        .losses = SIGHT_TABLE(struct sight_loss, sizeof(sight_id)),
        .chunks = SIGHT_TABLE(struct chunk_run, offsetof(struct chunk_run, counted)),
        .rolled_streams = SIGHT_SET(uint64_t),
        .pulses = SIGHT_PULSES,
        .notes = SIGHT_SET(sight_id),
    };
    return sight_catalog_init(&profile->catalog);
}

void sight_profile_deinit(struct sight_profile *profile)
{
    sight_catalog_deinit(&profile->catalog);
    sight_table_deinit(&profile->processes);
    sight_table_deinit(&profile->images);
    sight_table_deinit(&profile->threads);
    sight_table_deinit(&profile->losses);
    sight_table_deinit(&profile->chunks);
    sight_table_deinit(&profile->rolled_streams);
    sight_table_deinit(&profile->pulses);
    sight_table_deinit(&profile->notes);
    SIGHT_FREE(&profile->events);
}

bool sight_profile_failed(const struct sight_profile *profile)
{
    return sight_catalog_failed(&profile->catalog) || profile->processes.failed || profile->images.failed ||
           profile->threads.failed || profile->losses.failed || profile->chunks.failed ||
           profile->rolled_streams.failed || profile->pulses.failed || profile->notes.failed;
}

sight_id sight_profile_add_process(struct sight_profile *profile, uint64_t pid, uint64_t birth)
{
    return sight_table_intern(&profile->processes, &(struct sight_process){ .pid = pid, .birth = birth });
}

sight_id sight_profile_add_process_of(struct sight_profile *profile, sight_id host, uint64_t pid,
                                      uint64_t birth)
{
    sight_id first = sight_profile_add_process(profile, pid, birth);
    if (!first)
        return 0;
    sight_id its_host = sight_label_value(&profile->catalog, sight_process_at(profile, first)->properties,
                                          SIGHT_PROPERTY_HOST);
    if (!host || !its_host || host == its_host)
        return first;
    return sight_table_intern(&profile->processes,
                              &(struct sight_process){ .pid = pid, .birth = birth, .rival_host = host });
}

bool sight_profile_claim_chunk(struct sight_profile *profile, uint64_t stream, uint32_t sequence)
{
    struct chunk_run *run =
        sight_table_upsert(&profile->chunks, &(struct chunk_run){ .stream = stream, .run = sequence / 64 });
    uint64_t bit = UINT64_C(1) << sequence % 64;
    if (!run || run->counted & bit)
        return false;
    run->counted |= bit;
    return true;
}

uint64_t sight_profile_stream_at(const struct sight_profile *profile, size_t index)
{
    return index < profile->chunks.last
               ? *(const uint64_t *)sight_table_row(&profile->chunks, (sight_id)index + 1)
               : 0;
}

bool sight_profile_has_stream(const struct sight_profile *profile, uint64_t stream)
{
    return sight_table_find(&profile->chunks, &(struct chunk_run){ .stream = stream }) != 0;
}

sight_id sight_profile_add_thread(struct sight_profile *profile, sight_id process, uint64_t image,
                                  uint32_t serial)
{
    struct sight_thread key = { .image = image, .process = process, .serial = serial };
    return sight_table_intern(&profile->threads, &key);
}

void sight_profile_add_note(struct sight_profile *profile, const char *note)
{
    sight_id text = sight_intern_string(&profile->catalog, note);
    if (text)
        sight_table_intern(&profile->notes, &text);
}

void sight_profile_add_loss(struct sight_profile *profile, const char *reason, uint64_t samples)
{
    sight_id text = sight_intern_string(&profile->catalog, reason);
    struct sight_loss *loss = sight_table_upsert(&profile->losses, &text);
    if (loss)
        loss->samples += samples;
}

const char *sight_process_property(const struct sight_profile *profile, sight_id process, const char *key)
{
    sight_id properties = sight_process_at(profile, process)->properties;
    return sight_string(&profile->catalog, sight_label_value(&profile->catalog, properties, key));
}

// 0 when it is unknown. Only the main thread outlives an exec.
static uint64_t recorded_end_ns(const struct sight_profile *profile, const struct sight_thread *thread)
{
    if (thread->ended_ns || thread->main)
        return thread->ended_ns;
    struct sight_image key = { .image = thread->image, .process = thread->process };
    sight_id id = sight_table_find(&profile->images, &key);
    return id ? ((const struct sight_image *)sight_table_row(&profile->images, id))->ended_ns : 0;
}

// A thread whose start or end went unrecorded shares its process's.
static void finish_thread(const struct sight_profile *profile, struct sight_thread *thread)
{
    const struct sight_process *process = sight_process_at(profile, thread->process);
    uint64_t started = SIGHT_EXCESS(thread->started_ns, profile->start_epoch_ns);
    uint64_t end_ns = recorded_end_ns(profile, thread);
    uint64_t ended = end_ns ? SIGHT_EXCESS(end_ns, profile->start_epoch_ns) : UINT64_MAX;
    thread->started_ns = SIGHT_MIN(SIGHT_MAX(started, process->started_ns), process->ended_ns);
    thread->ended_ns = SIGHT_MAX(SIGHT_MIN(ended, process->ended_ns), thread->started_ns);
}

void sight_profile_finish(struct sight_profile *profile)
{
    if (!sight_latency_assign(&profile->catalog, profile->events.items, profile->events.count))
        sight_profile_add_note(profile,
                               "Memory ran out, so --tail cannot tell which requests took the time.");
    uint64_t start = profile->processes.last ? UINT64_MAX : 0;
    for (sight_id id = 1; id <= profile->processes.last; id++)
        start = SIGHT_MIN(start, sight_process_at(profile, id)->started_ns);
    profile->start_epoch_ns = start;

    for (sight_id id = 1; id <= profile->processes.last; id++) {
        struct sight_process *process = sight_process_at(profile, id);
        process->ended_ns = SIGHT_MAX(process->ended_ns, process->started_ns) - start;
        process->started_ns -= start;
        profile->duration_ns = SIGHT_MAX(profile->duration_ns, process->ended_ns);
    }
    profile->input_from_ns = start;
    profile->input_to_ns = start + profile->duration_ns;
    for (sight_id id = 1; id <= profile->threads.last; id++)
        finish_thread(profile, sight_thread_at(profile, id));
    SIGHT_EACH (event, &profile->events)
        event->time_ns = SIGHT_MIN(SIGHT_EXCESS(event->time_ns, start), profile->duration_ns);
}

bool sight_process_is_imported(const struct sight_profile *profile, sight_id process)
{
    return strcmp(sight_process_property(profile, process, SIGHT_PROPERTY_ENGINE), "import") == 0;
}
