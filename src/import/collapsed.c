#include "import/import.h"

#include <stdio.h>
#include <string.h>

#include "base/buffer.h"

enum {
    QUOTED_BYTES_MAX = 40
};

struct reader {
    const struct sight_import *import;
    sight_id thread;
    uint64_t unit_ns;     // of a count, by the last `# unit:` line; 0 when unknown
    uint64_t total_ns;    // of the counts that have a unit
    uint64_t thousandths; // of those that have none
    bool rounded;
    size_t line_number, stacks;
};

static bool drop_end(struct sight_cursor *text, const char *end)
{
    size_t size = strlen(end);
    bool found = text->left >= size && memcmp(text->at + text->left - size, end, size) == 0;
    text->left -= found ? size : 0;
    return found;
}

static bool drop_start(struct sight_cursor *text, const char *start)
{
    return sight_cursor_starts_with(*text, start) && !sight_cursor_take(text, strlen(start)).failed;
}

// Blanks, the no-break space of pasted text, and DOS's end of file.
static bool drop_blank_end(struct sight_cursor *text)
{
    return drop_end(text, " ") || drop_end(text, "\t") || drop_end(text, "\xc2\xa0") ||
           drop_end(text, "\x1a");
}

// A byte order mark can start any line of files that were joined.
static struct sight_cursor trim(struct sight_cursor text)
{
    while (drop_start(&text, " ") || drop_start(&text, "\t") || drop_start(&text, "\xc2\xa0") ||
           drop_start(&text, "\xef\xbb\xbf") || drop_blank_end(&text))
        ;
    return text;
}

// Cuts the digits off the end of `text`, and returns how many there were. A huge number stops growing.
static size_t drop_number(struct sight_cursor *text, uint64_t *number)
{
    size_t end = text->left;
    while (text->left && text->at[text->left - 1] >= '0' && text->at[text->left - 1] <= '9')
        text->left--;
    *number = 0;
    for (size_t i = text->left; i < end; i++)
        *number = SIGHT_MIN(*number, SIGHT_INPUT_TOTAL_MAX / 4) * 10 + (uint64_t)(text->at[i] - '0');
    return end - text->left;
}

// Cuts the count off the end of `line`, in thousandths: flamegraph.pl takes fractions too.
static bool drop_count(struct sight_cursor *line, uint64_t *thousandths)
{
    uint64_t whole;
    uint64_t fraction = 0;
    size_t digits = drop_number(line, &whole);
    const uint8_t *decimals = line->at + line->left;
    if (digits && drop_end(line, ".")) {
        for (size_t place = 0; place < 3; place++)
            fraction = fraction * 10 + (place < digits ? (uint64_t)(decimals[place] - '0') : 0);
        digits = drop_number(line, &whole);
    }
    *thousandths = SIGHT_MIN(whole, SIGHT_INPUT_TOTAL_MAX / 500) * 1000 + fraction;
    return digits && drop_blank_end(line);
}

// Splits `text` at the first `separator`, and leaves what comes before it.
static bool drop_from(struct sight_cursor *text, const char *separator, struct sight_cursor *after)
{
    const uint8_t *found = memmem(text->at, text->left, separator, strlen(separator));
    if (!found || found == text->at)
        return false;
    *after = *text;
    *text = sight_cursor_take(after, (size_t)(found - text->at));
    return drop_start(after, separator);
}

// A place is spelt "name (path:line)" by --lines and py-spy, and "name - path:line" by rbspy.
static sight_id read_frame(const struct sight_import *import, struct sight_cursor text)
{
    struct sight_cursor name = text;
    struct sight_cursor file = { 0 };
    uint64_t line;
    const char *separator = drop_end(&name, ")") ? " (" : " - ";
    if (!drop_number(&name, &line) || !drop_end(&name, ":") || !drop_from(&name, separator, &file)) {
        name = text;
        line = 0;
        drop_end(&name, " - (unknown)");
    }
    bool c_method = sight_import_strip_c_suffix(&name);
    struct sight_function function = {
        .name = sight_intern_bytes(&import->profile->catalog, name.at, name.left),
        .file = c_method ? 0 : sight_intern_bytes(&import->profile->catalog, file.at, file.left),
        .kind = c_method ? SIGHT_FRAME_C_METHOD : SIGHT_FRAME_RUBY,
    };
    return sight_import_frame(import, function, c_method ? 0 : line);
}

static struct sight_cursor take_until(struct sight_cursor *text, char separator)
{
    const uint8_t *end = memchr(text->at, separator, text->left);
    struct sight_cursor part = sight_cursor_take(text, end ? (size_t)(end - text->at) : text->left);
    sight_cursor_take(text, end != NULL);
    return part;
}

static bool fail_line(const struct reader *reader, struct sight_cursor line, struct sight_error *err)
{
    struct sight_buffer detail = { 0 };
    bool long_line = line.left > QUOTED_BYTES_MAX;
    sight_cursor_take(&line, SIGHT_EXCESS(line.left, (size_t)QUOTED_BYTES_MAX));
    sight_buffer_printf(&detail, "%sline %zu is not a stack and a count: \"%s%.*s\"",
                        reader->stacks ? "" : "; as collapsed stacks, ", reader->line_number,
                        long_line ? "..." : "", (int)line.left, (const char *)line.at);
    if (reader->stacks) {
        sight_fail(err, SIGHT_INVALID, "%s", sight_buffer_string(&detail));
        sight_advise(err, "A line of collapsed stacks looks like \"main;work 42\".");
    } else {
        sight_import_fail_foreign(sight_buffer_string(&detail), err);
    }
    sight_buffer_deinit(&detail);
    return false;
}

static bool read_unit(struct reader *reader, struct sight_cursor name, struct sight_error *err)
{
    char unit[16];
    (void)snprintf(unit, sizeof unit, "%.*s", (int)SIGHT_MIN(name.left, sizeof unit), (const char *)name.at);
    reader->unit_ns = sight_import_unit_ns(unit);
    return reader->unit_ns || strcmp(unit, "samples") == 0 ||
           sight_fail(err, SIGHT_INVALID, "line %zu: the unit must be ns, us, ms, s or samples",
                      reader->line_number);
}

// These two are false past the limit.
static bool weigh_as_time(struct reader *reader, uint64_t thousandths, struct sight_event *event)
{
    if (thousandths > SIGHT_INPUT_TOTAL_MAX ||
        thousandths / 1000 >= (SIGHT_INPUT_TOTAL_MAX - reader->total_ns) / reader->unit_ns)
        return false;
    event->kind = SIGHT_EVENT_TIME;
    event->time_ns = reader->total_ns;
    event->weight = thousandths / 1000 * reader->unit_ns + thousandths % 1000 * reader->unit_ns / 1000;
    event->duration_ns = event->weight;
    reader->total_ns += event->weight;
    return true;
}

// A fraction is carried over to the next line, so that the total stays right.
static bool weigh_as_samples(struct reader *reader, uint64_t thousandths, struct sight_event *event)
{
    if (thousandths > SIGHT_INPUT_TOTAL_MAX - reader->thousandths)
        return false;
    uint64_t before = (reader->thousandths + 500) / 1000;
    reader->thousandths += thousandths;
    reader->rounded |= thousandths % 1000 != 0;
    event->kind = SIGHT_EVENT_SAMPLES;
    event->weight = (reader->thousandths + 500) / 1000 - before;
    event->samples = (uint32_t)SIGHT_MIN(event->weight, UINT32_MAX);
    return true;
}

static void add_notes(const struct reader *reader)
{
    struct sight_profile *profile = reader->import->profile;
    if (reader->thousandths)
        sight_profile_add_note(
            profile, "Collapsed stacks have no unit, so their counts are the metric `samples`. If they "
                     "are times, begin the file with a line such as `# unit: ns`.");
    if (reader->rounded)
        sight_profile_add_note(profile, "Fractions of a sample were rounded.");
    if (reader->total_ns)
        sight_profile_add_note(profile, "The times of collapsed stacks are shown as CPU and as wall time.");
}

static bool read_line(struct reader *reader, struct sight_cursor untrimmed, struct sight_error *err)
{
    struct sight_cursor line = trim(untrimmed);
    if (drop_start(&line, "# unit:"))
        return read_unit(reader, trim(line), err);
    // Names such as #<Class:Foo> begin with the comment sign too, but without the space.
    if (!line.left || sight_cursor_starts_with(line, "# ") ||
        (line.left == 1 && sight_cursor_starts_with(line, "#")))
        return true;
    // The blank before a count may be all that there is: py-spy writes samples without frames so.
    struct sight_cursor frames =
        sight_cursor_over(untrimmed.at, (size_t)(line.at + line.left - untrimmed.at));
    struct sight_event event = { .thread = reader->thread };
    uint64_t thousandths;
    if (!drop_count(&frames, &thousandths))
        return fail_line(reader, line, err);
    if (!(reader->unit_ns ? weigh_as_time : weigh_as_samples)(reader, thousandths, &event))
        return sight_fail(err, SIGHT_INVALID,
                          "line %zu: the counts add up to more than the limit of 4.6e15, or 146 years",
                          reader->line_number);

    for (int depth = 0; frames.left; depth++) {
        if (depth == SIGHT_INPUT_DEPTH_MAX)
            return sight_fail(err, SIGHT_INVALID, "line %zu has more frames than the limit of %d",
                              reader->line_number, SIGHT_INPUT_DEPTH_MAX);
        struct sight_cursor frame = trim(take_until(&frames, ';'));
        if (frame.left)
            event.stack = sight_intern_stack(&reader->import->profile->catalog, event.stack,
                                             read_frame(reader->import, frame));
    }
    reader->stacks++;
    return !event.weight || sight_import_event(reader->import, event) || sight_fail_memory(err);
}

bool sight_collapsed_read(const struct sight_import *import, struct sight_cursor text,
                          struct sight_error *err)
{
    if (text.left && memchr(text.at, 0, text.left))
        return sight_import_fail_foreign("", err);
    struct reader reader = { import, .thread = sight_import_thread(import, 0, 0, 0, true) };
    if (!reader.thread)
        return sight_fail_memory(err);

    while (text.left) {
        // A line ends in LF, CRLF or CR.
        struct sight_cursor lines = take_until(&text, '\n');
        do {
            reader.line_number++;
            if (!read_line(&reader, take_until(&lines, '\r'), err))
                return false;
        } while (lines.left);
    }
    add_notes(&reader);
    return reader.stacks || sight_fail(err, SIGHT_INVALID, "the file is empty but for blanks and comments");
}
