#include "analysis/tree.h"

#include <string.h>

enum {
    LOOKAHEAD = 32
};

struct sibling {
    const char *name, *file;
    uint32_t line;
    sight_id node;
};

static int compare_siblings(const void *left, const void *right)
{
    const struct sibling *a = left;
    const struct sibling *b = right;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

// Makes the node its parent's first child.
static void adopt(struct sight_tree *tree, sight_id id)
{
    struct sight_node *node = sight_node_at(tree, id);
    node->next_sibling = sight_node_at(tree, node->parent)->first_child;
    sight_node_at(tree, node->parent)->first_child = id;
}

static bool sort_children(struct sight_tree *tree, const struct sight_catalog *catalog)
{
    SIGHT_ARRAY(struct sibling) siblings = { 0 };
    bool whole = true;
    for (sight_id id = SIGHT_TREE_ROOT; whole && id <= tree->nodes.last; id++) {
        struct sight_node *parent = sight_node_at(tree, id);
        if (id + LOOKAHEAD < tree->nodes.last)
            __builtin_prefetch(sight_node_at(tree, parent[LOOKAHEAD].first_child));
        if (!sight_node_at(tree, parent->first_child)->next_sibling)
            continue;
        for (sight_id child = parent->first_child; whole && child;
             child = sight_node_at(tree, child)->next_sibling) {
            const struct sight_node *node = sight_node_at(tree, child);
            whole = SIGHT_PUSH(&siblings,
                               (struct sibling){ sight_string(catalog, node->name),
                                                 sight_string(catalog, node->file), node->line, child });
        }
        if (siblings.count)
            qsort(siblings.items, siblings.count, sizeof *siblings.items, compare_siblings);
        for (parent->first_child = 0; siblings.count; siblings.count--)
            adopt(tree, siblings.items[siblings.count - 1].node);
    }
    SIGHT_FREE(&siblings);
    return whole;
}

static sight_id add_node(struct sight_tree *tree, const struct sight_view *view, sight_id parent,
                         sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_frame frame = sight_latest_frame(&view->code, sight_stack_at(catalog, stack).frame);
    struct sight_function function = sight_named_function(&view->code, frame.function);
    struct sight_node key = { .parent = parent, .name = function.name };
    if (view->options.lines) {
        key.file = function.file;
        key.line = frame.line;
    }
    sight_id id = sight_table_intern_child(&tree->nodes, &key);
    struct sight_node *node = sight_node_at(tree, id);
    if (id && !node->depth) {
        adopt(tree, id);
        node->function = frame.function;
        node->depth = sight_node_at(tree, parent)->depth + 1;
        tree->depth = SIGHT_MAX(tree->depth, node->depth);
    }
    return id;
}

// `nodes` is by stack, and all zeros.
static bool add_stacks(struct sight_tree *tree, const struct sight_view *view,
                       const struct sight_totals *totals, const struct sight_totals *baseline,
                       sight_id *nodes)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = catalog->stacks.last; id; id--) {
        if (nodes[id] || totals->items[id].value || (baseline && baseline->items[id].value))
            nodes[id] = nodes[sight_stack_at(catalog, id).parent] = SIGHT_TREE_ROOT;
    }
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        if (id + 2 * LOOKAHEAD < catalog->stacks.last) {
            __builtin_prefetch(&nodes[sight_stack_at(catalog, id + 2 * LOOKAHEAD).parent]);
            __builtin_prefetch(sight_node_at(tree, nodes[sight_stack_at(catalog, id + LOOKAHEAD).parent]));
        }
        if (!nodes[id])
            continue;
        nodes[id] = add_node(tree, view, nodes[sight_stack_at(catalog, id).parent], id);
        if (!nodes[id])
            return false;
        sight_node_at(tree, nodes[id])->self += totals->items[id].value;
        sight_node_at(tree, nodes[id])->baseline_self += baseline ? baseline->items[id].value : 0;
    }
    return true;
}

bool sight_tree_init(struct sight_tree *tree, const struct sight_view *view,
                     const struct sight_totals *totals, const struct sight_totals *baseline,
                     struct sight_error *err)
{
    *tree = (struct sight_tree){
        .nodes = SIGHT_TABLE(struct sight_node, offsetof(struct sight_node, function)),
        .has_baseline = baseline != NULL,
    };
    sight_id *nodes = calloc(totals->count, sizeof *nodes);
    bool built = nodes && sight_table_intern_child(&tree->nodes, &(struct sight_node){ 0 }) &&
                 add_stacks(tree, view, totals, baseline, nodes) &&
                 sort_children(tree, &view->profile->catalog);
    free(nodes);
    if (!built)
        return sight_fail_memory(err);
    for (sight_id id = tree->nodes.last; id; id--) {
        struct sight_node *node = sight_node_at(tree, id);
        node->total += node->self;
        node->baseline_total += node->baseline_self;
        if (node->parent) {
            sight_node_at(tree, node->parent)->total += node->total;
            sight_node_at(tree, node->parent)->baseline_total += node->baseline_total;
        }
    }
    return true;
}

void sight_tree_deinit(struct sight_tree *tree)
{
    sight_table_deinit(&tree->nodes);
}

sight_id sight_tree_next(const struct sight_tree *tree, sight_id node)
{
    if (sight_node_at(tree, node)->first_child)
        return sight_node_at(tree, node)->first_child;
    while (node && !sight_node_at(tree, node)->next_sibling)
        node = sight_node_at(tree, node)->parent;
    return sight_node_at(tree, node)->next_sibling;
}
