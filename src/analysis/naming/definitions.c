#include "analysis/naming/definitions.h"

#include <string.h>

#include "analysis/naming/blocks.h"
#include "analysis/naming/shifts.h"
#include "base/words.h"

enum {
    SHORTEST_SERIALS = 12,
    MOST_KNOWN = 2048, // namesakes in one file that are followed from version to version
    MOST_HOSTS = 64,   // versions of a method that its block is compared with
};

// A function that starts a definition, or may have to.
struct start {
    sight_id name, place;
    uint32_t version; // its first era if it is a stored block, else its first process
    uint32_t line;    // 0 when that tells nothing
    sight_id function;
    bool follower; // it belongs to one of the others, if there is any
};

struct grouping {
    struct sight_definitions *definitions;
    struct sight_catalog *catalog;
    const struct sight_places *places;
    const struct sight_sightings *sightings;
    struct sight_loose_block *blocks;
    struct sight_pairing pairing;
    SIGHT_ARRAY(struct start) starts;
    SIGHT_ARRAY(struct sight_namesake) known, fresh;
};

// Rails ends the name of a compiled template with a hash and an object id, which differ between processes.
static size_t size_without_serials(const char *name, const char *file)
{
    size_t whole = strlen(name);
    const char *suffix = strrchr(file, '.');
    if (!suffix || strcmp(suffix, ".rb") == 0)
        return whole;
    size_t size = whole;
    while (size && strchr("0123456789_", name[size - 1]))
        size--;
    return size && whole - size > SHORTEST_SERIALS && sight_after(name + size, "__") ? size : whole;
}

// Tilt calls every template "__tilt_" and the id of the thread that compiled it.
static bool is_tilt_template(const char *name)
{
    const char *method = strstr(name, "__tilt_");
    return method && !method[strlen("__tilt_") + strspn(method + strlen("__tilt_"), "0123456789")];
}

static bool add_start(struct grouping *grouping, sight_id id)
{
    struct sight_catalog *catalog = grouping->catalog;
    struct sight_function function = sight_function_at(catalog, id);
    const char *text = sight_string(catalog, sight_own_name(function));
    struct sight_block_name name = sight_block_name_of(text);
    size_t size = size_without_serials(name.body, sight_string(catalog, function.file));
    struct sight_membership *member = &grouping->definitions->functions[id];
    *member = (struct sight_membership){ .body = sight_intern_bytes(catalog, name.body, size),
                                         .prefix_size = (uint32_t)(name.body - text) };
    struct start start = { .place = grouping->places->functions[id], .function = id };
    if (!start.place || grouping->blocks[id].around)
        return true;
    const struct sight_place *place = sight_place_at(grouping->places, start.place);
    bool has_lines = place->kind == SIGHT_PLACE_APPLICATION || place->kind == SIGHT_PLACE_LIBRARY;
    bool is_template = name.body[size];
    if (has_lines && is_tilt_template(name.body)) {
        member->body = place->label;
        is_template = true;
    }
    bool stored = has_lines && grouping->blocks[id].loose;
    uint32_t first_process = grouping->sightings->functions[id].first;
    start.name = stored ? function.name : member->body;
    start.version = stored ? grouping->sightings->eras[first_process] : first_process;
    start.line = stored || (has_lines && !is_template && !sight_is_body(name.body)) ? function.first_line : 0;
    start.follower = !stored && (name.level || !start.line);
    return SIGHT_PUSH(&grouping->starts, start);
}

static int compare_starts(const void *left, const void *right)
{
    const struct start *a = left;
    const struct start *b = right;
    const uint32_t keys[][2] = { { a->name, b->name },         { a->place, b->place },
                                 { a->follower, b->follower }, { a->version, b->version },
                                 { a->line, b->line },         { a->function, b->function } };
    for (size_t i = 0; i < SIGHT_COUNT(keys); i++) {
        if (keys[i][0] != keys[i][1])
            return keys[i][0] < keys[i][1] ? -1 : 1;
    }
    return 0;
}

static int by_line(const void *left, const void *right)
{
    const struct sight_namesake *a = left;
    const struct sight_namesake *b = right;
    return a->line != b->line ? (a->line > b->line) - (a->line < b->line)
                              : (a->definition > b->definition) - (a->definition < b->definition);
}

// 0 when out of memory.
static sight_id define(struct grouping *grouping, const struct start *start)
{
    sight_id id = (sight_id)grouping->definitions->all.count;
    struct sight_definition definition = { .name = start->name,
                                           .body = grouping->definitions->functions[start->function].body,
                                           .place = start->place,
                                           .same = id };
    return SIGHT_PUSH(&grouping->definitions->all, definition) ? id : 0;
}

// A method stands for its definition rather than one of its blocks, and the latest rather than the others.
static void join(struct grouping *grouping, const struct start *start, sight_id id, uint32_t line)
{
    struct sight_membership *members = grouping->definitions->functions;
    struct sight_definition *definition = &grouping->definitions->all.items[id];
    const struct sight_sighting *seen = grouping->sightings->functions;
    sight_id rival = definition->function;
    uint32_t depth = members[start->function].prefix_size;
    if (!rival || depth < members[rival].prefix_size ||
        (depth == members[rival].prefix_size && seen[start->function].last > seen[rival].last)) {
        definition->function = start->function;
        definition->line = line;
    }
    sight_sighting_add(&definition->seen, seen[start->function]);
    members[start->function].definition = id;
    members[start->function].line = line;
}

static bool list_fresh(struct grouping *grouping, const struct start *first, const struct start *end)
{
    grouping->fresh.count = 0;
    for (const struct start *start = first; start < end; start++) {
        if ((start == first || start->line != start[-1].line) &&
            !SIGHT_PUSH(&grouping->fresh, (struct sight_namesake){ .line = start->line }))
            return false;
        struct sight_namesake *namesake = &grouping->fresh.items[grouping->fresh.count - 1];
        sight_sighting_add(&namesake->seen, grouping->sightings->functions[start->function]);
        namesake->callees |= grouping->blocks[start->function].callees;
    }
    return true;
}

// The fresh namesakes take the places of their partners.
static bool remember_fresh(struct grouping *grouping)
{
    size_t count = 0;
    SIGHT_EACH (namesake, &grouping->known) {
        if (!namesake->paired)
            grouping->known.items[count++] = *namesake;
    }
    grouping->known.count = count;
    SIGHT_EACH (namesake, &grouping->fresh) {
        namesake->paired = false;
        namesake->seen = grouping->definitions->all.items[namesake->definition].seen;
        if (grouping->known.count < MOST_KNOWN && !SIGHT_PUSH(&grouping->known, *namesake))
            return false;
    }
    qsort(grouping->known.items, grouping->known.count, sizeof *grouping->known.items, by_line);
    return true;
}

static bool add_version(struct grouping *grouping, const struct start *first, const struct start *end)
{
    if (!list_fresh(grouping, first, end))
        return false;
    grouping->pairing.blocks = grouping->blocks[first->function].loose;
    sight_pair_namesakes(&grouping->pairing,
                         (struct sight_namesakes){ grouping->known.items, grouping->known.count },
                         (struct sight_namesakes){ grouping->fresh.items, grouping->fresh.count });
    struct sight_namesake *namesake = grouping->fresh.items;
    for (const struct start *start = first; start < end; start++) {
        namesake += namesake->line != start->line;
        if (!namesake->definition && !(namesake->definition = define(grouping, start)))
            return false;
        join(grouping, start, namesake->definition, start->line);
    }
    return remember_fresh(grouping);
}

// The method that starts last above a block, in a process that has both if there is one.
static const struct start *host_of(const struct grouping *grouping, const struct start *block,
                                   const struct start *first, const struct start *end)
{
    const struct sight_sighting *seen = grouping->sightings->functions;
    const struct start *best = NULL;
    uint64_t best_score = 0;
    for (const struct start *method = end - SIGHT_MIN(end - first, MOST_HOSTS); method < end; method++) {
        bool met = sight_met_in_process(seen[method->function], seen[block->function]);
        uint64_t score = method->line > block->line ? met : (uint64_t)met << 32 | method->line;
        if (!best || score > best_score) {
            best = method;
            best_score = score;
        }
    }
    return best;
}

// For the functions of one name and file.
static bool add_namesakes(struct grouping *grouping, const struct start *first, const struct start *end)
{
    const struct start *next = first;
    grouping->known.count = 0;
    while (next < end && !next->follower) {
        const struct start *version = next;
        while (next < end && !next->follower && next->version == version->version)
            next++;
        if (!add_version(grouping, version, next))
            return false;
    }
    sight_id own = next == first ? define(grouping, first) : 0;
    if (next == first && !own)
        return false;
    for (const struct start *follower = next; follower < end; follower++) {
        const struct start *host = host_of(grouping, follower, first, next);
        join(grouping, follower, host ? grouping->definitions->functions[host->function].definition : own,
             host ? host->line : 0);
    }
    return true;
}

// How many definitions of one name there are of each sort, and the last of them.
struct census {
    sight_id name;
    struct {
        uint32_t count;
        sight_id last;
    } placed, sides[SIGHT_SEEN_ON_BOTH + 1];
};

// Code without a file belongs to its only namesake that has one. In a diff, a method that is gone from one
// file and new in another has moved.
static bool unite_across_files(struct grouping *grouping)
{
    struct sight_definition *all = grouping->definitions->all.items;
    struct sight_table names = SIGHT_TABLE(struct census, sizeof(sight_id));
    for (sight_id id = 1; id < grouping->definitions->all.count; id++) {
        struct census *census = sight_table_upsert(&names, &all[id].name);
        if (!census || sight_place_at(grouping->places, all[id].place)->kind == SIGHT_PLACE_NOWHERE)
            continue;
        enum sight_sides sides = sight_sides_of(grouping->sightings, all[id].seen);
        census->placed.count++;
        census->sides[sides].count++;
        census->placed.last = census->sides[sides].last = id;
    }
    for (sight_id id = 1; !names.failed && id <= names.last; id++) {
        struct census *census = sight_table_row(&names, id);
        sight_id earlier = census->sides[SIGHT_SEEN_EARLIER].last;
        sight_id later = census->sides[SIGHT_SEEN_LATER].last;
        if (census->placed.count != 2 || !earlier || !later ||
            sight_is_body(sight_string(grouping->catalog, all[later].body)))
            continue;
        all[earlier].same = census->placed.last = later;
        census->placed.count = 1;
    }
    for (sight_id id = 1; !names.failed && id < grouping->definitions->all.count; id++) {
        const struct census *census = sight_table_row(&names, sight_table_find(&names, &all[id].name));
        if (census->placed.count == 1)
            all[id].same = census->placed.last;
    }
    bool failed = names.failed;
    sight_table_deinit(&names);
    return !failed;
}

// Each step outwards is one level less, and the outermost has its definition.
static void settle(struct grouping *grouping, sight_id id)
{
    struct sight_membership *members = grouping->definitions->functions;
    sight_id outer = id;
    while (!members[outer].definition && grouping->blocks[outer].around)
        outer = grouping->blocks[outer].around;
    members[id].definition = grouping->definitions->all.items[members[outer].definition].same;
    members[id].line = members[outer].line;
}

static bool group(struct grouping *grouping)
{
    for (sight_id id = 1; id <= grouping->catalog->functions.last; id++) {
        if (!add_start(grouping, id))
            return false;
    }
    struct start *starts = grouping->starts.items;
    size_t count = grouping->starts.count;
    if (count)
        qsort(starts, count, sizeof *starts, compare_starts);
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && starts[end].name == starts[first].name &&
               starts[end].place == starts[first].place)
            end++;
        if (!add_namesakes(grouping, starts + first, starts + end))
            return false;
    }
    if (!unite_across_files(grouping))
        return false;
    for (sight_id id = 1; id <= grouping->catalog->functions.last; id++)
        settle(grouping, id);
    return true;
}

bool sight_definitions_init(struct sight_definitions *definitions, struct sight_catalog *catalog,
                            const struct sight_places *places, const struct sight_sightings *sightings)
{
    *definitions = (struct sight_definitions){
        .functions = calloc((size_t)catalog->functions.last + 1, sizeof *definitions->functions),
    };
    struct grouping grouping = { definitions, catalog, places, sightings,
                                 .blocks = sight_find_loose_blocks(catalog) };
    sight_pairing_init(&grouping.pairing, sightings);
    bool grouped = definitions->functions && grouping.blocks &&
                   SIGHT_PUSH(&definitions->all, (struct sight_definition){ 0 }) && group(&grouping);
    free(grouping.blocks);
    SIGHT_FREE(&grouping.starts);
    SIGHT_FREE(&grouping.known);
    SIGHT_FREE(&grouping.fresh);
    return sight_pairing_deinit(&grouping.pairing) && grouped;
}

void sight_definitions_deinit(struct sight_definitions *definitions)
{
    SIGHT_FREE(&definitions->all);
    free(definitions->functions);
}
