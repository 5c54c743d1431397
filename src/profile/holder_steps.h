// The steps of a path from a root to an object, as the frames of a HOLDER event's stack spell them. Any other
// step is a module's name, a variable, a Struct's member, a Symbol that is a key, or an object: "a User".
#pragma once

#include <stdbool.h>
#include <string.h>

#include "profile/catalog.h"

#define SIGHT_HOLDER_ENTRY "[…]"   // any element, key or value of a collection
#define SIGHT_HOLDER_CONSTANT "::" // before its name
#define SIGHT_HOLDER_CLOSURE "a closure"
#define SIGHT_HOLDER_CODE "(code)"     // methods, their instructions and their caches
#define SIGHT_HOLDER_OTHERS "(others)" // roots that hold too little for a path of their own
#define SIGHT_HOLDER_TOP_LEVEL "the top level"
#define SIGHT_HOLDER_VM "the VM"

// The steps that last only while a thread runs begin with these.
#define SIGHT_HOLDER_FRAME "a frame of "
#define SIGHT_HOLDER_THREAD "a Thread"
#define SIGHT_HOLDER_MACHINE_STACK "the machine stack"
#define SIGHT_HOLDER_FIBER_LOCAL "Thread.current"
#define SIGHT_HOLDER_FIBER_STORAGE "Fiber["

static inline bool sight_holder_step_is(const char *step, const char *start)
{
    return strncmp(step, start, strlen(start)) == 0;
}

static inline bool sight_holder_step_is_transient(const char *step)
{
    return sight_holder_step_is(step, SIGHT_HOLDER_FRAME) ||
           sight_holder_step_is(step, SIGHT_HOLDER_FIBER_LOCAL) ||
           sight_holder_step_is(step, SIGHT_HOLDER_FIBER_STORAGE) || strcmp(step, SIGHT_HOLDER_THREAD) == 0 ||
           strcmp(step, SIGHT_HOLDER_MACHINE_STACK) == 0;
}

// Whether the path's root lasts only while a thread runs.
static inline bool sight_path_is_transient(const struct sight_catalog *catalog, sight_id path)
{
    while (sight_stack_at(catalog, path).parent)
        path = sight_stack_at(catalog, path).parent;
    return sight_holder_step_is_transient(
        sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, path)).name));
}
