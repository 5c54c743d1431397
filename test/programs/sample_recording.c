// Prints a small recording whose every total is known. test/formats/formats_helper.rb lists them.
// Usage: sample_recording [timeline | hostile NAME]
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "profile/writer.h"

enum {
    MAIN = 1,
    WEB,
    PID = 4200,
};
#define START (1000 * SIGHT_SECOND)

static struct sight_catalog catalog;
static struct sight_writer *writer;

static sight_id call(sight_id parent, enum sight_frame_kind kind, const char *name, const char *place,
                     uint32_t line)
{
    struct sight_function function = {
        .name = sight_intern_string(&catalog, name),
        .first_line = line / 10 * 10,
        .kind = kind,
    };
    *(kind == SIGHT_FRAME_RUBY ? &function.file : &function.library) = sight_intern_string(&catalog, place);
    return sight_intern_stack(&catalog, parent,
                              sight_intern_frame(&catalog, sight_intern_function(&catalog, function), line));
}

static sight_id ruby(sight_id parent, const char *name, uint32_t line)
{
    return call(parent, SIGHT_FRAME_RUBY, name, "/app/shop.rb", line);
}

static sight_id label(sight_id labels, const char *key, const char *value)
{
    return sight_intern_label_text(&catalog, labels, key, value);
}

static void add(struct sight_event event, uint64_t from_ms, uint64_t to_ms)
{
    event.time_ns = START + from_ms * SIGHT_MS;
    event.duration_ns = (to_ms - from_ms) * SIGHT_MS;
    sight_writer_event(writer, &event);
}

// Running time is written as samples of 10 ms.
static void spend(struct sight_event event, uint64_t from_ms, uint64_t to_ms, bool timeline)
{
    if (event.activity >= SIGHT_ACTIVITY_READY) {
        event.count = 1;
        add(event, from_ms, to_ms);
    } else {
        event.weight = 10 * SIGHT_MS;
        event.samples = 1;
        for (uint64_t at_ms = from_ms; at_ms < to_ms; at_ms += 10)
            add(event, at_ms, at_ms + 10);
    }
    event.kind = SIGHT_EVENT_SPELL;
    event.cause_thread = event.cause_stack = 0; // spells name no holder
    event.tid = PID;                            // as with M:N, the threads share a native one
    if (timeline)
        add(event, from_ms, to_ms);
}

static void begin(uint64_t pid, const char *title)
{
    writer = sight_writer_create(&catalog, &(struct sight_process_info){ pid, 1, 1, START });
    if (!writer)
        abort();
    sight_writer_property(writer, SIGHT_PROPERTY_TITLE, title);
    sight_writer_property(writer, SIGHT_PROPERTY_RATE, "100");
    sight_writer_thread(writer,
                        &(struct sight_thread_info){ .serial = MAIN, .tid = (uint32_t)pid, .main = true });
}

static void end(struct sight_buffer *out)
{
    sight_writer_end(writer);
    sight_writer_flush(writer, START + SIGHT_SECOND, out);
    sight_writer_destroy(writer);
}

static void add_time(sight_id top, bool timeline)
{
    sight_id render = ruby(top, "Report#render", 21);
    sight_id recursive = ruby(ruby(ruby(top, "Tree#walk", 31), "Tree#visit", 41), "Tree#walk", 32);
    sight_id deflate = call(call(render, SIGHT_FRAME_C_METHOD, "Zlib.deflate", NULL, 0), SIGHT_FRAME_NATIVE,
                            "deflate", "/lib/libz.so.1", 0);
    sight_id fault = call(deflate, SIGHT_FRAME_KERNEL, "page_fault", "[kernel]", 0);
    sight_id sleeping = call(top, SIGHT_FRAME_C_METHOD, "Kernel#sleep", NULL, 0);
    sight_id query = ruby(0, "Api#query", 51);
    sight_id reading = call(query, SIGHT_FRAME_C_METHOD, "IO#read", NULL, 0);
    sight_id traced =
        label(label(0, "trace_id", "4142434445464748494a4b4c4d4e4f50"), "span_id", "6162636465666768");
    sight_id posts = label(traced, "endpoint", "GET /posts");

#define ON(who, what, where) .thread = (who), .activity = SIGHT_ACTIVITY_##what, .stack = (where)
    spend((struct sight_event){ ON(MAIN, HOLDING, render) }, 0, 400, timeline);
    spend((struct sight_event){ ON(MAIN, GC, render) }, 400, 450, timeline);
    spend((struct sight_event){ ON(MAIN, HOLDING, recursive) }, 450, 600, timeline);
    spend((struct sight_event){ ON(MAIN, NATIVE, fault) }, 600, 700, timeline);
    spend((struct sight_event){ ON(MAIN, BLOCKED, sleeping) }, 700, 1000, timeline);
    spend((struct sight_event){ ON(WEB, READY, query), .labels = posts, .cause_thread = MAIN,
                                .cause_stack = render },
          0, 400, timeline);
    spend((struct sight_event){ ON(WEB, BLOCKED, reading), .labels = posts }, 400, 800, timeline);
    spend((struct sight_event){ ON(WEB, HOLDING, query), .labels = posts }, 800, 1000, timeline);
}

static void add_others(sight_id top)
{
    sight_id render = ruby(top, "Report#render", 21);
#define NAMED(what, text) .kind = SIGHT_EVENT_##what, .name = sight_intern_string(&catalog, text)
    add((struct sight_event){ NAMED(SPAN, SIGHT_SPAN_GC), .thread = MAIN, .count = 1,
                              .attributes = label(label(0, "phase", "mark"), "cause", "newobj") },
        400, 450);
    add((struct sight_event){ NAMED(SPAN, SIGHT_SPAN_REQUEST), .thread = WEB, .count = 1 }, 0, 900);
    add((struct sight_event){ NAMED(SPAN, SIGHT_SPAN_REQUEST), .thread = WEB, .count = 1 }, 500, 1000);
    add((struct sight_event){ NAMED(FIBER_WAIT, NULL), .thread = WEB, .count = 1, .fiber = 2,
                              .stack = ruby(0, "Api#query", 51) },
        100, 350);
    add((struct sight_event){ NAMED(COUNTER, SIGHT_COUNTER_RSS), .weight = 3000000 }, 100, 100);
    add((struct sight_event){ NAMED(COUNTER, SIGHT_COUNTER_RSS), .weight = 2000000 }, 900, 900);
    add((struct sight_event){ NAMED(ALLOCATION, "String"), .thread = MAIN, .stack = render, .count = 5000,
                              .weight = 200000 },
        200, 200);
    add((struct sight_event){ NAMED(HEAP, "String"), .thread = MAIN, .stack = render, .count = 70,
                              .weight = 2800 },
        990, 990);
}

// Puts `name` wherever a program can put text.
static void add_hostile(const char *name)
{
    sight_id stack = call(ruby(0, "<main>", 11), SIGHT_FRAME_RUBY, name, name, 12);
    sight_id labels = label(0, name, name);
    sight_writer_thread(writer, &(struct sight_thread_info){ .serial = WEB, .name = name });
    spend((struct sight_event){ ON(WEB, HOLDING, stack), .labels = labels }, 0, 500, false);
    spend((struct sight_event){ ON(WEB, NATIVE, call(stack, SIGHT_FRAME_NATIVE, "f", name, 0)) }, 500, 600,
          false);
    spend((struct sight_event){ ON(MAIN, READY, stack), .cause_thread = WEB, .cause_stack = stack }, 0, 500,
          false);
    add((struct sight_event){ NAMED(SPAN, name), .thread = WEB, .attributes = labels }, 0, 100);
    add((struct sight_event){ NAMED(COUNTER, name), .weight = 1 }, 0, 0);
    add((struct sight_event){ NAMED(ALLOCATION, name), .thread = WEB, .stack = stack, .count = 1 }, 0, 0);
}

int main(int argc, char **argv)
{
    struct sight_buffer out = { 0 };
    if (!sight_catalog_init(&catalog))
        return 1;
    if (argc == 3 && strcmp(argv[1], "hostile") == 0) {
        begin(PID, argv[2]);
        add_hostile(argv[2]);
    } else {
        sight_id top = ruby(0, "<main>", 11);
        begin(PID, "ruby shop.rb");
        sight_writer_thread(writer,
                            &(struct sight_thread_info){ .serial = WEB, .tid = PID + 1, .name = "web" });
        add_time(top, argc == 2 && strcmp(argv[1], "timeline") == 0);
        add_others(top);
        end(&out);
        begin(PID + 100, "worker");
        spend((struct sight_event){ ON(MAIN, HOLDING, ruby(top, "Job#perform", 61)) }, 0, 100, false);
    }
    end(&out);
    bool written = !out.failed && fwrite(out.bytes, 1, out.size, stdout) == out.size;
    sight_buffer_deinit(&out);
    sight_catalog_deinit(&catalog);
    return !written;
}
