#include "analysis/naming/places.h"

#include <limits.h>
#include <string.h>

#include "analysis/naming/paths.h"
#include "base/buffer.h"
#include "base/words.h"

enum {
    LONGEST_LABEL = 60, // bytes; a longer path goes by its end
    MOST_CANDIDATES = 64,
    MOST_LENGTHENINGS = 6,
};

static const char BUILT_IN[] = "built in", EVALUATED[] = "eval", NO_FILE[] = "no file";

struct survey {
    struct sight_places *places;
    struct sight_catalog *catalog;
    const struct sight_sightings *sightings;
    struct sight_table directories; // the hashes of the processes'
    struct sight_buffer text;
    bool failed;
};

static const char *path_of(const struct survey *survey, const struct sight_place *place)
{
    return sight_string(survey->catalog, place->path);
}

static void add_directories(struct survey *survey, const struct sight_profile *profile)
{
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        const char *directory = sight_process_property(profile, id, SIGHT_PROPERTY_DIRECTORY);
        sight_table_intern(&survey->directories, &(uint64_t){ sight_hash(directory, strlen(directory)) });
    }
}

static uint32_t directory_size(const struct survey *survey, const char *path)
{
    for (size_t size = strnlen(path, PATH_MAX); size; size--) {
        if (path[size] == '/' &&
            sight_table_find(&survey->directories, &(uint64_t){ sight_hash(path, size) }))
            return (uint32_t)size;
    }
    return 0;
}

// A shared object goes by its name, without its directory and its version.
static sight_id locate(struct sight_catalog *catalog, struct sight_function function,
                       enum sight_place_kind *kind)
{
    sight_id path = sight_loaded_path(catalog, function);
    const char *file = sight_string(catalog, path);
    *kind = SIGHT_PLACE_LIBRARY;
    if (function.library && (function.kind == SIGHT_FRAME_NATIVE || function.kind == SIGHT_FRAME_KERNEL)) {
        const char *name = sight_base_name(sight_string(catalog, function.library));
        const char *suffix = strstr(name, ".so");
        return sight_intern_bytes(catalog, name,
                                  suffix ? (size_t)(suffix - name) + strlen(".so") : strlen(name));
    }
    *kind = SIGHT_PLACE_BUILT_IN;
    if (function.kind == SIGHT_FRAME_C_METHOD || sight_is_built_in(file))
        return sight_intern_string(catalog, BUILT_IN);
    *kind = SIGHT_PLACE_NOWHERE;
    if (!*file || sight_after(file, "(eval") || sight_is_installed_gemspec(file))
        return sight_intern_string(catalog, *file ? EVALUATED : NO_FILE);
    *kind = sight_gem_path_of(file).name || sight_within_ruby(file) ? SIGHT_PLACE_LIBRARY
                                                                    : SIGHT_PLACE_APPLICATION;
    const char *wrapped = sight_after(file, "<internal:");
    if (wrapped)
        return sight_intern_bytes(catalog, wrapped, strcspn(wrapped, ">"));
    return function.real_path && *file != '/' ? function.real_path : path;
}

static void add_function(struct survey *survey, sight_id id)
{
    struct sight_function function = sight_function_at(survey->catalog, id);
    enum sight_place_kind kind;
    sight_id path = locate(survey->catalog, function, &kind);
    sight_id row = survey->places->functions[id] = sight_table_intern(&survey->places->table, &path);
    if (!row)
        return;
    struct sight_place *place = sight_place_at(survey->places, row);
    if (!place->same)
        *place = (struct sight_place){ .path = path,
                                       .same = row,
                                       .kind = kind,
                                       .directory_size = directory_size(survey, path_of(survey, place)) };
    sight_sighting_add(&place->seen, survey->sightings->functions[id]);
    place->has_main |= strcmp(sight_string(survey->catalog, function.name), "<main>") == 0;
}

// Releases are numbered, dated or named after a commit, so a directory with a digit in its name is any such.
static void put_without_releases(struct sight_buffer *key, const char *path, size_t size)
{
    for (size_t at = 0; at < size;) {
        size_t part = SIGHT_MIN(strcspn(path + at, "/") + 1, size - at);
        if (path[at + part - 1] == '/' && strcspn(path + at, "0123456789/") < part - 1)
            sight_buffer_text(key, "*/");
        else
            sight_buffer_append(key, path + at, part);
        at += part;
    }
}

// Each of these writes what two paths of one file have in common, or nothing when it cannot tell.
typedef void key_writer(struct sight_buffer *key, const struct sight_place *place, const char *path);

static void key_in_home(struct sight_buffer *key, const struct sight_place *place, const char *path)
{
    struct sight_gem_path gem = sight_gem_path_of(path);
    if (gem.name) {
        sight_buffer_printf(key, "gem %.*s/%s", (int)gem.name_size, gem.name, gem.within);
    } else if (sight_within_ruby(path)) {
        sight_buffer_printf(key, "ruby %s", sight_within_ruby(path));
    } else if (place->directory_size) {
        put_without_releases(key, path, place->directory_size + 1);
        sight_buffer_text(key, path + place->directory_size + 1);
    }
}

static void key_without_releases(struct sight_buffer *key, const struct sight_place *place, const char *path)
{
    if (place->kind == SIGHT_PLACE_APPLICATION)
        put_without_releases(key, path, strlen(path));
}

static void key_in_directory(struct sight_buffer *key, const struct sight_place *place, const char *path)
{
    if (place->kind == SIGHT_PLACE_APPLICATION && (place->directory_size || *path != '/'))
        sight_buffer_text(key, path + place->directory_size + (place->directory_size != 0));
}

static void key_of_base_name(struct sight_buffer *key, const struct sight_place *place, const char *path)
{
    if (place->kind == SIGHT_PLACE_APPLICATION)
        sight_buffer_text(key, sight_base_name(path));
}

enum condition {
    ALWAYS,
    IF_IN_OTHER_ERAS,
    IF_ON_OTHER_SIDES,
};

static bool may_be_one(const struct survey *survey, enum condition condition, const struct sight_place *a,
                       const struct sight_place *b)
{
    if (condition == IF_ON_OTHER_SIDES)
        return !(sight_sides_of(survey->sightings, a->seen) & sight_sides_of(survey->sightings, b->seen));
    return condition == ALWAYS || !sight_met_in_era(survey->sightings, a->seen, b->seen);
}

static size_t common_ending(const char *a, const char *b)
{
    size_t a_size = strlen(a);
    size_t b_size = strlen(b);
    size_t size = 0;
    while (size < a_size && size < b_size && a[a_size - size - 1] == b[b_size - size - 1])
        size++;
    return size;
}

// The file goes by its latest path.
static void unite(struct sight_place *kept, struct sight_place *other)
{
    if (other->seen.last > kept->seen.last) {
        kept->path = other->path;
        kept->directory_size = other->directory_size;
    }
    sight_sighting_add(&kept->seen, other->seen);
    kept->has_main |= other->has_main;
    other->same = kept->same;
}

struct bucket {
    uint64_t key; // a hash
    sight_id last;
};

// Of several candidates, the one whose path ends most alike is taken.
static void unite_by(struct survey *survey, key_writer *write_key, enum condition condition)
{
    struct sight_table buckets = SIGHT_TABLE(struct bucket, sizeof(uint64_t));
    sight_id *previous = calloc((size_t)survey->places->table.last + 1, sizeof *previous); // in the bucket
    for (sight_id id = 1; previous && id <= survey->places->table.last; id++) {
        struct sight_place *place = sight_place_at(survey->places, id);
        survey->text.size = 0;
        if (place->same == id)
            write_key(&survey->text, place, path_of(survey, place));
        struct bucket *bucket =
            survey->text.size
                ? sight_table_upsert(&buckets,
                                     &(uint64_t){ sight_hash(survey->text.bytes, survey->text.size) })
                : NULL;
        if (!bucket)
            continue;
        struct sight_place *best = NULL;
        size_t best_size = 0;
        sight_id other = bucket->last;
        for (size_t tries = 0; other && tries < MOST_CANDIDATES; other = previous[other], tries++) {
            struct sight_place *candidate = sight_place_at(survey->places, other);
            size_t size = common_ending(path_of(survey, place), path_of(survey, candidate));
            if (size > best_size && may_be_one(survey, condition, place, candidate)) {
                best = candidate;
                best_size = size;
            }
        }
        if (best) {
            unite(best, place);
        } else {
            previous[id] = bucket->last;
            bucket->last = id;
        }
    }
    survey->failed |= !previous || buckets.failed;
    free(previous);
    sight_table_deinit(&buckets);
}

// How many of the application's files are on those sides only, and the last of them.
static size_t count_on_sides(const struct survey *survey, enum sight_sides sides, bool with_main,
                             struct sight_place **last)
{
    size_t count = 0;
    for (sight_id id = 1; id <= survey->places->table.last; id++) {
        struct sight_place *place = sight_place_at(survey->places, id);
        if (place->same == id && place->kind == SIGHT_PLACE_APPLICATION && (place->has_main || !with_main) &&
            sight_sides_of(survey->sightings, place->seen) == sides) {
            *last = place;
            count++;
        }
    }
    return count;
}

// Whoever compares two profiles says that they are of one program, wherever it was and whatever its name.
static void unite_sides(struct survey *survey)
{
    struct sight_place *earlier = NULL;
    struct sight_place *later = NULL;
    unite_by(survey, key_in_directory, IF_ON_OTHER_SIDES);
    if (!count_on_sides(survey, SIGHT_SEEN_ON_BOTH, false, &later))
        unite_by(survey, key_of_base_name, IF_ON_OTHER_SIDES);
    if (count_on_sides(survey, SIGHT_SEEN_EARLIER, true, &earlier) == 1 &&
        count_on_sides(survey, SIGHT_SEEN_LATER, true, &later) == 1)
        unite(later, earlier);
}

// A library's file is labelled as it is required, and the application's from its directory.
static const char *shortest_label(const struct sight_place *place, const char *path)
{
    const char *within = sight_gem_path_of(path).within;
    within = within ? within : sight_within_ruby(path);
    if (within)
        return sight_after(within, "lib/") ? within + strlen("lib/") : within;
    const char *relative = path + place->directory_size + (place->directory_size != 0);
    return *relative != '/' && strlen(relative) <= LONGEST_LABEL ? relative : sight_base_name(path);
}

// Takes in one more directory.
static sight_id lengthen(const struct survey *survey, const struct sight_place *place)
{
    const char *path = path_of(survey, place);
    size_t before = SIGHT_EXCESS(strlen(path), strlen(sight_string(survey->catalog, place->label)) + 1);
    const char *slash = memrchr(path, '/', before);
    return slash ? sight_intern_string(survey->catalog, slash + 1) : place->path;
}

struct label_count {
    sight_id label;
    uint32_t count;
};

static void label_places(struct survey *survey)
{
    struct sight_table labels = SIGHT_TABLE(struct label_count, sizeof(sight_id));
    for (size_t round = 0; round <= MOST_LENGTHENINGS && !labels.failed; round++) {
        sight_table_clear(&labels);
        for (sight_id id = 1; id <= survey->places->table.last; id++) {
            struct sight_place *place = sight_place_at(survey->places, id);
            if (!round)
                place->label =
                    sight_intern_string(survey->catalog, shortest_label(place, path_of(survey, place)));
            struct label_count *row = sight_table_upsert(&labels, &place->label);
            if (row)
                row->count += place->same == id;
        }
        for (sight_id id = 1; id <= survey->places->table.last && !labels.failed; id++) {
            struct sight_place *place = sight_place_at(survey->places, id);
            const struct label_count *row = sight_table_upsert(&labels, &place->label);
            if (row && row->count > 1)
                place->label = round < MOST_LENGTHENINGS ? lengthen(survey, place) : place->path;
        }
    }
    survey->failed |= labels.failed;
    sight_table_deinit(&labels);
}

bool sight_places_init(struct sight_places *places, struct sight_profile *profile,
                       const struct sight_earlier_code *earlier, const struct sight_sightings *sightings)
{
    sight_id functions = profile->catalog.functions.last;
    *places = (struct sight_places){ .table = SIGHT_TABLE(struct sight_place, sizeof(sight_id)),
                                     .functions = calloc((size_t)functions + 1, sizeof *places->functions) };
    if (!places->functions)
        return false;
    struct survey survey = { places, &profile->catalog, sightings, .directories = SIGHT_SET(uint64_t) };
    add_directories(&survey, profile);
    if (earlier)
        add_directories(&survey, earlier->profile);
    for (sight_id id = 1; id <= functions; id++) {
        if (sightings->functions[id].last)
            add_function(&survey, id);
    }
    unite_by(&survey, key_in_home, ALWAYS);
    unite_by(&survey, key_without_releases, IF_IN_OTHER_ERAS);
    if (earlier)
        unite_sides(&survey);
    label_places(&survey);
    for (sight_id *place = places->functions; place <= places->functions + functions; place++) {
        while (*place && sight_place_at(places, *place)->same != *place)
            *place = sight_place_at(places, *place)->same;
    }
    bool failed = survey.failed || survey.text.failed || survey.directories.failed || places->table.failed;
    sight_buffer_deinit(&survey.text);
    sight_table_deinit(&survey.directories);
    return !failed;
}

void sight_places_deinit(struct sight_places *places)
{
    sight_table_deinit(&places->table);
    free(places->functions);
}
