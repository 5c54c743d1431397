// The code of the application's sampled methods, and no other line of their files.
#include <string.h>
#include <sys/stat.h>

#include "analysis/source.h"
#include "base/clock.h"
#include "base/sort.h"
#include "report/html/packer.h"

enum {
    SCRIPT_CONTEXT = 2, // lines around a sampled one in the body of a file or a class, where secrets are set
    MOST_TRAILING = 40, // lines after a method's last sampled one
    LONGEST_LINE = 400,
};

// A line that was sampled.
struct spot {
    sight_id file, function;
    uint32_t line;
};

typedef SIGHT_ARRAY(struct spot) spots;
typedef SIGHT_ARRAY(char *) lines;

struct extent {
    uint32_t first, last; // from 1
};

static uint64_t line_of(const void *spot)
{
    return ((const struct spot *)spot)->line;
}

static uint64_t code_of(const void *spot)
{
    return (uint64_t)((const struct spot *)spot)->file << 32 | ((const struct spot *)spot)->function;
}

static bool find_spots(const struct sight_packer *packer, spots *found)
{
    const struct sight_code_index *code = &packer->view->code;
    for (sight_id id = 1; id <= packer->catalog->frames.last; id++) {
        struct sight_frame frame = sight_latest_frame(code, id);
        struct sight_function function = sight_function_at(packer->catalog, frame.function);
        struct spot spot = { function.file, frame.function, frame.line ? frame.line : function.first_line };
        if (packer->used.frames[id] && code->functions[frame.function].owner == SIGHT_OWNER_APPLICATION &&
            spot.line && !SIGHT_PUSH(found, spot))
            return false;
    }
    return SIGHT_SORT(found, line_of) && SIGHT_SORT(found, code_of);
}

static bool read_lines(FILE *file, lines *all)
{
    char *text = NULL;
    size_t capacity = 0;
    bool whole = true;
    while (whole && getline(&text, &capacity, file) >= 0) {
        char *line = SIGHT_RESERVE(all, all->count + 1)
                         ? strndup(text, SIGHT_MIN(strcspn(text, "\r\n"), (size_t)LONGEST_LINE))
                         : NULL;
        whole = line != NULL;
        if (whole)
            all->items[all->count++] = line;
    }
    free(text);
    return whole;
}

// A recording may name any file, as `eval` can. Only Ruby and its templates may go into a page.
static bool is_ruby(const char *path, const lines *all)
{
    static const char *const endings[] = { ".rb",   ".ru",       ".rake",    ".erb",  ".haml",
                                           ".slim", ".jbuilder", ".builder", ".rabl", ".rsb",
                                           ".arb",  ".thor",     "Rakefile" };
    size_t size = strlen(path);
    for (size_t i = 0; i < SIGHT_COUNT(endings); i++) {
        if (size >= strlen(endings[i]) && strcmp(path + size - strlen(endings[i]), endings[i]) == 0)
            return true;
    }
    return strncmp(all->items[0], "#!", 2) == 0 && strstr(all->items[0], "ruby");
}

static bool starts_with_word(const char *text, const char *word)
{
    return strncmp(text, word, strlen(word)) == 0 && strchr(" .,)", text[strlen(word)]);
}

// A method ends where its first line's indentation returns, on the line that closes it or before any other.
static uint32_t find_end(const lines *all, struct extent sampled)
{
    size_t depth = strspn(all->items[sampled.first - 1], " \t");
    uint32_t last = sampled.last;
    for (uint32_t line = last + 1; line <= all->count && line <= sampled.last + MOST_TRAILING; line++) {
        size_t indent = strspn(all->items[line - 1], " \t");
        const char *text = all->items[line - 1] + indent;
        bool goes_on = starts_with_word(text, "rescue") || starts_with_word(text, "else") ||
                       starts_with_word(text, "ensure");
        if (*text && indent <= depth && !(indent == depth && goes_on))
            return indent == depth && (starts_with_word(text, "end") || *text == '}') ? line : last;
        last = *text ? line : last;
    }
    return last;
}

static void write_extent(struct sight_packer *packer, sight_id function, struct extent extent, bool *wanted)
{
    sight_json_array(&packer->json, NULL);
    sight_json_uint(&packer->json, NULL, function);
    sight_json_uint(&packer->json, NULL, extent.first);
    sight_json_uint(&packer->json, NULL, extent.last);
    sight_json_end_array(&packer->json);
    memset(&wanted[extent.first], true, extent.last - extent.first + 1);
}

// The spots are those of one file, by function and then by line.
static void write_extents(struct sight_packer *packer, const struct spot *spot, const struct spot *end,
                          const lines *all, bool *wanted)
{
    sight_json_array(&packer->json, "extents");
    for (; spot < end; spot++) {
        const struct sight_function_facts *facts = &packer->view->code.functions[spot->function];
        uint32_t defined = sight_function_at(packer->catalog, spot->function).first_line;
        if (spot->line > all->count)
            continue;
        if (!defined || (facts->script && !facts->block)) {
            write_extent(packer, spot->function,
                         (struct extent){ (uint32_t)SIGHT_EXCESS(spot->line - 1, SCRIPT_CONTEXT) + 1,
                                          (uint32_t)SIGHT_MIN(spot->line + SCRIPT_CONTEXT, all->count) },
                         wanted);
            continue;
        }
        uint32_t first = SIGHT_MIN(defined, spot->line);
        while (spot + 1 < end && spot[1].function == spot->function && spot[1].line <= all->count)
            spot++;
        write_extent(packer, spot->function,
                     (struct extent){ first, find_end(all, (struct extent){ first, spot->line }) }, wanted);
    }
    sight_json_end_array(&packer->json);
}

static void write_lines(struct sight_json *json, const lines *all, const bool *wanted)
{
    sight_json_object(json, "lines");
    for (size_t line = 1; line <= all->count; line++) {
        char key[24];
        if (wanted[line] && snprintf(key, sizeof key, "%zu", line) > 0)
            sight_json_string(json, key, all->items[line - 1]);
    }
    sight_json_end_object(json);
}

static void write_file(struct sight_packer *packer, const struct spot *first, const struct spot *end)
{
    const struct sight_view *view = packer->view;
    struct sight_function function = sight_function_at(packer->catalog, first->function);
    const char *path = sight_string(packer->catalog, function.real_path);
    FILE *file = *path ? sight_source_open(view, path) : NULL;
    if (!file) {
        path = sight_string(packer->catalog, function.file);
        file = sight_source_open(view, path);
    }
    if (!file)
        return;
    struct stat status;
    bool changed = fstat(fileno(file), &status) == 0 && view->profile->start_epoch_ns &&
                   (uint64_t)status.st_mtime > (view->profile->start_epoch_ns + view->to_ns) / SIGHT_SECOND;
    lines all = { 0 };
    bool *wanted = read_lines(file, &all) ? calloc(all.count + 1, sizeof *wanted) : NULL;
    (void)fclose(file);
    packer->failed |= !wanted;
    if (wanted && all.items && is_ruby(path, &all)) {
        sight_json_object(&packer->json, NULL);
        sight_json_uint(&packer->json, "file", first->file);
        sight_json_bool(&packer->json, "changed", changed);
        write_extents(packer, first, end, &all, wanted);
        write_lines(&packer->json, &all, wanted);
        sight_json_end_object(&packer->json);
    }
    free(wanted);
    SIGHT_EACH (line, &all)
        free(*line);
    SIGHT_FREE(&all);
}

void sight_pack_sources(struct sight_packer *packer)
{
    if (!packer->view->options.source) {
        sight_json_null(&packer->json, "sources");
        return;
    }
    spots found = { 0 };
    packer->failed |= !find_spots(packer, &found);
    sight_json_array(&packer->json, "sources");
    for (size_t first = 0, end = 0; first < found.count; first = end) {
        while (end < found.count && found.items[end].file == found.items[first].file)
            end++;
        write_file(packer, &found.items[first], &found.items[end]);
    }
    sight_json_end_array(&packer->json);
    SIGHT_FREE(&found);
}
