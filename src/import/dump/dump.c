#include "import/dump/dump.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#include "import/dump/lines.h"
#include "import/dump/objects.h"

enum {
    DUMP_GIB_MAX = 64,
    DAMAGED_LINES_MAX = 1000,
    // Ruby leaves out the few objects that it makes while it dumps.
    USUALLY_MISSING = 20,
};

struct reading {
    const struct sight_import *import;
    struct sight_dumped_heap heap;
    uint64_t damaged_lines, first_damaged;
    bool cut;
};

// The objects of one class and site, and perhaps of one path.
struct tally {
    sight_id class_name, site, path;
    uint32_t objects;
    uint64_t bytes;
};

bool sight_dump_recognize(const struct sight_buffer *start)
{
    static const char *const openings[] = { "{\"type\":\"ROOT\"", "{\"address\":\"0x" };
    uint8_t first[64];
    char text[sizeof first + 1] = "";
    size_t size = 0;
    for (size_t at = 0, count = sight_dump_lines_peek(start, first, sizeof first); at < count; at++) {
        if (first[at] != ' ')
            text[size++] = (char)first[at];
    }
    return strncmp(text, openings[0], strlen(openings[0])) == 0 ||
           strncmp(text, openings[1], strlen(openings[1])) == 0;
}

static bool fail_too_large(struct sight_error *err)
{
    sight_fail(err, SIGHT_UNSUPPORTED, "the heap dump is over the limit of %d GiB or %d million objects",
               DUMP_GIB_MAX, SIGHT_GRAPH_OBJECTS_MAX / 1000000);
    return sight_advise(err, "Dump the heap before it has grown so far, or use `rbsight run --heap`.");
}

static bool fail_graph(const struct reading *reading, struct sight_error *err)
{
    if (reading->heap.graph.too_large)
        return fail_too_large(err);
    sight_fail(err, SIGHT_NO_MEMORY, "memory ran out at %" PRIu64 " objects of the heap dump",
               reading->heap.objects);
    return sight_advise(err, "Reading one takes about 100 bytes for each object.");
}

static bool read_line(struct reading *reading, struct sight_dump_parser *parser,
                      const struct sight_dump_lines *lines, struct sight_cursor line, struct sight_error *err)
{
    if (line.left <= strlen("\r\n") && (line.at[0] == '\n' || line.at[0] == '\r'))
        return true;
    const struct sight_dump_record *record = sight_dump_parse(parser, line);
    if (record && reading->heap.objects && strcmp(record->texts[SIGHT_DUMP_TYPE], "ROOT") == 0) {
        sight_fail(err, SIGHT_INVALID, "a second heap dump begins on line %" PRIu64, lines->number);
        return sight_advise(err, "Write each to a file of its own. `rbsight diff` compares two.");
    }
    if (!record && line.at[line.left - 1] != '\n')
        reading->cut = true;
    else if (!(record && sight_dumped_heap_add(&reading->heap, record)) && !reading->damaged_lines++)
        reading->first_damaged = lines->number;
    if (reading->heap.graph.failed)
        return fail_graph(reading, err);
    if (reading->damaged_lines > DAMAGED_LINES_MAX + reading->heap.objects / 10)
        return sight_fail(err, SIGHT_INVALID, "the heap dump is damaged from line %" PRIu64 " on",
                          reading->first_damaged);
    return lines->bytes >> 30 < DUMP_GIB_MAX || fail_too_large(err);
}

static bool read_lines(struct reading *reading, int fd, struct sight_buffer *start, struct sight_error *err)
{
    struct sight_dump_parser *parser = sight_dump_parser_create(err);
    struct sight_dump_lines lines;
    struct sight_cursor line;
    sight_dump_lines_init(&lines, fd, start);
    bool whole = parser;
    while (whole && (whole = sight_dump_lines_next(&lines, &line, err)) && line.left)
        whole = read_line(reading, parser, &lines, line, err);
    reading->cut |= sight_dump_lines_were_cut(&lines);
    sight_dump_lines_deinit(&lines);
    sight_dump_parser_destroy(parser);
    if (whole && !reading->heap.objects)
        return sight_fail(err, SIGHT_INVALID, "the heap dump ends before its first object") ||
               sight_advise(err,
                            "Close its file after ObjectSpace.dump_all, and see that the disk has room.");
    return whole;
}

static void add_to_tally(struct sight_table *tallies, struct tally key, const struct sight_object *object)
{
    struct tally *tally = sight_table_upsert(tallies, &key);
    if (tally) {
        tally->objects++;
        tally->bytes += object->bytes;
    }
}

// Gives the bytes that a root reaches.
static uint64_t tally_objects(const struct reading *reading, const struct sight_paths *paths,
                              struct sight_table *tallies)
{
    const struct sight_graph *graph = &reading->heap.graph;
    sight_id internal = sight_intern_string(graph->catalog, "(internal)");
    sight_id module = sight_intern_string(graph->catalog, "Module");
    uint64_t bytes = 0;
    for (sight_id id = 1; id <= graph->last; id++) {
        const struct sight_object *object = sight_graph_at(graph, id);
        sight_id path = sight_paths_stack_of(paths, id);
        if (!path || !sight_object_is_real(object))
            continue;
        sight_id owner = sight_paths_buffer_owner(paths, id);
        const struct sight_object *maker = owner ? sight_graph_at(graph, owner) : object;
        struct tally key = { .class_name = maker->role == SIGHT_OBJECT_MODULE ? module
                                           : maker->name                      ? maker->name
                                                                              : internal,
                             .site = maker->site };
        add_to_tally(tallies, key, object);
        key.path = path;
        if (key.site)
            add_to_tally(tallies, key, object);
        bytes += object->bytes;
    }
    return bytes;
}

__attribute__((format(printf, 2, 3))) static void note(const struct reading *reading, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sight_profile_add_note(reading->import->profile, text);
}

static void add_notes(const struct reading *reading, uint64_t reached_bytes)
{
    const struct sight_dumped_heap *heap = &reading->heap;
    const char *title = reading->import->title;
    if (!heap->has_roots)
        note(reading, "%s has no roots, as with dump_all's `since:`. Who holds its objects is not in it.",
             title);
    else if (reading->cut || heap->missing > USUALLY_MISSING + reading->damaged_lines)
        note(reading,
             "%s %s" SIGHT_NOTE_CUT_DUMP "%" PRIu64
             " objects that it refers to, and all that those hold. Sizes are too small.",
             title, reading->cut ? "is" : "seems", heap->missing);
    else if (reached_bytes < heap->bytes / 10 * 9)
        note(reading, "%.0f%% of the bytes in %s are garbage, which is left out.",
             100 - 100 * (double)reached_bytes / (double)heap->bytes, title);
    if (reading->damaged_lines)
        note(reading,
             "%s has damaged lines, which are left out: %" PRIu64 ", the first being line %" PRIu64 ".",
             title, reading->damaged_lines, reading->first_damaged);
    if (reading->import->serial)
        note(reading, "Several dumps are added up. `rbsight diff` compares two.");
    if (!heap->has_sites)
        note(reading, "A dump says where objects were allocated only after "
                      "ObjectSpace.trace_object_allocations_start.");
}

static bool add_events(const struct reading *reading, const struct sight_paths *paths)
{
    struct sight_profile *profile = reading->import->profile;
    sight_id process = sight_import_process(reading->import, 0, 0);
    bool whole = process;
    struct sight_event event;
    for (size_t next = 0; whole && sight_paths_next_event(paths, &next, &event);) {
        event.process = process;
        whole = SIGHT_PUSH(&profile->events, event);
    }
    struct sight_table tallies = SIGHT_TABLE(struct tally, offsetof(struct tally, objects));
    add_notes(reading, tally_objects(reading, paths, &tallies));
    for (sight_id id = 1; whole && id <= tallies.last; id++) {
        const struct tally *tally = sight_table_row(&tallies, id);
        whole = SIGHT_PUSH(&profile->events,
                           (struct sight_event){ .kind = tally->path ? SIGHT_EVENT_HELD : SIGHT_EVENT_HEAP,
                                                 .process = process,
                                                 .stack = tally->site,
                                                 .cause_stack = tally->path,
                                                 .name = tally->class_name,
                                                 .weight = tally->bytes,
                                                 .count = tally->objects });
    }
    whole = whole && !tallies.failed;
    sight_table_deinit(&tallies);
    return whole;
}

bool sight_dump_read(const struct sight_import *import, int fd, struct sight_buffer *start,
                     struct sight_error *err)
{
    struct stat status;
    if (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && status.st_size >> 30 >= DUMP_GIB_MAX)
        return fail_too_large(err);
    struct reading reading = { .import = import };
    bool whole =
        (sight_dumped_heap_init(&reading.heap, &import->profile->catalog) || sight_fail_memory(err)) &&
        read_lines(&reading, fd, start, err);
    struct sight_paths *paths =
        whole ? sight_dumped_heap_finish(&reading.heap, reading.cut || !reading.heap.has_roots) : NULL;
    whole = whole && ((paths && add_events(&reading, paths)) || fail_graph(&reading, err));
    sight_paths_destroy(paths);
    sight_dumped_heap_deinit(&reading.heap);
    return whole;
}
