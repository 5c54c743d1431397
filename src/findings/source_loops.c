// This goes by indentation and by words, and parses no Ruby.
#include "findings/source_loops.h"

#include <ctype.h>
#include <string.h>

#include "analysis/source.h"
#include "base/words.h"

enum {
    MOST_LINES_AFTER = 200
};

// Without its comment.
struct line {
    size_t indentation;
    char *code;
};

struct lines {
    struct line *items;
    size_t count, capacity;
};

// The lines from its first to its last.
struct loop {
    const struct line *first, *last;
    const char *condition; // "true" for `loop`
};

// Returns the place of line `wanted` among them, from 1; 0 when it is no code.
static size_t read_lines(FILE *file, uint32_t first, uint32_t wanted, struct lines *lines)
{
    size_t place = 0;
    char *text = NULL;
    size_t capacity = 0;
    for (uint64_t number = 1;
         number <= (uint64_t)wanted + MOST_LINES_AFTER && getline(&text, &capacity, file) > 0; number++) {
        size_t indentation = strspn(text, " \t");
        char *code = text + indentation;
        code[strcspn(code, "\r\n")] = 0;
        if (number < first || !*code || *code == '#')
            continue;
        char *comment = strstr(code, " # ");
        struct line line = { indentation, strndup(code, comment ? (size_t)(comment - code) : strlen(code)) };
        if (!line.code || !SIGHT_PUSH(lines, line)) {
            free(line.code);
            break;
        }
        place = number == wanted ? lines->count : place;
    }
    free(text);
    return place;
}

// Of a statement or a modifier; NULL for any other line.
static const char *condition_of(const char *code)
{
    static const char *const keywords[] = { " while ", " until " };
    for (size_t i = 0; i < SIGHT_COUNT(keywords); i++) {
        const char *found = strstr(code, keywords[i]);
        if (sight_after(code, keywords[i] + 1))
            return code + strlen(keywords[i] + 1);
        if (found)
            return found + strlen(keywords[i]);
    }
    return sight_after(code, "loop do") || sight_after(code, "loop {") ? "true" : NULL;
}

static struct loop loop_from(const struct lines *lines, const struct line *first)
{
    struct loop loop = { first, first, condition_of(first->code) };
    const struct line *end = lines->items + lines->count;
    while (loop.last + 1 < end && loop.last[1].indentation > first->indentation)
        loop.last++;
    if (strcmp(first->code, "begin") == 0 && loop.last + 1 < end && sight_after(loop.last[1].code, "end "))
        loop.condition = condition_of((++loop.last)->code);
    return loop;
}

static size_t name_size(const char *code)
{
    size_t size = 0;
    while (isalnum((unsigned char)code[size]) || code[size] == '_')
        size++;
    return size;
}

// As in "name = x" and "other, name = x". Not as in "while name = x", which is how servers take their input.
static bool assigns(const char *code, const char *name, size_t size)
{
    if (sight_after(code, "while ") || sight_after(code, "until "))
        return false;
    bool named = false;
    for (size_t length; (length = name_size(code)); code += strspn(code, ", ")) {
        named |= length == size && strncmp(code, name, size) == 0;
        code += length;
    }
    return named && code[0] == '=' && code[1] == ' ';
}

// A server's flag is an instance variable, or is set by another thread or by a signal handler.
static bool sets_own_flag(struct loop loop)
{
    const char *name = loop.condition + strspn(loop.condition, "!( ");
    size_t size = name_size(name);
    for (const struct line *line = loop.first; line <= loop.last; line++) {
        if (assigns(line->code, name, size))
            return true;
    }
    return false;
}

static bool runs_out_of_pages(struct loop loop)
{
    static const char *const words[] = { "page", "cursor", "offset", "batch", "more", "token", NULL };
    if (strcmp(loop.condition, "true") != 0)
        return sight_contains_any(loop.condition, words);
    for (const struct line *line = loop.first; line <= loop.last; line++) {
        if (sight_after(line->code, "break") && sight_contains_any(line->code, words))
            return true;
    }
    return false;
}

static bool reads_a_stream(struct loop loop)
{
    static const char *const words[] = { ".read", ".recv", ".sysread", ".accept", ".pop", "chunk", NULL };
    for (const struct line *line = loop.first; line <= loop.last; line++) {
        if (sight_contains_any(line->code, words))
            return true;
    }
    return false;
}

static enum sight_source_loop judge(struct loop loop)
{
    static const char *const clocks_and_bytes[] = { "byte",     "remaining", "time",      "now", "clock",
                                                    "deadline", "elapsed",   "monotonic", NULL };
    static const char *const collections[] = { ".empty?", ".any?", ".shift", NULL };
    static const char *const counts[] = { " < ", " <= ", " > ", " >= ", ".zero?", ".positive?", NULL };
    if (!loop.condition)
        return SIGHT_LOOP_NONE;
    if (sight_contains_any(loop.condition, clocks_and_bytes))
        return SIGHT_LOOP_ENDLESS;
    if (sight_contains_any(loop.condition, collections))
        return SIGHT_LOOP_DRAINING;
    if (sight_contains_any(loop.condition, counts))
        return SIGHT_LOOP_COUNTING;
    return (sets_own_flag(loop) || runs_out_of_pages(loop)) && !reads_a_stream(loop) ? SIGHT_LOOP_DRAINING
                                                                                     : SIGHT_LOOP_ENDLESS;
}

static enum sight_source_loop judge_enclosing(const struct lines *lines, size_t place)
{
    enum sight_source_loop found = SIGHT_LOOP_NONE;
    for (size_t indentation = SIZE_MAX; place-- && found <= SIGHT_LOOP_ENDLESS;) {
        const struct line *line = &lines->items[place];
        if (line->indentation >= indentation)
            continue;
        indentation = line->indentation;
        enum sight_source_loop kind = judge(loop_from(lines, line));
        found = SIGHT_MAX(found, kind);
    }
    return found;
}

// From the start of the leaf's function. Returns as read_lines does.
static size_t read_around(const struct sight_view *view, sight_id stack, struct lines *lines)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
    struct sight_function function = sight_function_at(catalog, frame.function);
    FILE *file = sight_source_open(view, sight_string(catalog, function.file));
    if (!file)
        return 0;
    size_t place = read_lines(file, function.first_line, frame.line, lines);
    fclose(file);
    return place;
}

static void free_lines(struct lines *lines)
{
    SIGHT_EACH (line, lines)
        free(line->code);
    SIGHT_FREE(lines);
}

enum sight_source_loop sight_source_loop_at(const struct sight_view *view, sight_id stack)
{
    struct lines lines = { 0 };
    size_t place = read_around(view, stack, &lines);
    enum sight_source_loop found = judge_enclosing(&lines, place);
    free_lines(&lines);
    return found;
}

bool sight_source_block_has_parameter(const struct sight_view *view, sight_id stack)
{
    static const char *const signs[] = { "do |", "{ |", "{|", "_1", NULL };
    struct lines lines = { 0 };
    size_t place = read_around(view, stack, &lines);
    bool has = place && sight_contains_any(lines.items[place - 1].code, signs);
    free_lines(&lines);
    return has;
}
