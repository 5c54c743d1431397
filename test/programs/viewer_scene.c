// Writes a recording with known contents to stdout, for the viewer's tests and benchmark.
//   viewer_scene shop [NAME]          ten seconds with every kind of event; NAME goes wherever text can stand
//   viewer_scene wide SAMPLES STACKS  distinct stacks, 40 frames deep, on 16 threads
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "profile/writer.h"

enum {
    EVENTS_PER_FLUSH = 50000,
    STEP_MS = 100,
    SHOP_MS = 10000,
};

static struct sight_catalog catalog;
static struct sight_writer *writer;
static uint64_t origin_ns;

static void flush(uint64_t now_ns)
{
    struct sight_buffer out = { 0 };
    if (!sight_writer_flush(writer, origin_ns + now_ns, &out) ||
        fwrite(out.bytes, 1, out.size, stdout) != out.size)
        exit(1);
    sight_buffer_deinit(&out);
}

static void begin_process(uint64_t pid, const char *title)
{
    writer =
        sight_writer_create(&catalog, &(struct sight_process_info){ .pid = pid, .started_ns = origin_ns });
    if (!writer)
        exit(1);
    sight_writer_property(writer, SIGHT_PROPERTY_TITLE, title);
    sight_writer_property(writer, SIGHT_PROPERTY_RUBY, "3.4.8");
    sight_writer_property(writer, SIGHT_PROPERTY_DIRECTORY, "/srv/shop");
}

static void end_process(uint64_t now_ns)
{
    sight_writer_end(writer);
    flush(now_ns);
    sight_writer_destroy(writer);
}

static void add_thread(uint32_t serial, const char *name)
{
    sight_writer_thread(writer, &(struct sight_thread_info){ .serial = serial, .name = name, .main = !name });
}

static sight_id call(sight_id caller, const char *name, const char *file, uint32_t line)
{
    struct sight_function function = {
        .name = sight_intern_string(&catalog, name),
        .file = sight_intern_string(&catalog, file),
        .first_line = file != NULL,
        .kind = file ? SIGHT_FRAME_RUBY : SIGHT_FRAME_C_METHOD,
    };
    return sight_intern_stack(&catalog, caller,
                              sight_intern_frame(&catalog, sight_intern_function(&catalog, function), line));
}

static void add(struct sight_event event, uint64_t start_ms, uint64_t length_ms)
{
    event.time_ns = origin_ns + start_ms * SIGHT_MS;
    event.duration_ns = length_ms * SIGHT_MS;
    sight_writer_event(writer, &event);
}

static void spend(struct sight_event event, enum sight_activity activity, uint64_t start_ms,
                  uint64_t length_ms)
{
    bool waits = activity == SIGHT_ACTIVITY_READY || activity == SIGHT_ACTIVITY_BLOCKED;
    event.activity = (uint8_t)activity;
    event.weight = waits ? 0 : length_ms * SIGHT_MS;
    event.count = waits;
    event.samples = waits ? 1 : (uint32_t)length_ms / 4;
    add(event, start_ms, length_ms);
}

static void mark(struct sight_event event, enum sight_event_kind kind, const char *name, uint64_t start_ms,
                 uint64_t length_ms)
{
    event.kind = (uint8_t)kind;
    event.name = sight_intern_string(&catalog, name);
    event.count += !event.count;
    add(event, start_ms, length_ms);
}

// For five seconds "web" serves posts. Then "exporter" takes the GVL, and web's searches wait for it.
static void shop_step(uint64_t ms, const char *name)
{
    sight_id server =
        call(0, "Puma::Server#handle", "/usr/lib/ruby/gems/3.4.0/gems/puma-6.4.0/lib/puma/server.rb", 9);
    sight_id rack =
        call(server, "Rack::Head#call", "/usr/lib/ruby/gems/3.4.0/gems/rack-3.0.8/lib/rack/head.rb", 15);
    sight_id job = call(0, "Exporter#run", "/srv/shop/export.rb", 5);
    sight_id rows = call(call(job, "Exporter#rows", "/srv/shop/export.rb", 14), "block in Exporter#rows",
                         "/srv/shop/export.rb", 16);
    bool late = ms >= SHOP_MS / 2;
    sight_id action = call(rack, late ? "Search#index" : "Posts#index", "/srv/shop/app.rb", late ? 31 : 12);
    struct sight_event web = {
        .thread = 2,
        .stack = action,
        .labels = sight_intern_label_text(&catalog, 0, name ? name : "endpoint",
                                          name   ? name
                                          : late ? "GET /search"
                                                 : "GET /posts"),
    };
    struct sight_event exporter = { .thread = 3, .stack = late ? rows : call(job, "Kernel#sleep", NULL, 0) };
    mark(web, SIGHT_EVENT_SPAN, SIGHT_SPAN_REQUEST, ms, STEP_MS);
    if (late) {
        spend(exporter, SIGHT_ACTIVITY_HOLDING, ms, 90);
        spend(exporter, SIGHT_ACTIVITY_GC, ms + 90, 10);
        exporter.attributes = sight_intern_label_text(&catalog, 0, "phase", "mark");
        mark(exporter, SIGHT_EVENT_SPAN, SIGHT_SPAN_GC, ms + 90, 10);
        web.cause_thread = 3;
        web.cause_stack = rows;
        spend(web, SIGHT_ACTIVITY_READY, ms, STEP_MS);
        return;
    }
    spend(exporter, SIGHT_ACTIVITY_BLOCKED, ms, STEP_MS);
    spend(web, SIGHT_ACTIVITY_HOLDING, ms, 20);
    web.stack = call(action, name ? name : "String#gsub", name, 0);
    spend(web, SIGHT_ACTIVITY_HOLDING, ms + 20, 40);
    web.stack = call(action, "IO#wait_readable", NULL, 0);
    spend(web, SIGHT_ACTIVITY_BLOCKED, ms + 60, 40);
    web.attributes = sight_intern_label_text(&catalog, 0, "text", name ? name : "SELECT * FROM posts");
    mark(web, SIGHT_EVENT_SPAN, SIGHT_SPAN_QUERY, ms + 60, 40);
}

static void shop_worker(void)
{
    begin_process(101, "shop worker");
    add_thread(1, NULL);
    struct sight_event event = { .thread = 1, .stack = call(0, "Mailer#deliver", "/srv/shop/mailer.rb", 8) };
    spend(event, SIGHT_ACTIVITY_HOLDING, 0, 1000);
    event.kind = SIGHT_EVENT_SPELL;
    spend(event, SIGHT_ACTIVITY_HOLDING, 0, 750);
    spend(event, SIGHT_ACTIVITY_READY, 750, 250);
    mark(event, SIGHT_EVENT_FIBER_WAIT, NULL, 0, 700);
    end_process(1000 * SIGHT_MS);
}

static void shop(const char *name)
{
    begin_process(100, name ? name : "shop server");
    add_thread(1, NULL);
    add_thread(2, "web");
    add_thread(3, name ? name : "exporter");
    sight_id top = call(0, "<main>", "/srv/shop/app.rb", 40);
    spend((struct sight_event){ .thread = 1, .stack = call(top, "Thread#join", NULL, 0) },
          SIGHT_ACTIVITY_BLOCKED, 0, SHOP_MS);
    for (uint64_t ms = 0; ms < SHOP_MS; ms += STEP_MS) {
        shop_step(ms, name);
        mark((struct sight_event){ .weight = 50000000 + ms * 5000 }, SIGHT_EVENT_COUNTER, SIGHT_COUNTER_RSS,
             ms, 0);
        mark((struct sight_event){ .weight = 20000000 }, SIGHT_EVENT_COUNTER, SIGHT_COUNTER_HEAP, ms, 0);
    }
    struct sight_event objects = { .thread = 1,
                                   .stack = call(top, "Cache#fill", "/srv/shop/cache.rb", 3),
                                   .count = 3000,
                                   .weight = 120000 };
    mark(objects, SIGHT_EVENT_ALLOCATION, name ? name : "String", 1000, 0);
    mark(objects, SIGHT_EVENT_HEAP, name ? name : "String", 9900, 0);
    sight_writer_loss(writer, name ? name : "buffer full", 7);
    sight_writer_note(writer, name ? name : "This recording is made up.");
    end_process(SHOP_MS * SIGHT_MS);
    shop_worker();
}

static uint64_t scramble(uint64_t number)
{
    return sight_hash(&number, sizeof number);
}

// Stack `number` is spelt in base 4 by ten of its frames, between a shared trunk and frames that follow from
// it.
static sight_id wide_stack(uint64_t number)
{
    sight_id stack = 0;
    for (unsigned depth = 0; depth < 40; depth++) {
        uint64_t choice = depth < 20   ? 0
                          : depth < 30 ? number >> (2 * (depth - 20)) & 3
                                       : scramble(number + depth) % 500;
        char name[32];
        (void)snprintf(name, sizeof name, "Layer%u#step%u", depth, (unsigned)choice);
        stack =
            call(stack, name, depth % 3 ? "/srv/shop/layers.rb" : "/gems/3.4.0/gems/rack-3.0.8/lib/rack.rb",
                 depth + 1);
    }
    return stack;
}

static void wide(uint64_t samples, uint64_t stack_count)
{
    sight_id *stacks = calloc(stack_count, sizeof *stacks);
    if (!stacks)
        exit(1);
    begin_process(100, "wide");
    for (uint32_t serial = 1; serial <= 16; serial++)
        add_thread(serial, "worker");
    for (uint64_t i = 0; i < stack_count; i++)
        stacks[i] = wide_stack(i);
    for (uint64_t i = 0; i < samples; i++) {
        struct sight_event event = { .thread = 1 + i % 16,
                                     .stack = stacks[(i < stack_count ? i : scramble(i)) % stack_count] };
        spend(event, scramble(i) % 8 ? SIGHT_ACTIVITY_HOLDING : SIGHT_ACTIVITY_NATIVE, i / 16 * 4, 4);
        if ((i + 1) % EVENTS_PER_FLUSH == 0)
            flush(i / 16 * 4 * SIGHT_MS);
    }
    end_process(samples / 16 * 4 * SIGHT_MS);
    free(stacks);
}

int main(int argc, char **argv)
{
    origin_ns = sight_now_ns();
    if (!sight_catalog_init(&catalog))
        return 1;
    if (argc >= 2 && strcmp(argv[1], "shop") == 0)
        shop(argv[2]);
    else if (argc == 4 && strcmp(argv[1], "wide") == 0 && strtoull(argv[3], NULL, 10))
        wide(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10));
    else
        return 2;
    sight_catalog_deinit(&catalog);
    return fflush(stdout) != 0;
}
