// The variables that frames, closures and fibers have, read through the layout. Context: the walk's process.
#pragma once

#include "collector/names.h"

enum sight_variable_kind {
    SIGHT_VARIABLE_LOCAL,
    SIGHT_VARIABLE_FIBER_LOCAL,   // Thread#[]
    SIGHT_VARIABLE_FIBER_STORAGE, // Fiber[]
    SIGHT_VARIABLE_THREAD,        // Thread#thread_variable_get
};

struct sight_variable {
    enum sight_variable_kind kind;
    const char *name;             // NULL for one that has none, or whose name may be data
    struct sight_raw_frame frame; // of a local variable of a running method; else zeros
    VALUE value;                  // never an immediate one
};

struct sight_variable_visitor {
    void (*visit)(void *context, const struct sight_variable *variable);
    void *context;
};

// Of a Thread or a Fiber: its own, and then those of its frames from the outermost on.
void sight_variables_of_thread(VALUE thread, struct sight_variable_visitor visitor);
// Of an imemo "env".
void sight_variables_of_environment(VALUE environment, struct sight_variable_visitor visitor);
void sight_variables_of_top_level(struct sight_variable_visitor visitor);

// Of a Symbol that was not made at run time from a String; otherwise NULL.
const char *sight_symbol_name_in_code(VALUE symbol);
// The `wrap_struct_name` of a T_DATA object; empty for any other.
const char *sight_struct_name(VALUE object);
// The type of a T_IMEMO object, such as "env".
const char *sight_internal_name(VALUE imemo);
// Of a Thread or a Fiber: the room on its VM stack, which is reserved and mostly never touched.
uint64_t sight_unused_stack_bytes(VALUE thread);
