// Prints a recording of a busy threaded server, for bench/reports.rb. Usage: large_recording SAMPLES STACKS
// Every sample is an event of its own, which is the worst case for a reader.
#include <stdio.h>

#include "base/array.h"
#include "base/clock.h"
#include "profile/writer.h"

enum {
    THREADS = 16,
    ENDPOINTS = 30,
    STACKS_PER_FUNCTION = 10,
    LINES = 4,
    TRUNK_DEPTH = 40,
    DEEPEST = 120,
    LONGEST_BRANCH = 7,
    EVENTS_PER_CHUNK = 4000,
};

static const uint64_t PERIOD_NS = 4 * SIGHT_MS, START_NS = SIGHT_SECOND;

struct leaf {
    sight_id stack;
    uint32_t depth;
};

static struct sight_catalog catalog;

static uint64_t random_below(uint64_t limit)
{
    static uint64_t count;
    count++;
    return limit ? sight_hash(&count, sizeof count) % limit : 0;
}

// One in five is the application's.
static sight_id random_frame(size_t functions)
{
    unsigned number = (unsigned)random_below(functions);
    char name[64];
    char file[128];
    snprintf(name, sizeof name, "Module%u::Class%u#method_%u", number / 200, number / 10, number);
    if (number % 5)
        snprintf(file, sizeof file, "/usr/local/bundle/gems/gem%u-1.0.0/lib/class%u.rb", number / 200,
                 number / 10);
    else
        snprintf(file, sizeof file, "/app/app/models/class%u.rb", number / 10);
    struct sight_function function = { .name = sight_intern_string(&catalog, name),
                                       .file = sight_intern_string(&catalog, file),
                                       .first_line = 1 + number % 10 * 10 };
    return sight_intern_frame(&catalog, sight_intern_function(&catalog, function),
                              function.first_line + (uint32_t)random_below(LINES));
}

// Each stack branches off an earlier one, and all share a trunk, as under a middleware chain.
static void grow_stacks(struct leaf *leaves, size_t count)
{
    size_t functions = count / STACKS_PER_FUNCTION + 1;
    for (size_t i = 0; i < count; i++) {
        struct leaf leaf = i ? leaves[random_below(i)] : leaves[0];
        for (; leaf.depth > DEEPEST - LONGEST_BRANCH; leaf.depth--)
            leaf.stack = sight_stack_at(&catalog, leaf.stack).parent;
        for (uint64_t frames = i ? 1 + random_below(LONGEST_BRANCH) : TRUNK_DEPTH; frames;
             frames--, leaf.depth++)
            leaf.stack = sight_intern_stack(&catalog, leaf.stack, random_frame(functions));
        leaves[i] = leaf;
    }
}

static struct sight_event make_event(size_t index, const struct leaf *leaves, size_t stacks)
{
    char endpoint[32];
    snprintf(endpoint, sizeof endpoint, "GET /page/%u", (unsigned)random_below(ENDPOINTS));
    struct sight_event event = {
        .time_ns = START_NS + index / THREADS * PERIOD_NS,
        .duration_ns = PERIOD_NS,
        .samples = 1,
        .thread = (sight_id)(1 + index % THREADS),
        .labels = sight_intern_label_text(&catalog, 0, "endpoint", endpoint),
        .activity = SIGHT_ACTIVITY_HOLDING,
        .weight = PERIOD_NS,
    };
    // Every stack gets a CPU sample, so that every format has them all.
    uint64_t chance = index < stacks ? 0 : random_below(10);
    event.stack = leaves[index < stacks ? index : random_below(stacks)].stack;
    if (chance < 6)
        return event;
    event.weight = 0;
    event.count = 1;
    event.activity = chance < 8 ? SIGHT_ACTIVITY_BLOCKED : SIGHT_ACTIVITY_READY;
    if (event.activity == SIGHT_ACTIVITY_READY) {
        event.cause_thread = 1 + event.thread % THREADS;
        event.cause_stack = leaves[random_below(stacks)].stack;
    }
    return event;
}

static bool print_events(struct sight_writer *writer, size_t samples, const struct leaf *leaves,
                         size_t stacks)
{
    struct sight_buffer out = { 0 };
    bool printed = true;
    for (size_t i = 0; printed && i < samples; i++) {
        struct sight_event event = make_event(i, leaves, stacks);
        sight_writer_event(writer, &event);
        if (i + 1 == samples)
            sight_writer_end(writer);
        else if ((i + 1) % EVENTS_PER_CHUNK)
            continue;
        out.size = 0;
        printed = sight_writer_flush(writer, event.time_ns + PERIOD_NS, &out) &&
                  fwrite(out.bytes, 1, out.size, stdout) == out.size;
    }
    sight_buffer_deinit(&out);
    return printed;
}

int main(int argc, char **argv)
{
    size_t samples = argc == 3 ? strtoull(argv[1], NULL, 10) : 0;
    size_t stacks = argc == 3 ? strtoull(argv[2], NULL, 10) : 0;
    if (!samples || !stacks || !sight_catalog_init(&catalog))
        return 2;
    struct leaf *leaves = calloc(stacks, sizeof *leaves);
    struct sight_writer *writer =
        sight_writer_create(&catalog, &(struct sight_process_info){ 1, 1, 1, START_NS });
    bool printed = leaves && writer;
    if (printed) {
        grow_stacks(leaves, stacks);
        for (uint32_t serial = 1; serial <= THREADS; serial++) {
            char name[16];
            snprintf(name, sizeof name, "web-%u", serial);
            sight_writer_thread(writer, &(struct sight_thread_info){ .serial = serial, .name = name });
        }
        printed = print_events(writer, samples, leaves, stacks);
    }
    free(leaves);
    sight_writer_destroy(writer);
    return !printed;
}
