#include "heap/graph.h"

#include <string.h>

#include "profile/holder_steps.h"

// Objects that refer to each other mostly lie near each other. A hash of each address would scatter them, and
// miss the cache every time. Ruby's objects take 40 bytes or more, so each has a place in its block.
enum {
    PLACE_BITS = 5,
    BLOCK_BITS = 11,
    PLACES = 1 << (BLOCK_BITS - PLACE_BITS),
    STAND_IN_ADDRESS = 1,
};

struct block {
    uint64_t number;
    sight_id objects[PLACES];
};

// An object whose place is taken.
struct crowded {
    uint64_t address;
    sight_id object;
};

static sight_id add_object(struct sight_graph *graph, uint64_t address)
{
    graph->too_large |= graph->last >= SIGHT_GRAPH_OBJECTS_MAX;
    graph->failed = graph->failed || graph->too_large ||
                    !SIGHT_PUSH(&graph->objects, (struct sight_object){ .address = address });
    return graph->failed ? 0 : (graph->last = (sight_id)graph->objects.count - 1);
}

bool sight_graph_init(struct sight_graph *graph, struct sight_catalog *catalog)
{
    *graph = (struct sight_graph){ .catalog = catalog,
                                   .blocks = SIGHT_TABLE(struct block, sizeof(uint64_t)),
                                   .crowded = SIGHT_TABLE(struct crowded, sizeof(uint64_t)) };
    add_object(graph, 0);
    return sight_graph_stand_in(graph, SIGHT_OBJECT_PLAIN, NULL) == SIGHT_GRAPH_ROOT;
}

void sight_graph_deinit(struct sight_graph *graph)
{
    sight_table_deinit(&graph->blocks);
    sight_table_deinit(&graph->crowded);
    SIGHT_FREE(&graph->objects);
    SIGHT_FREE(&graph->references);
    SIGHT_FREE(&graph->roots);
}

sight_id sight_graph_intern(struct sight_graph *graph, uint64_t address)
{
    if (graph->failed)
        return 0;
    struct block *block = sight_table_upsert(&graph->blocks, &(uint64_t){ address >> BLOCK_BITS });
    sight_id *id = block ? &block->objects[(address >> PLACE_BITS) % PLACES] : NULL;
    if (id && *id && sight_graph_at(graph, *id)->address != address) {
        struct crowded *crowded = sight_table_upsert(&graph->crowded, &address);
        id = crowded ? &crowded->object : NULL;
    }
    graph->failed |= !id;
    if (!id)
        return 0;
    return *id ? *id : (*id = add_object(graph, address));
}

sight_id sight_graph_find(const struct sight_graph *graph, uint64_t address)
{
    sight_id row = sight_table_find(&graph->blocks, &(uint64_t){ address >> BLOCK_BITS });
    sight_id id = row ? ((const struct block *)sight_table_row(&graph->blocks, row))
                            ->objects[(address >> PLACE_BITS) % PLACES]
                      : 0;
    if (!id || sight_graph_at(graph, id)->address == address)
        return id;
    row = sight_table_find(&graph->crowded, &address);
    return row ? ((const struct crowded *)sight_table_row(&graph->crowded, row))->object : 0;
}

sight_id sight_graph_stand_in(struct sight_graph *graph, enum sight_role role, const char *step)
{
    sight_id id = add_object(graph, STAND_IN_ADDRESS);
    if (id) {
        sight_graph_at(graph, id)->role = role;
        sight_graph_at(graph, id)->name = sight_intern_string(graph->catalog, step);
    }
    return id;
}

void sight_graph_refer(struct sight_graph *graph, sight_id from, sight_id to)
{
    if (!from || !to || graph->failed)
        return;
    struct sight_object *object = sight_graph_at(graph, from);
    if (!object->reference_count)
        object->first_reference = (uint32_t)graph->references.count;
    graph->too_large |= graph->references.count >= SIGHT_GRAPH_REFERENCES_MAX;
    if (!graph->too_large && SIGHT_PUSH(&graph->references, to))
        object->reference_count++;
    else
        graph->failed = true;
}

void sight_graph_add_root(struct sight_graph *graph, sight_id object)
{
    graph->failed |= !SIGHT_PUSH(&graph->roots, object);
}

sight_id sight_graph_add_category(struct sight_graph *graph, const char *category)
{
    // gc.c, gc_mark_roots.
    static const struct {
        const char *category, *step;
        enum sight_role role;
    } known[] = {
        { "global_tbl", "a global variable", SIGHT_OBJECT_THREAD },
        { "end_proc", "at_exit", SIGHT_OBJECT_THREAD },
        { "finalizers", "finalizers", SIGHT_OBJECT_THREAD },
        { "objspace", "finalizers", SIGHT_OBJECT_THREAD },
        { "global_list", "a C global", SIGHT_OBJECT_NAMELESS },
        { "machine_context", SIGHT_HOLDER_MACHINE_STACK, SIGHT_OBJECT_NAMELESS },
        { NULL, SIGHT_HOLDER_VM, SIGHT_OBJECT_NAMELESS },
    };
    size_t i = 0;
    while (known[i].category && strcmp(known[i].category, category) != 0)
        i++;
    sight_id id = sight_graph_stand_in(graph, known[i].role, known[i].step);
    sight_graph_add_root(graph, id);
    return id;
}

bool sight_graph_finish(struct sight_graph *graph)
{
    for (sight_id id = 1; id <= graph->last; id++) {
        if (sight_graph_at(graph, id)->role == SIGHT_OBJECT_MODULE)
            sight_graph_refer(graph, SIGHT_GRAPH_ROOT, id);
    }
    SIGHT_EACH (root, &graph->roots)
        sight_graph_refer(graph, SIGHT_GRAPH_ROOT, *root);
    return !graph->failed;
}

struct named_role {
    const char *name;
    enum sight_role role;
};

static enum sight_role role_among(const struct named_role *rows, const char *name)
{
    while (rows->name && strcmp(rows->name, name) != 0)
        rows++;
    return rows->role;
}

enum sight_role sight_role_of_internal(const char *imemo_type)
{
    static const struct named_role roles[] = {
        { "env", SIGHT_OBJECT_ENVIRONMENT },   { "svar", SIGHT_OBJECT_ENVIRONMENT },
        { "ifunc", SIGHT_OBJECT_ENVIRONMENT }, { "memo", SIGHT_OBJECT_ENVIRONMENT },
        { "fields", SIGHT_OBJECT_FIELDS },     { "callcache", SIGHT_OBJECT_CACHE },
        { "constcache", SIGHT_OBJECT_CACHE },  { NULL, SIGHT_OBJECT_CODE },
    };
    return role_among(roles, imemo_type);
}

enum sight_role sight_role_of_data(const char *struct_name, bool has_class)
{
    static const struct named_role roles[] = {
        { "proc", SIGHT_OBJECT_CLOSURE },      { "binding", SIGHT_OBJECT_CLOSURE },
        { "method", SIGHT_OBJECT_CLOSURE },    { "VM/thread", SIGHT_OBJECT_THREAD },
        { "fiber", SIGHT_OBJECT_THREAD },      { "set", SIGHT_OBJECT_COLLECTION },
        { "VM", SIGHT_OBJECT_NAMELESS },       { "ractor", SIGHT_OBJECT_NAMELESS },
        { "VM/cc_table", SIGHT_OBJECT_CACHE }, { "T_IMEMO/iseq", SIGHT_OBJECT_CODE },
        { NULL, SIGHT_OBJECT_PLAIN },
    };
    enum sight_role role = role_among(roles, struct_name);
    return role == SIGHT_OBJECT_PLAIN && !has_class ? SIGHT_OBJECT_FIELDS : role;
}
