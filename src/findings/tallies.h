// What the rules share: the view's time, added up by endpoint and stack, and what each stack is in.
#pragma once

#include "findings/roles.h"

enum {
    SIGHT_DOES_LINEAR_WORK = SIGHT_DOES_SEARCH | SIGHT_DOES_SCAN | SIGHT_DOES_COPY
};

enum sight_routine {
    SIGHT_IN_MATCH,
    SIGHT_IN_REGEXP,
    SIGHT_IN_COPY,
    SIGHT_IN_PROTECT,
    SIGHT_IN_COMPILED,
    SIGHT_ROUTINES,
};

struct sight_cpu_tally {
    sight_id endpoint, stack; // the endpoint is a string; 0 outside requests
    sight_id thread;          // an example
    uint64_t ns;              // the rest are parts of this
    uint64_t gc_ns, late_ns;  // the second is in the window's second half
    uint64_t paged_bytes;     // by which it raised the peak RSS
    uint64_t routine_ns[SIGHT_ROUTINES];
};

// One thread's blocks at one stack. Stacks that write or connect have a row even if they never block.
struct sight_wait_tally {
    sight_id endpoint, stack, thread;
    uint32_t sightings; // events of any state
    uint64_t ns, count, cpu_ns;
    uint64_t first_ns, last_ns;
    uint64_t longest_ns; // of the events that are one block
};

struct sight_endpoint_tally {
    sight_id endpoint;
    uint64_t requests;
    uint64_t own_ns; // wall time without waits for a CPU, the GVL or a lock
};

struct sight_stack_roles {
    uint32_t called;         // enum sight_role, of the frames after its site
    uint8_t linear_distance; // 1 when the leaf searches, scans or copies, 2 when its caller does...; 0 for
                             // none near
    bool loading;            // under a require, with no application method since
};

struct sight_tallies {
    const struct sight_view *view;
    uint32_t *roles;                  // by function
    struct sight_stack_roles *stacks; // by stack
    sight_id *loops;                  // by stack, as sight_find_loops gives them
    struct sight_table cpu, waits, endpoints;
    uint64_t cpu_ns;
    // The window as it would be on an idle machine: less the longest that any thread waited for a CPU.
    uint64_t lasting_ns;
};

// False when out of memory; deinit is due either way.
bool sight_tallies_init(struct sight_tallies *tallies, const struct sight_view *view);
void sight_tallies_deinit(struct sight_tallies *tallies);
struct sight_endpoint_tally sight_endpoint_tally_of(const struct sight_tallies *tallies, sight_id endpoint);

static inline uint32_t sight_leaf_roles(const struct sight_tallies *tallies, sight_id stack)
{
    return tallies->roles[sight_leaf_function(&tallies->view->profile->catalog, stack)];
}

// The outermost frame after the site of `stack` that has one of the roles, as a stack; 0 for none.
sight_id sight_outermost_call(const struct sight_tallies *tallies, sight_id stack, uint32_t roles);

// NOLINTBEGIN(bugprone-macro-parentheses): `row` is a name being declared
#define SIGHT_EACH_ROW(type, row, table)                               \
    for (type *row = (table)->last ? sight_table_row(table, 1) : NULL; \
         row && row <= (type *)sight_table_row(table, (table)->last); row++)
// NOLINTEND(bugprone-macro-parentheses)
