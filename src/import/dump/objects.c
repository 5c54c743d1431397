#include "import/dump/objects.h"

#include <stdio.h>

#include "profile/holder_steps.h"

enum {
    ANCESTORS_MAX = 256,
    VARIABLES_MAX = 256,
};

static const uint64_t OBJECT_BYTES_MAX = UINT64_C(1) << 36; // so that no sum overflows
static const uint32_t REFERS_TO_CLASS = UINT32_C(1) << 31;  // in `object_shapes`: as its last reference

struct dumped_class {
    sight_id object, superclass;
};

struct shape {
    uint32_t id, parent;
    sight_id name; // of the instance variable that it adds; may be 0
};

bool sight_dumped_heap_init(struct sight_dumped_heap *heap, struct sight_catalog *catalog)
{
    *heap = (struct sight_dumped_heap){ .classes = SIGHT_TABLE(struct dumped_class, sizeof(sight_id)),
                                        .shapes = SIGHT_TABLE(struct shape, sizeof(uint32_t)) };
    return sight_graph_init(&heap->graph, catalog);
}

void sight_dumped_heap_deinit(struct sight_dumped_heap *heap)
{
    sight_graph_deinit(&heap->graph);
    sight_table_deinit(&heap->classes);
    sight_table_deinit(&heap->shapes);
    SIGHT_FREE(&heap->object_shapes);
}

static bool is(const struct sight_dump_record *record, const char *type)
{
    return strcmp(record->texts[SIGHT_DUMP_TYPE], type) == 0;
}

// 0 for what is no object's address.
static sight_id intern(struct sight_graph *graph, uint64_t address)
{
    return address && !(address & 1) ? sight_graph_intern(graph, address) : 0;
}

static void add_references(struct sight_graph *graph, sight_id from, const struct sight_dump_record *record)
{
    SIGHT_EACH (address, &record->references)
        sight_graph_refer(graph, from, intern(graph, *address));
}

static enum sight_role role_of(const struct sight_dump_record *record)
{
    bool has_class = record->numbers[SIGHT_DUMP_CLASS];
    const char *name = record->texts[SIGHT_DUMP_NAME];
    if (is(record, "STRING"))
        return SIGHT_OBJECT_STRING;
    if (is(record, "ARRAY") || is(record, "HASH"))
        return has_class ? SIGHT_OBJECT_COLLECTION : SIGHT_OBJECT_ELEMENTS;
    if (is(record, "IMEMO"))
        return sight_role_of_internal(record->texts[SIGHT_DUMP_DETAIL]);
    if (is(record, "DATA"))
        return sight_role_of_data(record->texts[SIGHT_DUMP_DETAIL], has_class);
    if (is(record, "ICLASS") || is(record, "NODE"))
        return SIGHT_OBJECT_CODE;
    if (record->numbers[SIGHT_DUMP_SINGLETON])
        return SIGHT_OBJECT_SINGLETON;
    return (is(record, "CLASS") || is(record, "MODULE")) && *name && *name != '#' ? SIGHT_OBJECT_MODULE
                                                                                  : SIGHT_OBJECT_PLAIN;
}

static sight_id site_of(struct sight_catalog *catalog, const struct sight_dump_record *record)
{
    const char *method = record->texts[SIGHT_DUMP_METHOD];
    uint64_t line = record->numbers[SIGHT_DUMP_LINE];
    struct sight_function function = { .name = sight_intern_string(catalog,
                                                                   *method ? method : "<top (required)>"),
                                       .file = sight_intern_string(catalog, record->texts[SIGHT_DUMP_FILE]) };
    return sight_intern_stack(catalog, 0,
                              sight_intern_frame(catalog, sight_intern_function(catalog, function),
                                                 line <= INT32_MAX ? (uint32_t)line : 0));
}

static void note_shape(struct sight_dumped_heap *heap, sight_id id, uint32_t shape)
{
    if (!SIGHT_RESERVE(&heap->object_shapes, (size_t)id + 1)) {
        heap->graph.failed = true;
        return;
    }
    while (heap->object_shapes.count <= id)
        heap->object_shapes.items[heap->object_shapes.count++] = 0;
    heap->object_shapes.items[id] = shape;
}

// Until the end, the `name` of any other than a module is the id of its class.
static bool add_object(struct sight_dumped_heap *heap, const struct sight_dump_record *record)
{
    struct sight_graph *graph = &heap->graph;
    sight_id id = intern(graph, record->numbers[SIGHT_DUMP_ADDRESS]);
    if (!id || sight_graph_at(graph, id)->role != SIGHT_OBJECT_UNKNOWN)
        return false;
    enum sight_role role = role_of(record);
    sight_id klass = is(record, "IMEMO") ? 0 : intern(graph, record->numbers[SIGHT_DUMP_CLASS]);
    bool refers_to_class = klass && sight_graph_at(graph, klass)->role != SIGHT_OBJECT_MODULE;
    add_references(graph, id, record);
    sight_graph_refer(graph, id, refers_to_class ? klass : 0);
    if (record->numbers[SIGHT_DUMP_SUPERCLASS]) {
        sight_id superclass = intern(graph, record->numbers[SIGHT_DUMP_SUPERCLASS]);
        struct dumped_class *row = sight_table_upsert(&heap->classes, &id);
        if (row)
            row->superclass = superclass;
    }
    uint32_t shape = (uint32_t)record->numbers[SIGHT_DUMP_SHAPE] & ~REFERS_TO_CLASS;
    if (shape && record->references.count && (role == SIGHT_OBJECT_FIELDS || is(record, "OBJECT")))
        note_shape(heap, id, shape | (refers_to_class ? REFERS_TO_CLASS : 0));
    struct sight_object *object = sight_graph_at(graph, id);
    object->role = role;
    object->bytes = SIGHT_MIN(record->numbers[SIGHT_DUMP_MEMSIZE], OBJECT_BYTES_MAX);
    object->name = role == SIGHT_OBJECT_MODULE
                       ? sight_intern_string(graph->catalog, record->texts[SIGHT_DUMP_NAME])
                   : role == SIGHT_OBJECT_CODE ? 0
                                               : klass;
    object->site = *record->texts[SIGHT_DUMP_FILE] ? site_of(graph->catalog, record) : 0;
    heap->has_sites |= object->site != 0;
    heap->objects++;
    heap->bytes += object->bytes;
    return true;
}

bool sight_dumped_heap_add(struct sight_dumped_heap *heap, const struct sight_dump_record *record)
{
    heap->graph.failed |= record->failed;
    if (is(record, "ROOT")) {
        heap->has_roots = true;
        add_references(&heap->graph, sight_graph_add_category(&heap->graph, record->texts[SIGHT_DUMP_NAME]),
                       record);
    } else if (is(record, "SHAPE")) {
        struct shape *shape =
            sight_table_upsert(&heap->shapes, &(uint32_t){ (uint32_t)record->numbers[SIGHT_DUMP_SHAPE] });
        if (shape)
            *shape =
                (struct shape){ shape->id, (uint32_t)record->numbers[SIGHT_DUMP_PARENT_SHAPE],
                                sight_intern_string(heap->graph.catalog, record->texts[SIGHT_DUMP_NAME]) };
    } else if (!is(record, "NONE") && !is(record, "MOVED") && !is(record, "ZOMBIE")) {
        return *record->texts[SIGHT_DUMP_TYPE] && add_object(heap, record);
    }
    return true;
}

// That of the nearest class that has one.
static sight_id name_of_class(const struct sight_dumped_heap *heap, sight_id klass)
{
    for (int steps = 0; klass && steps < ANCESTORS_MAX; steps++) {
        if (sight_graph_at(&heap->graph, klass)->role == SIGHT_OBJECT_MODULE)
            return sight_graph_at(&heap->graph, klass)->name;
        sight_id row = sight_table_find(&heap->classes, &klass);
        klass = row ? ((const struct dumped_class *)sight_table_row(&heap->classes, row))->superclass : 0;
    }
    return 0;
}

// A dump leaves out the variables that hold no object, and does not say which those are. So only an object
// with a reference for each of its variables has their names.
static void name_references(void *data, struct sight_paths *paths, sight_id id)
{
    const struct sight_dumped_heap *heap = data;
    const struct sight_object *object = sight_graph_at(&heap->graph, id);
    uint32_t noted = id < heap->object_shapes.count ? heap->object_shapes.items[id] : 0;
    sight_id names[VARIABLES_MAX];
    size_t count = 0;
    uint32_t shape_id = noted & ~REFERS_TO_CLASS;
    for (int steps = 0; shape_id && steps < VARIABLES_MAX; steps++) {
        sight_id row = sight_table_find(&heap->shapes, &shape_id);
        if (!row)
            return;
        const struct shape *shape = sight_table_row(&heap->shapes, row);
        names[count] = shape->name;
        count += shape->name != 0;
        shape_id = shape->parent;
    }
    if (shape_id || count + (noted >= REFERS_TO_CLASS) != object->reference_count)
        return;
    for (size_t i = 0; i < count; i++) {
        if (*sight_string(heap->graph.catalog, names[count - 1 - i]) == '@')
            sight_paths_name(paths, heap->graph.references.items[object->first_reference + i],
                             (struct sight_reference_name){ .steps = { names[count - 1 - i] } });
    }
}

// A dump has no names of constants or variables. Where a collection was made tells it from its neighbours.
static sight_id describe(void *data, sight_id id)
{
    const struct sight_dumped_heap *heap = data;
    struct sight_catalog *catalog = heap->graph.catalog;
    const struct sight_object *object = sight_graph_at(&heap->graph, id);
    const char *class_name = sight_string(catalog, object->name);
    bool is_proc = object->role == SIGHT_OBJECT_CLOSURE && strcmp(class_name, "Proc") == 0;
    if (!object->site || !(is_proc || (object->role == SIGHT_OBJECT_COLLECTION && *class_name)))
        return is_proc ? sight_intern_string(catalog, SIGHT_HOLDER_CLOSURE) : 0;
    struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, object->site).frame);
    const char *file = sight_string(catalog, sight_function_at(catalog, frame.function).file);
    const char *slash = strrchr(file, '/');
    char text[512];
    snprintf(text, sizeof text, "%s%s %s %s:%u",
             is_proc ? SIGHT_HOLDER_CLOSURE : sight_article_of(class_name), is_proc ? "" : class_name,
             is_proc ? "at" : "from", slash ? slash + 1 : file, frame.line);
    return sight_intern_string(catalog, text);
}

static void adopt_orphans(struct sight_graph *graph)
{
    sight_id unknown = sight_graph_stand_in(graph, SIGHT_OBJECT_NAMELESS, "(not in the dump)");
    bool *is_held = calloc((size_t)graph->last + 1, sizeof *is_held);
    graph->failed |= !is_held;
    for (size_t i = 0; is_held && i < graph->references.count; i++)
        is_held[graph->references.items[i]] = true;
    for (sight_id id = 1; is_held && id <= graph->last; id++) {
        if (!is_held[id] && sight_object_is_real(sight_graph_at(graph, id)))
            sight_graph_refer(graph, unknown, id);
    }
    sight_graph_add_root(graph, unknown);
    free(is_held);
}

// A Ractor refers to its living threads.
static void add_threads(struct sight_graph *graph, const struct sight_object *ractor)
{
    for (uint32_t i = 0; i < ractor->reference_count; i++) {
        sight_id id = graph->references.items[ractor->first_reference + i];
        if (sight_graph_at(graph, id)->role == SIGHT_OBJECT_THREAD)
            sight_graph_add_root(graph, id);
    }
}

struct sight_paths *sight_dumped_heap_finish(struct sight_dumped_heap *heap, bool is_partial)
{
    struct sight_graph *graph = &heap->graph;
    for (sight_id id = 1; id <= graph->last; id++) {
        struct sight_object *object = sight_graph_at(graph, id);
        heap->missing += object->role == SIGHT_OBJECT_UNKNOWN;
        if (object->role != SIGHT_OBJECT_MODULE && sight_object_is_real(object))
            object->name = name_of_class(heap, object->name);
        if (object->role == SIGHT_OBJECT_NAMELESS && sight_object_is_real(object))
            add_threads(graph, object);
    }
    if (is_partial)
        adopt_orphans(graph);
    if (!sight_graph_finish(graph) || heap->classes.failed || heap->shapes.failed)
        return NULL;
    return sight_paths_create(graph, &(struct sight_namer){ name_references, describe, heap });
}
