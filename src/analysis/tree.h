// Stacks merged by their frames' names. Nothing recurses.
#pragma once

#include "analysis/totals.h"

enum {
    SIGHT_TREE_ROOT = 1 // has no name, and the sum as its total
};

struct sight_node {
    sight_id parent; // lower than its child's id; 0 for the root
    sight_id name;   // a string
    sight_id file;   // a string; this and the line are 0 unless the tree has lines
    uint32_t line;
    sight_id function;                  // the first of those merged here
    sight_id first_child, next_sibling; // in the order of their names, then files and lines
    uint32_t depth;                     // 0 for the root
    uint64_t self, total;
    uint64_t baseline_self, baseline_total;
};

struct sight_tree {
    struct sight_table nodes;
    uint32_t depth;    // of the deepest node
    bool has_baseline; // then a node's total may be 0
};

// Holds the stacks that have a value, by the view's `options.lines`. `baseline` is NULL, or what a diff
// compares `totals` with. Deinit is due either way.
bool sight_tree_init(struct sight_tree *tree, const struct sight_view *view,
                     const struct sight_totals *totals, const struct sight_totals *baseline,
                     struct sight_error *err);
void sight_tree_deinit(struct sight_tree *tree);
// The next node depth first, parents before children; 0 after the last.
sight_id sight_tree_next(const struct sight_tree *tree, sight_id node);

static inline struct sight_node *sight_node_at(const struct sight_tree *tree, sight_id id)
{
    return sight_table_row(&tree->nodes, id);
}
