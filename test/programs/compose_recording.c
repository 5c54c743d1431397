// Prints the recording of one process that test/analysis/scene.rb describes on stdin.
// The input is words that end in NUL. A word that starts with "!" is an order, and takes the words before it.
#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "profile/writer.h"

enum {
    MOST_WORDS = 32
};

static struct sight_catalog catalog;
static struct sight_writer *writer;
static char *words[MOST_WORDS];
// What the orders "stack" and "labels" made, which later words give by index from 1.
static SIGHT_ARRAY(sight_id) made;

static uint64_t number(size_t word)
{
    return strtoull(words[word], NULL, 10);
}

static uint32_t small(size_t word)
{
    return (uint32_t)number(word);
}

static sight_id text(size_t word)
{
    return sight_intern_string(&catalog, words[word]);
}

static sight_id earlier(size_t word)
{
    return number(word) ? made.items[number(word) - 1] : 0;
}

static void add_process(void)
{
    writer =
        sight_writer_create(&catalog, &(struct sight_process_info){ number(0), number(0), 1, number(1) });
}

static void set_clock(void)
{
    sight_writer_set_clock(writer, number(0));
}

static void add_property(void)
{
    sight_writer_property(writer, words[0], words[1]);
}

static void add_thread(void)
{
    sight_writer_thread(writer, &(struct sight_thread_info){ .serial = small(0),
                                                             .name = words[1],
                                                             .main = small(2),
                                                             .ractor = small(3),
                                                             .ractor_name = words[4],
                                                             .started_ns = number(5),
                                                             .ended_ns = number(6) });
}

static void add_stack(void)
{
    struct sight_function function = {
        .name = text(1), .file = text(2), .first_line = small(4), .kind = small(5)
    };
    sight_id frame = sight_intern_frame(&catalog, sight_intern_function(&catalog, function), small(3));
    (void)SIGHT_PUSH(&made, sight_intern_stack(&catalog, earlier(0), frame));
}

static void add_labels(void)
{
    sight_id labels = sight_intern_label(&catalog, earlier(0), text(1), text(2));
    (void)SIGHT_PUSH(&made, labels);
}

static void add_event(void)
{
    struct sight_event event = {
        .kind = (uint8_t)number(0),
        .activity = (uint8_t)number(1),
        .time_ns = number(2),
        .duration_ns = number(3),
        .weight = number(4),
        .count = small(5),
        .samples = small(6),
        .thread = small(7),
        .stack = earlier(8),
        .labels = earlier(9),
        .name = text(10),
        .attributes = earlier(11),
        .cause_thread = small(12),
        .cause_stack = earlier(13),
        .lock = small(14),
        .longest_ns = number(15),
        .repeats = small(16),
        .requests = small(17),
    };
    sight_writer_event(writer, &event);
}

static void add_usage(void)
{
    sight_writer_usage(writer, &(struct sight_usage){ number(0), number(1), number(2), number(3) });
}

static void add_loss(void)
{
    sight_writer_loss(writer, words[0], number(1));
}

static void add_note(void)
{
    sight_writer_note(writer, words[0]);
}

static void add_end(void)
{
    sight_writer_end(writer);
}

static void flush(void)
{
    struct sight_buffer out = { 0 };
    if (!sight_writer_flush(writer, number(0), &out) || fwrite(out.bytes, 1, out.size, stdout) != out.size)
        abort();
    sight_buffer_deinit(&out);
}

static const struct {
    const char *name;
    void (*run)(void);
} orders[] = {
    { "!process", add_process }, { "!clock", set_clock }, { "!property", add_property },
    { "!thread", add_thread },   { "!stack", add_stack }, { "!labels", add_labels },
    { "!event", add_event },     { "!usage", add_usage }, { "!loss", add_loss },
    { "!note", add_note },       { "!end", add_end },     { "!flush", flush },
};

int main(void)
{
    if (!sight_catalog_init(&catalog))
        return 1;
    size_t capacities[MOST_WORDS] = { 0 };
    size_t count = 0;
    while (count < MOST_WORDS && getdelim(&words[count], &capacities[count], 0, stdin) > 0) {
        const char *word = words[count++];
        for (size_t i = 0; i < SIGHT_COUNT(orders); i++) {
            if (strcmp(word, orders[i].name) == 0) {
                orders[i].run();
                count = 0;
            }
        }
    }
    return count != 0;
}
