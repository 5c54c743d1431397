#include "history/rolled_file.h"

#include "base/sort.h"
#include "history/digest.h"
#include "history/survey.h"
#include "import/load.h"
#include "profile/compact.h"
#include "profile/writer.h"

enum {
    LEAST_SUMS = 8192, // fewer would not keep a large application's endpoints and statements apart
    MOST_SUMS = 200000,
    LEAST_BYTES_PER_SUM = 16,
    // A copy of the directory may keep periods that the roll-ups before this one held. It names the latest.
    BYTES_PER_INHERITED_STREAM = 200,
    LEAST_INHERITED_STREAMS = 256,
};

// Someone who comes back to a roll-up asks about a time.
static const double STRATA_SHARE = 0.7;

struct encoding {
    const struct sight_profile *profile;
    struct sight_writer *writer;
    struct sight_buffer *out;
    size_t next_event;
    SIGHT_ARRAY(uint64_t) threads; // the process in the high half, the thread in the low; in order
    size_t next_thread;
};

static uint64_t likeness_of(const void *item)
{
    const struct sight_event *event = item;
    return (uint64_t)event->kind << 56 | (uint64_t)event->activity << 48 |
           (uint64_t)(event->labels & 0xffff) << 32 | event->attributes;
}

static uint64_t time_of(const void *event)
{
    return ((const struct sight_event *)event)->time_ns;
}

static uint64_t process_of(const void *event)
{
    return ((const struct sight_event *)event)->process;
}

static uint64_t itself(const void *number)
{
    return *(const uint64_t *)number;
}

static struct sight_process_info info_of(const struct sight_process *process)
{
    return (struct sight_process_info){ .pid = process->pid,
                                        .birth = process->birth,
                                        .started_ns = process->started_ns };
}

static void write_properties(const struct encoding *encoding, sight_id properties)
{
    const struct sight_catalog *catalog = &encoding->profile->catalog;
    struct sight_label pairs[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (; properties; properties = pairs[count++].parent)
        pairs[count] = sight_label_at(catalog, properties);
    while (count--)
        sight_writer_property(encoding->writer, sight_string(catalog, pairs[count].key),
                              sight_string(catalog, pairs[count].value));
}

static void write_thread(const struct encoding *encoding, sight_id id)
{
    const struct sight_profile *profile = encoding->profile;
    const struct sight_thread *thread = sight_thread_at(profile, id);
    sight_id image = sight_table_find(
        &profile->images, &(struct sight_image){ .image = thread->image, .process = thread->process });
    sight_writer_thread_key(
        encoding->writer, id, thread->image, thread->serial,
        image ? ((const struct sight_image *)sight_table_row(&profile->images, image))->ended_ns : 0);
    sight_writer_thread(
        encoding->writer,
        &(struct sight_thread_info){ id, thread->tid, thread->ractor, thread->main, thread->started_ns,
                                     thread->ended_ns, sight_string(&profile->catalog, thread->name),
                                     sight_string(&profile->catalog, thread->ractor_name), thread->origin });
}

static bool write_process(struct encoding *encoding, sight_id id)
{
    const struct sight_profile *profile = encoding->profile;
    const struct sight_process *process = sight_process_at(profile, id);
    struct sight_process_info info = info_of(process);
    sight_writer_next_process(encoding->writer, &info);
    write_properties(encoding, process->properties);
    sight_writer_usage(encoding->writer, &process->usage);
    for (; encoding->next_thread < encoding->threads.count &&
           encoding->threads.items[encoding->next_thread] >> 32 == id;
         encoding->next_thread++)
        write_thread(encoding, (sight_id)encoding->threads.items[encoding->next_thread]);
    for (; encoding->next_event < profile->events.count &&
           profile->events.items[encoding->next_event].process == id;
         encoding->next_event++)
        sight_writer_event(encoding->writer, &profile->events.items[encoding->next_event]);
    if (process->finished)
        sight_writer_end(encoding->writer);
    return sight_writer_flush(encoding->writer, process->ended_ns, encoding->out);
}

// What belongs to no one process goes under the earliest, which tells a survey when the roll-up begins.
static bool write_preface(const struct encoding *encoding, const struct sight_process *earliest,
                          const struct sight_rolled_info *rolled, size_t inherited_streams)
{
    const struct sight_profile *profile = encoding->profile;
    struct sight_writer *writer = encoding->writer;
    sight_writer_begin_rolled(writer, rolled);
    for (size_t id = SIGHT_EXCESS(profile->rolled_streams.last, inherited_streams) + 1;
         id <= profile->rolled_streams.last; id++)
        sight_writer_holds(writer, itself(sight_table_row(&profile->rolled_streams, (sight_id)id)));
    for (size_t i = 0; i < profile->chunks.last; i++) {
        if (!i || sight_profile_stream_at(profile, i) != sight_profile_stream_at(profile, i - 1))
            sight_writer_holds(writer, sight_profile_stream_at(profile, i));
    }
    write_properties(encoding, earliest->properties);
    for (sight_id id = 1; id <= profile->losses.last; id++) {
        const struct sight_loss *loss = sight_table_row(&profile->losses, id);
        sight_writer_loss(writer, sight_string(&profile->catalog, loss->reason), loss->samples);
    }
    for (sight_id id = 1; id <= profile->notes.last; id++)
        sight_writer_note(
            writer, sight_string(&profile->catalog, *(const sight_id *)sight_table_row(&profile->notes, id)));
    if (profile->damaged_bytes)
        sight_writer_note(writer, "Some periods were cut or damaged when they were rolled up.");
    for (sight_id id = 1; id <= profile->pulses.last; id++)
        sight_writer_pulse(writer, sight_table_row(&profile->pulses, id));
    return sight_writer_flush(writer, earliest->started_ns, encoding->out);
}

// A server that starts a thread for each request has more of them than sums, once those go by pool.
static bool list_threads(const struct sight_profile *profile, bool all, struct encoding *encoding)
{
    bool *used = calloc((size_t)profile->threads.last + 1, sizeof *used);
    bool whole = used != NULL;
    for (size_t i = 0; whole && i < profile->events.count; i++)
        used[profile->events.items[i].thread] = used[profile->events.items[i].cause_thread] = true;
    for (sight_id id = 1; whole && id <= profile->threads.last; id++)
        whole = !(all || used[id]) ||
                SIGHT_PUSH(&encoding->threads, (uint64_t)sight_thread_at(profile, id)->process << 32 | id);
    free(used);
    return whole && SIGHT_SORT(&encoding->threads, itself);
}

// In this order, events and the ids that they define compress best.
static bool put_in_order(struct sight_profile *profile)
{
    return SIGHT_SORT(&profile->events, likeness_of) && SIGHT_SORT(&profile->events, time_of) &&
           SIGHT_SORT(&profile->events, process_of) && sight_profile_compact(profile, NULL);
}

static bool encode(struct sight_profile *profile, struct sight_grain grain, uint64_t wanted_bytes,
                   struct sight_buffer *out, struct sight_span *span)
{
    const struct sight_process *earliest = sight_process_at(profile, 1);
    *span = (struct sight_span){ earliest->started_ns, 0 };
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        const struct sight_process *process = sight_process_at(profile, id);
        earliest = process->started_ns < earliest->started_ns ? process : earliest;
        *span = (struct sight_span){ earliest->started_ns, SIGHT_MAX(span->to_ns, process->ended_ns) };
    }
    struct sight_process_info first = info_of(earliest);
    struct encoding encoding = { .profile = profile, .out = out };
    out->size = 0;
    bool whole = put_in_order(profile) &&
                 list_threads(profile, grain.exactness < SIGHT_EXACT_POOLS, &encoding) &&
                 (encoding.writer = sight_writer_create(&profile->catalog, &first)) &&
                 write_preface(
                     &encoding, earliest,
                     &(struct sight_rolled_info){ span->from_ns, span->to_ns, grain.step, grain.exactness },
                     SIGHT_MAX(wanted_bytes / BYTES_PER_INHERITED_STREAM, (uint64_t)LEAST_INHERITED_STREAMS));
    for (sight_id id = 1; whole && id <= profile->processes.last; id++)
        whole = write_process(&encoding, id);
    sight_writer_destroy(encoding.writer);
    SIGHT_FREE(&encoding.threads);
    return whole;
}

static bool fit(struct sight_digest *digest, size_t sums, uint64_t wanted_bytes, struct sight_buffer *out,
                struct sight_span *span)
{
    while (sight_digest_shrink(digest, sums) &&
           encode(digest->profile, digest->grain, wanted_bytes, out, span)) {
        sums = SIGHT_MIN(sums, digest->profile->events.count);
        if (out->size <= wanted_bytes || sums <= LEAST_SUMS)
            return true;
        sums = SIGHT_MAX((size_t)((double)sums * 0.9 * (double)wanted_bytes / (double)out->size),
                         (size_t)LEAST_SUMS);
    }
    return false;
}

bool sight_rolled_file_make(char *const *paths, size_t count, uint64_t wanted_bytes, struct sight_buffer *out,
                            struct sight_span *span, struct sight_error *err)
{
    struct sight_profile profile;
    struct sight_loading loading;
    struct sight_digest digest = { &profile, SIGHT_ALL_TIME, .most_recorded = SIGHT_DIGEST_BATCH,
                                   .most_sums = MOST_SUMS, .strata_share = STRATA_SHARE };
    bool whole = sight_loading_begin(&loading, &profile, err);
    for (size_t i = 0; whole && i < count; i++) {
        struct sight_survey survey;
        whole = sight_survey_file(&survey, paths[i], true, &profile.rolled_streams) ||
                sight_fail_errno(err, "cannot read %s", paths[i]);
        digest.finest.step = SIGHT_MAX(digest.finest.step, survey.grain.step);
        digest.finest.exactness = SIGHT_MAX(digest.finest.exactness, survey.grain.exactness);
    }
    loading.digest = sight_digest_more;
    loading.context = &digest;
    for (size_t i = 0; whole && i < count; i++)
        whole = sight_loading_add(&loading, paths[i], err);
    size_t sums =
        SIGHT_MIN(SIGHT_MAX(wanted_bytes / LEAST_BYTES_PER_SUM, (uint64_t)LEAST_SUMS), (uint64_t)MOST_SUMS);
    whole = whole &&
            (profile.processes.last || sight_fail(err, SIGHT_INVALID, "%s has no process", paths[0])) &&
            (fit(&digest, sums, wanted_bytes, out, span) || sight_fail_memory(err));
    sight_loading_deinit(&loading);
    sight_profile_deinit(&profile);
    return whole;
}
