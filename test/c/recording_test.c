// Seeded properties of the recording file.
#include "base/clock.h"
#include "check.h"
#include "profile/chunk.h"
#include "profile/reader.h"
#include "profile/writer.h"

enum {
    SEEDS = 20,
    CHUNKS = 4
};
static const uint64_t start_ns = 1000 * SIGHT_SECOND;

struct made {
    struct sight_catalog catalog;
    SIGHT_ARRAY(struct sight_event) events;
    struct sight_buffer file;
    size_t chunk_ends[CHUNKS], events_by_chunk_end[CHUNKS];
};

static uint64_t random_state;

static uint32_t below(uint32_t limit)
{
    random_state = random_state * 6364136223846793005U + 1442695040888963407U;
    return (uint32_t)(random_state >> 33) % limit;
}

static sight_id some_string(struct sight_catalog *catalog)
{
    char text[] = { 'n', (char)(1 + below(255)), (char)(1 + below(3)), 0 };
    return sight_intern_string(catalog, text);
}

static sight_id some_stack(struct sight_catalog *catalog)
{
    sight_id stack = below(catalog->stacks.last + 1);
    for (uint32_t depth = below(3); depth; depth--) {
        struct sight_function function = { .first_line = below(9), .kind = below(SIGHT_FRAME_KINDS) };
        function.name = some_string(catalog);
        function.file = some_string(catalog);
        stack = sight_intern_stack(
            catalog, stack, sight_intern_frame(catalog, sight_intern_function(catalog, function), below(99)));
    }
    return stack;
}

static struct sight_event some_event(struct sight_catalog *catalog)
{
    struct sight_event event = {
        .kind = (uint8_t)below(SIGHT_EVENT_KINDS),
        .activity = (uint8_t)below(SIGHT_ACTIVITIES),
        .time_ns = start_ns + below(1000000000),
        .duration_ns = below(2) ? below(1000000) : 0,
        .weight = (uint64_t)below(1000) << below(50),
        .count = below(3),
        .samples = below(2),
        .thread = 1 + below(4),
        .fiber = below(2),
        .lock = below(2),
    };
    event.stack = some_stack(catalog);
    // As a spell is: its record ends early.
    if (!below(4))
        return (struct sight_event){ event.time_ns, event.duration_ns, .thread = event.thread,
                                     .stack = event.stack, .kind = event.kind };
    event.cause_stack = below(4) ? 0 : some_stack(catalog);
    sight_id key = some_string(catalog);
    event.labels = sight_intern_label(catalog, below(catalog->labels.last + 1), key, some_string(catalog));
    return event;
}

static void make(struct made *made, uint64_t seed, uint32_t events_per_chunk)
{
    random_state = seed;
    *made = (struct made){ 0 };
    sight_catalog_init(&made->catalog);
    struct sight_writer *writer =
        sight_writer_create(&made->catalog, &(struct sight_process_info){ 7 + seed, 1, 1, start_ns });
    for (size_t chunk = 0; chunk < CHUNKS; chunk++) {
        for (uint32_t i = 0; i < events_per_chunk; i++) {
            struct sight_event event = some_event(&made->catalog);
            sight_writer_event(writer, &event);
            CHECK(SIGHT_PUSH(&made->events, event));
        }
        CHECK(sight_writer_flush(writer, start_ns + SIGHT_SECOND + chunk, &made->file));
        made->chunk_ends[chunk] = made->file.size;
        made->events_by_chunk_end[chunk] = made->events.count;
    }
    sight_writer_destroy(writer);
}

static void unmake(struct made *made)
{
    sight_catalog_deinit(&made->catalog);
    SIGHT_FREE(&made->events);
    sight_buffer_deinit(&made->file);
}

static void spell_stack(struct sight_buffer *out, const struct sight_catalog *catalog, sight_id stack)
{
    for (; stack; stack = sight_stack_at(catalog, stack).parent) {
        struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
        struct sight_function function = sight_function_at(catalog, frame.function);
        sight_buffer_printf(out, "%s %s %u %u %u;", sight_string(catalog, function.name),
                            sight_string(catalog, function.file), function.first_line, function.kind,
                            frame.line);
    }
}

static const char *spell(struct sight_buffer *out, const struct sight_catalog *catalog,
                         const struct sight_event *event, uint64_t origin_ns)
{
    out->size = 0;
    sight_buffer_printf(out, "%d %d %" PRIu64 " %" PRIu64 " %" PRIu64 " %u %u %u %u|", event->kind,
                        event->activity, event->time_ns - origin_ns, event->duration_ns, event->weight,
                        event->count, event->samples, event->fiber, event->lock);
    spell_stack(out, catalog, event->stack);
    spell_stack(out, catalog, event->cause_stack);
    for (sight_id id = event->labels; id; id = sight_label_at(catalog, id).parent)
        sight_buffer_printf(out, "%s=%s", sight_string(catalog, sight_label_at(catalog, id).key),
                            sight_string(catalog, sight_label_at(catalog, id).value));
    return sight_buffer_string(out);
}

static bool load(struct sight_profile *profile, const void *bytes, size_t size, struct sight_error *err)
{
    sight_profile_init(profile);
    bool loaded = sight_recording_read(profile, bytes, size, err);
    sight_profile_finish(profile);
    return loaded;
}

TEST(a_recording_round_trips)
{
    struct sight_buffer ours = { 0 };
    struct sight_buffer theirs = { 0 };
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        struct made made;
        struct sight_profile profile;
        make(&made, seed, seed % 2 ? 10 : 400);
        CHECK(load(&profile, made.file.bytes, made.file.size, NULL));
        CHECK_EQUAL(made.events.count, profile.events.count);
        for (size_t i = 0; i < SIGHT_MIN(made.events.count, profile.events.count); i++) {
            CHECK_TEXT(spell(&ours, &made.catalog, &made.events.items[i], start_ns),
                       spell(&theirs, &profile.catalog, &profile.events.items[i], 0));
            CHECK_EQUAL(made.events.items[i].thread,
                        sight_thread_at(&profile, profile.events.items[i].thread)->serial);
        }
        sight_profile_deinit(&profile);
        unmake(&made);
    }
    sight_buffer_deinit(&ours);
    sight_buffer_deinit(&theirs);
}

TEST(every_prefix_gives_its_whole_chunks)
{
    struct made made;
    make(&made, 1, 6);
    for (size_t size = 0, whole = 0; size <= made.file.size; size++) {
        whole += whole < CHUNKS && size == made.chunk_ends[whole];
        struct sight_profile profile;
        CHECK_EQUAL(whole > 0, load(&profile, made.file.bytes, size, NULL));
        CHECK_EQUAL(whole ? made.events_by_chunk_end[whole - 1] : 0, profile.events.count);
        CHECK_EQUAL(size - (whole ? made.chunk_ends[whole - 1] : 0), profile.damaged_bytes);
        sight_profile_deinit(&profile);
    }
    unmake(&made);
}

TEST(a_damaged_byte_costs_its_chunk_and_no_other)
{
    struct made made;
    make(&made, 2, 6);
    for (size_t at = 0; at < made.file.size; at++) {
        struct sight_profile profile;
        made.file.bytes[at] ^= 0x10;
        CHECK(load(&profile, made.file.bytes, made.file.size, NULL));
        CHECK_EQUAL((CHUNKS - 1) * 6, profile.events.count);
        made.file.bytes[at] ^= 0x10;
        sight_profile_deinit(&profile);
    }
    unmake(&made);
}

TEST(two_recordings_end_to_end_are_one)
{
    struct made first;
    struct made second;
    struct sight_profile profile;
    make(&first, 3, 20);
    make(&second, 4, 30);
    sight_buffer_append(&first.file, second.file.bytes, second.file.size);
    CHECK(load(&profile, first.file.bytes, first.file.size, NULL));
    CHECK_EQUAL(2, profile.processes.last);
    CHECK_EQUAL(CHUNKS * 50, profile.events.count);
    sight_profile_deinit(&profile);
    unmake(&first);
    unmake(&second);
}

TEST(unknown_records_are_skipped_and_a_later_version_is_refused)
{
    static const uint8_t bytes[] = { SIGHT_RECORD_PROCESS, 1, 7,   99, 2, 'h', 'i',
                                     SIGHT_RECORD_NOTE,    2, 'o', 'k' };
    struct sight_buffer records = { 0 };
    struct sight_buffer file = { 0 };
    struct sight_profile profile;
    struct sight_error err;
    sight_buffer_append(&records, bytes, sizeof bytes);
    sight_chunk_encode(&(struct sight_chunk){ .version = SIGHT_FORMAT_VERSION }, &records, &file);
    CHECK(load(&profile, file.bytes, file.size, &err));
    CHECK_EQUAL(1, profile.notes.last);
    sight_profile_deinit(&profile);

    sight_chunk_encode(&(struct sight_chunk){ .version = SIGHT_FORMAT_VERSION + 1 }, &records, &file);
    CHECK(!load(&profile, file.bytes, file.size, &err));
    CHECK(strstr(err.message, "format version 3"));
    sight_profile_deinit(&profile);
    sight_buffer_deinit(&records);
    sight_buffer_deinit(&file);
}
