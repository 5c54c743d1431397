// Gives each object that a root reaches one path, in the program's own words, and adds up the objects that
// share a path. Of several, it takes the one that the program would: through variables before closures, and
// through those before the VM's caches and stale words on a stack; and then the shortest.
#pragma once

#include "heap/graph.h"
#include "profile/event.h"

struct sight_paths;

// What only the source of a graph knows.
struct sight_namer {
    // Calls sight_paths_name for those of the object's references that have a name.
    void (*name_references)(void *context, struct sight_paths *paths, sight_id object);
    // A string that says more of the object than its class does, as where a closure was written; or 0.
    sight_id (*describe)(void *context, sight_id object);
    void *context;
};

// What a reference is called: one step or two, which are strings.
struct sight_reference_name {
    sight_id steps[2];
    uint32_t is_root; // the path starts anew with these
};

// NULL when out of memory.
struct sight_paths *sight_paths_create(const struct sight_graph *graph, const struct sight_namer *namer);
// Accepts NULL.
void sight_paths_destroy(struct sight_paths *paths);

// For the namer. The first name of a reference stands. `object` may be 0.
void sight_paths_name(struct sight_paths *paths, sight_id object, struct sight_reference_name name);

// "a " or "an ", for the name of a class.
const char *sight_article_of(const char *name);

// Each path that holds more than a little is a HOLDER event, which lacks only its time. Start with
// `*next` at 0.
bool sight_paths_next_event(const struct sight_paths *paths, size_t *next, struct sight_event *event);
// The stack of the event that counts the object; 0 when no root reaches it.
sight_id sight_paths_stack_of(const struct sight_paths *paths, sight_id object);
// The String whose bytes a hidden String holds; 0 for any other object.
sight_id sight_paths_buffer_owner(const struct sight_paths *paths, sight_id object);
