#include "analysis/source.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/buffer.h"

enum {
    LARGEST_SOURCE_BYTES = 16 << 20,
};

// The recording may name anything: a pipe or a device must not hang the report.
static FILE *open_source(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    struct stat status;
    FILE *file = fd >= 0 && fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size &&
                         status.st_size <= LARGEST_SOURCE_BYTES
                     ? fdopen(fd, "r")
                     : NULL;
    if (!file && fd >= 0)
        close(fd);
    return file;
}

FILE *sight_source_open(const struct sight_view *view, const char *name)
{
    FILE *file = NULL;
    if (*name != '/' && view->profile->processes.last) {
        struct sight_buffer path = { 0 };
        const char *directory = sight_process_property(view->profile, 1, SIGHT_PROPERTY_DIRECTORY);
        sight_buffer_printf(&path, "%s/%s", *directory ? directory : ".", name);
        file = open_source(sight_buffer_string(&path));
        sight_buffer_deinit(&path);
    }
    return file ? file : open_source(name);
}

// Servers and pollers loop too, but on a flag, a clock or a call that waits for work.
// A loop that counts bytes reads one stream.
static bool begins_bounded_loop(const char *code)
{
    static const char *const bounds[] = { " < ",     " <= ",  " > ",    " >= ",       ".zero?",
                                          ".empty?", ".any?", ".shift", ".positive?", NULL };
    static const char *const others[] = { "byte",     "remaining", "time",      "now", "clock",
                                          "deadline", "elapsed",   "monotonic", NULL };
    const char *condition = strstr(code, " while ");
    condition = condition ? condition : strstr(code, " until ");
    if (strncmp(code, "while ", strlen("while ")) == 0 || strncmp(code, "until ", strlen("until ")) == 0)
        condition = code;
    return condition && sight_contains_any(condition, bounds) && !sight_contains_any(condition, others);
}

// Goes by indentation: a loop lasts until a line that stands as far left as its first.
static bool is_in_loop(FILE *file, uint32_t first_line, uint32_t line)
{
    size_t loop_indentation = SIZE_MAX;
    char *text = NULL;
    size_t capacity = 0;
    uint32_t number = 0;
    while (number < line && getline(&text, &capacity, file) > 0) {
        size_t indentation = strspn(text, " \t");
        char *code = text + indentation;
        code[strcspn(code, "\r\n")] = 0;
        if (++number < first_line || !*code || *code == '#')
            continue;
        char *comment = strstr(code, " # ");
        if (comment)
            *comment = 0;
        if (indentation <= loop_indentation)
            loop_indentation = begins_bounded_loop(code) ? indentation : SIZE_MAX;
    }
    free(text);
    return number == line && loop_indentation != SIZE_MAX;
}

bool sight_source_shows_loop(const struct sight_view *view, sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
    struct sight_function function = sight_function_at(catalog, frame.function);
    FILE *file = sight_source_open(view, sight_string(catalog, function.file));
    if (!file)
        return false;
    bool shows = is_in_loop(file, function.first_line, frame.line);
    fclose(file);
    return shows;
}
