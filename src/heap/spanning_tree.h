// Picks for each object the one reference that best explains why it is alive.
#pragma once

#include "heap/graph.h"

struct sight_spanning_tree {
    sight_id *parents; // by object; 0 for the root, and for one that it does not reach
    sight_id *order;   // the root first, each object after its parent, and siblings together
    size_t count;
};

// False when out of memory; deinit is due either way.
bool sight_spanning_tree_init(struct sight_spanning_tree *tree, const struct sight_graph *graph);
void sight_spanning_tree_deinit(struct sight_spanning_tree *tree);
