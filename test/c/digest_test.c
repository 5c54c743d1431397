// A long input whose labels, threads and stacks never repeat must still keep its totals in bounded memory.
#include "history/digest.h"

#include "check.h"
#include "profile/step.h"
#include "profile/writer.h"

enum {
    REQUESTS = 300000,
    REQUESTS_PER_STREAM = 100000,
    REQUESTS_PER_CHUNK = 50,
    MOST_SUMS = 20000,
};

static const uint64_t START_NS = 1800000000 * SIGHT_SECOND, GAP_NS = 10 * SIGHT_MS;

static void write_request(struct sight_writer *writer, struct sight_catalog *catalog, unsigned number)
{
    char id[32];
    snprintf(id, sizeof id, "%u", number);
    sight_id labels = sight_intern_label_text(catalog, 0, "trace_id", id);
    labels = sight_intern_label_text(catalog, labels, "endpoint", number % 3 ? "GET /a" : "GET /b");
    sight_id outer =
        sight_intern_stack(catalog, 0, sight_intern_marker(catalog, number % 4 ? "common" : "rare"));
    sight_id function = sight_intern_function(
        catalog, (struct sight_function){ .name = sight_intern_string(catalog, "leaf") });
    struct sight_event event = {
        .activity = SIGHT_ACTIVITY_HOLDING,
        .time_ns = START_NS + number * GAP_NS,
        .duration_ns = number % 4 ? SIGHT_MS : 5 * SIGHT_MS,
        .samples = 1,
        .thread = 1 + number / 10,
        .stack = sight_intern_stack(catalog, outer, sight_intern_frame(catalog, function, number)),
        .labels = sight_intern_label_text(catalog, labels, "user", id),
    };
    event.weight = event.duration_ns;
    sight_writer_event(writer, &event);
    event = (struct sight_event){ .kind = SIGHT_EVENT_SPAN,
                                  .time_ns = event.time_ns,
                                  .duration_ns = event.duration_ns,
                                  .count = 1,
                                  .thread = event.thread,
                                  .labels = event.labels,
                                  .name = sight_intern_string(catalog, SIGHT_SPAN_REQUEST) };
    sight_writer_event(writer, &event);
}

static void write_stream(unsigned first, struct sight_buffer *file)
{
    struct sight_catalog catalog;
    CHECK(sight_catalog_init(&catalog));
    struct sight_writer *writer =
        sight_writer_create(&catalog, &(struct sight_process_info){ 1, 1, 1, START_NS });
    sight_writer_set_clock(writer, 0);
    for (unsigned number = first; number < first + REQUESTS_PER_STREAM; number++) {
        write_request(writer, &catalog, number);
        if ((number + 1) % REQUESTS_PER_CHUNK == 0)
            CHECK(sight_writer_flush(writer, START_NS + (number + 1) * GAP_NS, file));
    }
    sight_writer_destroy(writer);
    sight_catalog_deinit(&catalog);
}

static bool has(const struct sight_catalog *catalog, const struct sight_event *event, const char *key,
                const char *value)
{
    return strcmp(sight_string(catalog, sight_label_value(catalog, event->labels, key)), value) == 0;
}

static void check_totals(const struct sight_profile *profile)
{
    const struct sight_catalog *catalog = &profile->catalog;
    uint64_t cpu_ns = 0;
    uint64_t rare_ns = 0;
    uint64_t traced_ns = 0;
    uint64_t requests_of_b = 0;
    SIGHT_EACH (event, &profile->events) {
        sight_id outer = sight_leaf_function(catalog, sight_stack_at(catalog, event->stack).parent);
        cpu_ns += event->weight;
        rare_ns += strcmp(sight_string(catalog, sight_function_at(catalog, outer).name), "rare") == 0
                       ? event->weight
                       : 0;
        traced_ns += has(catalog, event, "trace_id", "280000") ? event->weight : 0;
        requests_of_b += has(catalog, event, "endpoint", "GET /b") ? event->count : 0;
        CHECK(event->kind != SIGHT_EVENT_TIME || event->latency);
    }
    CHECK_EQUAL(2 * SIGHT_MS * REQUESTS, cpu_ns);
    CHECK_EQUAL(REQUESTS / 3, requests_of_b);
    CHECK_EQUAL(5 * SIGHT_MS, traced_ns);
    CHECK(rare_ns > cpu_ns / 100 * 60 && rare_ns < cpu_ns / 100 * 65);
    uint64_t pulsed_ns = 0;
    for (sight_id id = 1; id <= profile->pulses.last; id++) {
        const struct sight_pulse *pulse = sight_table_row(&profile->pulses, id);
        pulsed_ns += pulse->cost_ns;
        CHECK(pulse->step <= SIGHT_STEP_MINUTE);
    }
    CHECK_EQUAL(cpu_ns, pulsed_ns);
}

TEST(totals_stay_exact_where_nothing_repeats)
{
    struct sight_buffer file = { 0 };
    for (unsigned first = 0; first < REQUESTS; first += REQUESTS_PER_STREAM)
        write_stream(first, &file);
    struct sight_profile profile;
    CHECK(sight_profile_init(&profile));
    struct sight_digest digest = { &profile,
                                   SIGHT_ALL_TIME,
                                   { (const char *[]){ "trace_id=280000" }, 1 },
                                   .most_recorded = 1000,
                                   .most_sums = MOST_SUMS,
                                   .strata_share = 0.5 };
    struct sight_reader *reader = sight_reader_create(&profile);
    for (struct sight_cursor input = sight_cursor_over(file.bytes, file.size);
         sight_reader_next(reader, &input, false);)
        CHECK(sight_digest_more(&digest, reader));
    CHECK(digest.compacted_rows > 0);
    CHECK(sight_reader_finish(reader, NULL) && sight_digest_finish(&digest));
    CHECK(profile.events.count <= MOST_SUMS && profile.catalog.strings.last <= MOST_SUMS + 100);
    check_totals(&profile);
    sight_profile_deinit(&profile);
    sight_buffer_deinit(&file);
}
