// The objects of a heap and their references, from a walk of a process or from a dump.
#pragma once

#include "base/array.h"
#include "profile/catalog.h"

// What an object means for a path through it.
enum sight_role {
    SIGHT_OBJECT_UNKNOWN, // only referred to
    SIGHT_OBJECT_PLAIN,
    SIGHT_OBJECT_STRING,
    SIGHT_OBJECT_COLLECTION,
    SIGHT_OBJECT_MODULE,      // one with a name, which is a root
    SIGHT_OBJECT_FIELDS,      // hidden: the instance variables of the object that refers to it
    SIGHT_OBJECT_ELEMENTS,    // hidden: its elements
    SIGHT_OBJECT_THREAD,      // or a fiber, or the top level: what has local variables
    SIGHT_OBJECT_CLOSURE,     // a Proc, a Binding or a Method
    SIGHT_OBJECT_ENVIRONMENT, // hidden: the variables of closures
    SIGHT_OBJECT_SINGLETON,   // a singleton class
    SIGHT_OBJECT_CODE,
    SIGHT_OBJECT_CACHE,    // of a call or a constant
    SIGHT_OBJECT_NAMELESS, // references without names, some of them stale: a machine stack, the VM's own
    SIGHT_OBJECT_ROLES,
};

struct sight_object {
    uint64_t address; // odd for one that stands for a root, and is no object of Ruby's
    uint64_t bytes : 56;
    uint64_t role : 8; // enum sight_role
    uint32_t first_reference, reference_count;
    sight_id name; // a string: its class, a module's own name, or the step of one that stands for a root
    union {
        sight_id site;        // in a dump: the stack where it was allocated, if that is known
        uint32_t spare_bytes; // in a walk: room for more entries or text, if it is large
    };
};

enum {
    SIGHT_GRAPH_ROOT = 1, // the id of the object that refers to all roots
    SIGHT_GRAPH_OBJECTS_MAX = 200000000,
    SIGHT_GRAPH_REFERENCES_MAX = 2000000000,
};

struct sight_graph {
    struct sight_catalog *catalog;
    SIGHT_ARRAY(struct sight_object) objects; // by id
    sight_id last;
    struct sight_table blocks, crowded; // from addresses to ids
    SIGHT_ARRAY(sight_id) references;
    SIGHT_ARRAY(sight_id) roots;
    bool knows_spare_bytes;
    bool failed;    // memory ran out
    bool too_large; // it has failed at one of its limits
};

// Borrows the catalog. Deinit is due either way.
bool sight_graph_init(struct sight_graph *graph, struct sight_catalog *catalog);
void sight_graph_deinit(struct sight_graph *graph);

// Finds or adds an object. 0 once the graph has failed, as with a stand-in.
sight_id sight_graph_intern(struct sight_graph *graph, uint64_t address);
// 0 when it has none.
sight_id sight_graph_find(const struct sight_graph *graph, uint64_t address);
// Adds what stands for some roots, or for a part of an object. `step` may be NULL.
sight_id sight_graph_stand_in(struct sight_graph *graph, enum sight_role role, const char *step);
// An object's references must be added in one run.
void sight_graph_refer(struct sight_graph *graph, sight_id from, sight_id to);
void sight_graph_add_root(struct sight_graph *graph, sight_id object);
// A stand-in for the roots of one of the GC's categories, such as "finalizers".
sight_id sight_graph_add_category(struct sight_graph *graph, const char *category);
// Makes roots of the modules too. Due once, after all else. False if the graph has failed.
bool sight_graph_finish(struct sight_graph *graph);

// The role of an object that the VM keeps for itself, by the name of its `imemo_type`.
enum sight_role sight_role_of_internal(const char *imemo_type);
// The same for the `wrap_struct_name` of one that wraps a C struct.
enum sight_role sight_role_of_data(const char *struct_name, bool has_class);

// Valid until the next object is added.
static inline struct sight_object *sight_graph_at(const struct sight_graph *graph, sight_id id)
{
    return &graph->objects.items[id];
}

static inline bool sight_object_is_real(const struct sight_object *object)
{
    return object->role != SIGHT_OBJECT_UNKNOWN && !(object->address & 1);
}
