// Writes the periods that continuous mode would, for bench/history.rb and the tests of long inputs.
// Usage: periods DIR WORKERS FIRST_MINUTE MINUTES [SLOWER_FROM_MINUTE]. Minutes count from 2026-12-25 00:00
// UTC.
//
// The shape is that of a Redmine worker with five threads under load: in a minute, 600 requests and 27,000
// events, of which 19,000 are statements, in 17,000 stacks and their callers, 145 frames deep. From the last
// operand on, each request of "GET /page/1" also waits in Rates#fetch.
#include <stdio.h>
#include <time.h>

#include "base/array.h"
#include "base/clock.h"
#include "profile/latency.h"
#include "profile/writer.h"

enum {
    THREADS = 5,
    ENDPOINTS = 8,
    REQUESTS_PER_SECOND = 10,
    STATEMENTS = 48, // of an endpoint; a request runs two thirds of them
    CPU_STACKS = 40000,
    FUNCTIONS = 9000,
    TRUNK_DEPTH = 100,
    STATEMENT_DEPTH = 26,
    FIRST_DAY = 20812, // since the epoch
};

struct statement {
    sight_id stack, text;
};

static struct sight_catalog catalog;
static struct endpoint {
    sight_id labels;
    struct statement statements[STATEMENTS];
    sight_id cpu_stacks[CPU_STACKS / ENDPOINTS];
} endpoints[ENDPOINTS];
static sight_id idle_stack, planted_stack;
static uint64_t draws;

static uint64_t below(uint64_t limit)
{
    draws++;
    return sight_hash(&draws, sizeof draws) % limit;
}

// Low numbers are far more likely.
static uint64_t skewed_below(uint64_t limit)
{
    return below(below(below(limit) + 1) + 1);
}

static sight_id call(sight_id stack, const char *name, const char *file, uint32_t line)
{
    struct sight_function function = { .name = sight_intern_string(&catalog, name),
                                       .file = sight_intern_string(&catalog, file),
                                       .first_line = 1,
                                       .kind = file ? SIGHT_FRAME_RUBY : SIGHT_FRAME_C_METHOD };
    return sight_intern_stack(&catalog, stack,
                              sight_intern_frame(&catalog, sight_intern_function(&catalog, function), line));
}

// One frame in eight is the application's.
static sight_id descend(sight_id stack, uint64_t frames)
{
    for (; frames; frames--) {
        unsigned number = (unsigned)skewed_below(FUNCTIONS);
        char name[96];
        char file[128];
        snprintf(name, sizeof name, "Namespace%u::Component%u#operation_%x", number / 300, number / 8,
                 number * 2654435761U);
        snprintf(file, sizeof file,
                 number % 8 ? "/usr/local/bundle/gems/gem%u-1.0.0/lib/component%u.rb"
                            : "/app/app/part%u/component%u.rb",
                 number / 300, number / 8);
        stack = call(stack, name, file, 2 + (uint32_t)below(2));
    }
    return stack;
}

static sight_id ascend(sight_id stack, uint64_t frames)
{
    for (; frames; frames--)
        stack = sight_stack_at(&catalog, stack).parent;
    return stack;
}

static void make_endpoint(struct endpoint *endpoint, unsigned number, sight_id trunk)
{
    char text[512];
    snprintf(text, sizeof text, "GET /page/%u", number);
    endpoint->labels = sight_intern_label_text(&catalog, 0, "endpoint", text);
    sight_id action = descend(trunk, 20);
    if (number == 1)
        planted_stack =
            call(call(action, "Rates#fetch", "/app/app/rates.rb", 7), "IO#wait_readable", NULL, 0);
    for (unsigned i = 0; i < STATEMENTS; i++) {
        snprintf(text, sizeof text,
                 "SELECT \"table%u\".* FROM \"table%u\" INNER JOIN \"projects\" ON \"projects\".\"id\" = "
                 "\"table%u\".\"project_id\" "
                 "WHERE \"table%u\".\"column%x\" IN (?) ORDER BY \"position\" LIMIT ?",
                 i, i, i, i, (unsigned)below(4));
        endpoint->statements[i] = (struct statement){ descend(action, STATEMENT_DEPTH),
                                                      sight_intern_label_text(&catalog, 0, "text", text) };
    }
    for (size_t i = 0; i < SIGHT_COUNT(endpoint->cpu_stacks); i++) {
        sight_id near = i < STATEMENTS ? endpoint->statements[i].stack : endpoint->cpu_stacks[below(i)];
        uint64_t frames = 1 + below(5);
        endpoint->cpu_stacks[i] = descend(ascend(near, frames), frames);
    }
}

static void make_application(void)
{
    sight_id trunk = descend(0, TRUNK_DEPTH);
    idle_stack = call(ascend(trunk, TRUNK_DEPTH - 1), "Thread::Queue#pop", NULL, 0);
    for (unsigned i = 0; i < ENDPOINTS; i++)
        make_endpoint(&endpoints[i], i, trunk);
}

static sight_id cpu_stack(const struct endpoint *endpoint)
{
    return endpoint->cpu_stacks[skewed_below(SIGHT_COUNT(endpoint->cpu_stacks))];
}

// Moves the event's time on to its end.
static void spend(struct sight_writer *writer, struct sight_event *at, enum sight_activity activity,
                  uint64_t mean_ns, sight_id stack)
{
    struct sight_event event = *at;
    event.activity = (uint8_t)activity;
    event.duration_ns = mean_ns / 2 + below(mean_ns);
    event.stack = stack;
    if (activity == SIGHT_ACTIVITY_READY) {
        event.cause_thread = 1 + (sight_id)below(THREADS);
        event.cause_stack = cpu_stack(&endpoints[skewed_below(ENDPOINTS)]);
    }
    bool waits = activity == SIGHT_ACTIVITY_READY || activity == SIGHT_ACTIVITY_BLOCKED;
    event.count = waits ? 1 + (uint32_t)below(20) * (stack != planted_stack) : 0;
    event.samples = !waits;
    event.weight = waits ? 0 : event.duration_ns;
    sight_writer_event(writer, &event);
    at->time_ns += event.duration_ns;
}

static void serve(struct sight_writer *writer, struct sight_event *at, bool slower)
{
    const struct endpoint *endpoint = &endpoints[below(below(ENDPOINTS) + 1)];
    struct sight_event span = { .kind = SIGHT_EVENT_SPAN,
                                .time_ns = at->time_ns,
                                .thread = at->thread,
                                .labels = endpoint->labels,
                                .count = 1 };
    at->labels = endpoint->labels;
    for (uint64_t turn = 2 + below(3); turn; turn--) {
        sight_id waiting = endpoint->statements[below(STATEMENTS)].stack;
        spend(writer, at, below(8) ? SIGHT_ACTIVITY_HOLDING : SIGHT_ACTIVITY_GC, 25 * SIGHT_MS,
              cpu_stack(endpoint));
        spend(writer, at, SIGHT_ACTIVITY_READY, 15 * SIGHT_MS, waiting);
        spend(writer, at, SIGHT_ACTIVITY_BLOCKED, 10 * SIGHT_MS, call(waiting, "IO#wait_readable", NULL, 0));
        spend(writer, at, SIGHT_ACTIVITY_READY, 15 * SIGHT_MS, waiting);
    }
    if (slower && endpoint == &endpoints[1])
        spend(writer, at, SIGHT_ACTIVITY_BLOCKED, 60 * SIGHT_MS, planted_stack);
    at->labels = 0;
    span.duration_ns = at->time_ns - span.time_ns;
    span.name = sight_intern_string(&catalog, SIGHT_SPAN_REQUEST);
    sight_writer_event(writer, &span);
    span.latency = sight_latency_class(span.duration_ns);
    span.name = sight_intern_string(&catalog, SIGHT_SPAN_QUERY);
    for (size_t i = 0; i < STATEMENTS; i++) {
        span.stack = endpoint->statements[i].stack;
        span.attributes = endpoint->statements[i].text;
        span.count = span.repeats = i ? 1 : 10 + (uint32_t)below(10);
        span.requests = 1;
        span.longest_ns = 200 * SIGHT_US + below(SIGHT_MS);
        span.duration_ns = span.longest_ns * span.count;
        if (below(3))
            sight_writer_event(writer, &span);
    }
}

static void collect_garbage(struct sight_writer *writer, uint64_t time_ns, uint64_t cycle)
{
    char number[32];
    snprintf(number, sizeof number, "%llu", (unsigned long long)cycle);
    sight_id kind = sight_intern_label_text(&catalog, 0, "kind", cycle % 13 ? "minor" : "major");
    for (size_t phase = 0; phase < 2; phase++) {
        sight_id attributes = sight_intern_label_text(&catalog, kind, "phase", phase ? "sweep" : "mark");
        sight_writer_event(writer,
                           &(struct sight_event){ .kind = SIGHT_EVENT_SPAN,
                                                  .time_ns = time_ns,
                                                  .duration_ns = below(20 * SIGHT_MS),
                                                  .count = 1,
                                                  .thread = 1,
                                                  .name = sight_intern_string(&catalog, SIGHT_SPAN_GC),
                                                  .attributes = sight_intern_label_text(&catalog, attributes,
                                                                                        "cycle", number) });
    }
}

static void write_second(struct sight_writer *writer, uint64_t second, bool slower)
{
    for (sight_id thread = 1; thread <= THREADS; thread++) {
        struct sight_event at = { .time_ns = second * SIGHT_SECOND, .thread = thread };
        for (size_t i = 0; i < REQUESTS_PER_SECOND / THREADS; i++)
            serve(writer, &at, slower);
        at.activity = SIGHT_ACTIVITY_BLOCKED;
        at.duration_ns = SIGHT_EXCESS((second + 1) * SIGHT_SECOND, at.time_ns);
        at.stack = idle_stack;
        at.count = 1;
        sight_writer_event(writer, &at);
    }
    collect_garbage(writer, second * SIGHT_SECOND, 2 * second);
    collect_garbage(writer, second * SIGHT_SECOND + SIGHT_SECOND / 2, 2 * second + 1);
    sight_writer_event(writer,
                       &(struct sight_event){ .kind = SIGHT_EVENT_COUNTER,
                                              .time_ns = second * SIGHT_SECOND,
                                              .weight = (300 << 20) + below(50 << 20),
                                              .name = sight_intern_string(&catalog, SIGHT_COUNTER_RSS) });
    sight_writer_usage(writer, &(struct sight_usage){ 750 * SIGHT_MS, 4 * SIGHT_MS, 30, 750 * SIGHT_MS });
}

static bool write_period(const char *directory, unsigned pid, uint64_t minute, bool slower)
{
    uint64_t first_second = (uint64_t)FIRST_DAY * 86400 + minute * 60;
    char time[32];
    char path[4096];
    strftime(time, sizeof time, "%Y%m%dT%H%M%S", gmtime(&(time_t){ (time_t)first_second }));
    snprintf(path, sizeof path, "%s/%s.000Z-web-%u-%u.rbsight", directory, time, pid, (unsigned)minute + 1);
    draws = (minute + 1) << 40 | (uint64_t)pid << 28;
    struct sight_writer *writer =
        sight_writer_create(&catalog, &(struct sight_process_info){ pid, 1, 1, first_second * SIGHT_SECOND });
    if (!writer)
        return false;
    sight_writer_set_clock(writer, 0);
    sight_writer_property(writer, SIGHT_PROPERTY_DIRECTORY, "/app");
    for (uint32_t serial = 1; serial <= THREADS; serial++) {
        char name[32];
        snprintf(name, sizeof name, "puma srv tp %03u", serial);
        sight_writer_thread(writer, &(struct sight_thread_info){ .serial = serial, .name = name });
    }
    struct sight_buffer out = { 0 };
    bool whole = true;
    for (uint64_t second = first_second; whole && second < first_second + 60; second++) {
        write_second(writer, second, slower);
        if (second == first_second + 59)
            sight_writer_end(writer);
        whole = sight_writer_flush(writer, (second + 1) * SIGHT_SECOND, &out);
    }
    FILE *file = whole ? fopen(path, "wb") : NULL;
    whole = file && fwrite(out.bytes, 1, out.size, file) == out.size;
    whole = file && fclose(file) == 0 && whole;
    sight_buffer_deinit(&out);
    sight_writer_destroy(writer);
    return whole;
}

int main(int argc, char **argv)
{
    if (argc < 5 || !sight_catalog_init(&catalog))
        return 2;
    uint64_t first = strtoull(argv[3], NULL, 10);
    uint64_t slower_from = argc > 5 ? strtoull(argv[5], NULL, 10) : UINT64_MAX;
    make_application();
    for (uint64_t minute = first; minute < first + strtoull(argv[4], NULL, 10); minute++) {
        for (unsigned worker = 0; worker < strtoul(argv[2], NULL, 10); worker++) {
            if (!write_period(argv[1], 100 + worker, minute, minute >= slower_from)) {
                perror(argv[1]);
                return 1;
            }
        }
    }
    return 0;
}
