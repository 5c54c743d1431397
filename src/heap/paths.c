#include "heap/paths.h"

#include <stdio.h>
#include <string.h>

#include "heap/dominators.h"
#include "heap/spanning_tree.h"
#include "profile/holder_steps.h"

enum {
    STEPS_MAX = 32,
    CYCLE_STEPS_MAX = 8,
    SMALLEST_SHARE = 4000, // a path with less than one part in so many counts as its parent
};

struct path {
    sight_id parent, step;
    sight_id class_name; // of its first object
    sight_id repeats;    // the path above that it is another round of, as in a linked list; or 0
    sight_id stack;
    uint32_t depth, entries;
    uint32_t objects;
    uint64_t bytes, total_bytes, retained_bytes, spare_bytes;
};

struct phrase {
    sight_id class_name, text;
};

struct sight_paths {
    const struct sight_graph *graph;
    struct sight_spanning_tree tree;
    sight_id *places; // by object: the id of its reference's name at first, and then that of its path
    struct sight_table paths, names, phrases;
    sight_id naming; // the object whose references are being named
    sight_id entry, code;
};

static struct path *path_at(const struct sight_paths *paths, sight_id id)
{
    return sight_table_row(&paths->paths, id);
}

static enum sight_role role_of(const struct sight_paths *paths, sight_id object)
{
    return sight_graph_at(paths->graph, object)->role;
}

void sight_paths_name(struct sight_paths *paths, sight_id object, struct sight_reference_name name)
{
    sight_id parent = paths->tree.parents[object];
    if (parent && parent != paths->naming && role_of(paths, parent) == SIGHT_OBJECT_FIELDS)
        parent = paths->tree.parents[parent];
    if (parent == paths->naming && object != SIGHT_GRAPH_ROOT && name.steps[0] && !paths->places[object])
        paths->places[object] = sight_table_intern(&paths->names, &name);
}

const char *sight_article_of(const char *name)
{
    return *name && (strchr("AEIOo", name[0]) || (name[0] == 'U' && name[1] && strchr("np", name[1]))) ? "an "
                                                                                                       : "a ";
}

// "a User", "an Array"
static sight_id phrase_for(struct sight_paths *paths, sight_id class_name)
{
    struct phrase *phrase = sight_table_upsert(&paths->phrases, &class_name);
    if (phrase && !phrase->text) {
        const char *name = class_name ? sight_string(paths->graph->catalog, class_name) : "object";
        char text[512];
        snprintf(text, sizeof text, "%s%s", sight_article_of(name), name);
        phrase->text = sight_intern_string(paths->graph->catalog, text);
    }
    return phrase ? phrase->text : 0;
}

static sight_id describe(struct sight_paths *paths, const struct sight_namer *namer, sight_id id)
{
    const struct sight_object *object = sight_graph_at(paths->graph, id);
    if (object->role == SIGHT_OBJECT_MODULE || object->address & 1)
        return object->name;
    sight_id text = namer->describe(namer->context, id);
    return text ? text : phrase_for(paths, object->name);
}

static bool is_code(enum sight_role role)
{
    return role == SIGHT_OBJECT_CODE || role == SIGHT_OBJECT_CACHE;
}

static bool is_part(enum sight_role role)
{
    return role == SIGHT_OBJECT_FIELDS || role == SIGHT_OBJECT_ELEMENTS || role == SIGHT_OBJECT_ENVIRONMENT ||
           role == SIGHT_OBJECT_SINGLETON || role == SIGHT_OBJECT_UNKNOWN;
}

// The steps from an object's parent to it. Those that are 0 are left out.
struct way {
    sight_id steps[3];
    bool from_root;
};

static struct way way_to(struct sight_paths *paths, const struct sight_namer *namer, sight_id id)
{
    enum sight_role role = role_of(paths, id);
    enum sight_role parent = role_of(paths, paths->tree.parents[id]);
    if (paths->places[id]) {
        const struct sight_reference_name *name = sight_table_row(&paths->names, paths->places[id]);
        bool says_more = role == SIGHT_OBJECT_CLOSURE || role == SIGHT_OBJECT_THREAD;
        return (struct way){ { name->steps[0], name->steps[1], says_more ? describe(paths, namer, id) : 0 },
                             name->is_root };
    }
    if (role == SIGHT_OBJECT_NAMELESS && sight_object_is_real(sight_graph_at(paths->graph, id)))
        return (struct way){ { sight_intern_string(paths->graph->catalog, SIGHT_HOLDER_VM) }, true };
    bool is_data = role == SIGHT_OBJECT_STRING || role == SIGHT_OBJECT_COLLECTION;
    if (is_part(role) || (parent == SIGHT_OBJECT_STRING && role == SIGHT_OBJECT_STRING) ||
        (is_code(parent) && (is_code(role) || role == SIGHT_OBJECT_STRING)))
        return (struct way){ 0 };
    if (is_code(role))
        return (struct way){ .steps = { paths->code } };
    if (parent == SIGHT_OBJECT_COLLECTION || parent == SIGHT_OBJECT_ELEMENTS)
        return (struct way){ .steps = { paths->entry, is_data ? 0 : describe(paths, namer, id) } };
    return (struct way){ .steps = { describe(paths, namer, id) } };
}

static sight_id earlier_round(const struct sight_paths *paths, const struct path *path)
{
    if (path->depth > STEPS_MAX)
        return path->parent;
    sight_id above = path->step == paths->entry ? 0 : path->parent;
    for (int steps = 0; above && steps < CYCLE_STEPS_MAX; steps++, above = path_at(paths, above)->parent) {
        if (path_at(paths, above)->step == path->step &&
            path_at(paths, above)->class_name == path->class_name)
            return above;
    }
    return 0;
}

static sight_id extend(struct sight_paths *paths, sight_id parent, sight_id step, sight_id object,
                       uint64_t retained_bytes)
{
    sight_id id = sight_table_intern(&paths->paths, (sight_id[]){ parent, step });
    if (!id)
        return 0;
    struct path *path = path_at(paths, id);
    if (!path->depth) {
        const struct sight_object *first = sight_graph_at(paths->graph, object);
        path->depth = path_at(paths, parent)->depth + 1;
        path->class_name = first->role == SIGHT_OBJECT_MODULE || first->address & 1 ? 0 : first->name;
        path->repeats = earlier_round(paths, path);
    }
    if (path->repeats) {
        path_at(paths, path->repeats)->entries++;
        return path->repeats;
    }
    path->entries++;
    path->retained_bytes += retained_bytes;
    return id;
}

static void place_objects(struct sight_paths *paths, const struct sight_namer *namer,
                          const uint64_t *retained)
{
    for (size_t i = 1; i < paths->tree.count && !paths->paths.failed; i++) {
        sight_id id = paths->tree.order[i];
        sight_id parent = paths->tree.parents[id];
        if (parent != paths->naming)
            namer->name_references(namer->context, paths, paths->naming = parent);
        struct way way = way_to(paths, namer, id);
        sight_id place = way.from_root ? 0 : paths->places[parent];
        for (size_t step = 0; step < SIGHT_COUNT(way.steps); step++)
            place = way.steps[step] ? extend(paths, place, way.steps[step], id, retained[id]) : place;
        if (!place)
            place = extend(paths, 0, sight_intern_string(paths->graph->catalog, SIGHT_HOLDER_OTHERS), id, 0);
        paths->places[id] = place;
        if (place) {
            const struct sight_object *object = sight_graph_at(paths->graph, id);
            path_at(paths, place)->bytes += object->bytes;
            path_at(paths, place)->objects += sight_object_is_real(object);
            path_at(paths, place)->spare_bytes += paths->graph->knows_spare_bytes ? object->spare_bytes : 0;
        }
    }
}

// A path that is dropped gets the stack that counts it, and no depth.
static void drop_small_paths(struct sight_paths *paths)
{
    struct sight_catalog *catalog = paths->graph->catalog;
    sight_id others =
        extend(paths, 0, sight_intern_string(catalog, SIGHT_HOLDER_OTHERS), SIGHT_GRAPH_ROOT, 0);
    if (!others)
        return;
    uint64_t total_bytes = 0;
    for (sight_id id = paths->paths.last; id; id--) {
        struct path *path = path_at(paths, id);
        path->total_bytes += path->bytes;
        *(path->parent ? &path_at(paths, path->parent)->total_bytes : &total_bytes) += path->total_bytes;
    }
    for (sight_id id = paths->paths.last; id; id--) {
        struct path *path = path_at(paths, id);
        if (id == others || path->total_bytes > total_bytes / SMALLEST_SHARE)
            continue;
        struct path *parent = path_at(paths, path->parent ? path->parent : others);
        parent->bytes += path->bytes;
        parent->objects += path->objects;
        path->depth = 0;
    }
    sight_id others_stack = sight_intern_stack(catalog, 0, sight_intern_marker(catalog, SIGHT_HOLDER_OTHERS));
    for (sight_id id = 1; id <= paths->paths.last; id++) {
        struct path *path = path_at(paths, id);
        sight_id above = path_at(paths, path->parent)->stack;
        if (path->depth)
            path->stack = sight_intern_stack(catalog, above,
                                             sight_intern_marker(catalog, sight_string(catalog, path->step)));
        else
            path->stack = above ? above : others_stack;
    }
}

struct sight_paths *sight_paths_create(const struct sight_graph *graph, const struct sight_namer *namer)
{
    uint64_t *retained = sight_retained_bytes(graph);
    struct sight_paths *paths = retained ? malloc(sizeof *paths) : NULL;
    if (!paths) {
        free(retained);
        return NULL;
    }
    *paths = (struct sight_paths){
        .graph = graph,
        .places = calloc((size_t)graph->last + 1, sizeof *paths->places),
        .paths = SIGHT_TABLE(struct path, offsetof(struct path, class_name)),
        .names = SIGHT_SET(struct sight_reference_name),
        .phrases = SIGHT_TABLE(struct phrase, sizeof(sight_id)),
        .entry = sight_intern_string(graph->catalog, SIGHT_HOLDER_ENTRY),
        .code = sight_intern_string(graph->catalog, SIGHT_HOLDER_CODE),
    };
    bool whole = paths->places && sight_spanning_tree_init(&paths->tree, graph);
    if (whole) {
        place_objects(paths, namer, retained);
        drop_small_paths(paths);
    }
    free(retained);
    if (whole && !paths->paths.failed && !paths->names.failed && !paths->phrases.failed &&
        !sight_catalog_failed(graph->catalog))
        return paths;
    sight_paths_destroy(paths);
    return NULL;
}

void sight_paths_destroy(struct sight_paths *paths)
{
    if (!paths)
        return;
    sight_spanning_tree_deinit(&paths->tree);
    free(paths->places);
    sight_table_deinit(&paths->paths);
    sight_table_deinit(&paths->names);
    sight_table_deinit(&paths->phrases);
    free(paths);
}

bool sight_paths_next_event(const struct sight_paths *paths, size_t *next, struct sight_event *event)
{
    while (++*next <= paths->paths.last) {
        const struct path *path = path_at(paths, (sight_id)*next);
        if (!path->depth)
            continue;
        *event =
            (struct sight_event){ .kind = SIGHT_EVENT_HOLDER,
                                  .stack = path->stack,
                                  .name = path->class_name,
                                  .weight = path->bytes,
                                  .count = path->objects,
                                  .entries = path->entries,
                                  .spare_bytes = (uint32_t)SIGHT_MIN(path->spare_bytes, (uint64_t)UINT32_MAX),
                                  .retained_bytes = path->retained_bytes };
        return true;
    }
    return false;
}

sight_id sight_paths_stack_of(const struct sight_paths *paths, sight_id object)
{
    return path_at(paths, paths->places[object])->stack;
}

sight_id sight_paths_buffer_owner(const struct sight_paths *paths, sight_id object)
{
    sight_id parent = paths->tree.parents[object];
    bool shared = parent && role_of(paths, object) == SIGHT_OBJECT_STRING &&
                  role_of(paths, parent) == SIGHT_OBJECT_STRING &&
                  paths->places[object] == paths->places[parent];
    return shared ? parent : 0;
}
