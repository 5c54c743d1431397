#include "analysis/tree.h"

#include <string.h>

struct ranked {
    const char *name, *file;
    uint32_t line;
    sight_id parent, node;
};

static int compare_ranked(const void *left, const void *right)
{
    const struct ranked *a = left;
    const struct ranked *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    int order = strcmp(a->name, b->name);
    order = order ? order : strcmp(a->file, b->file);
    return order ? order : (a->line > b->line) - (a->line < b->line);
}

static bool link_children(struct sight_tree *tree, const struct sight_catalog *catalog)
{
    struct ranked *order = calloc(tree->nodes.last, sizeof *order);
    if (!order)
        return false;
    size_t count = 0;
    for (sight_id id = SIGHT_TREE_ROOT + 1; id <= tree->nodes.last; id++) {
        const struct sight_node *node = sight_node_at(tree, id);
        order[count++] = (struct ranked){ sight_string(catalog, node->name),
                                          sight_string(catalog, node->file), node->line, node->parent, id };
    }
    qsort(order, count, sizeof *order, compare_ranked);
    while (count--) {
        struct sight_node *parent = sight_node_at(tree, order[count].parent);
        sight_node_at(tree, order[count].node)->next_sibling = parent->first_child;
        parent->first_child = order[count].node;
    }
    free(order);
    return true;
}

static sight_id add_node(struct sight_tree *tree, const struct sight_view *view, sight_id parent,
                         sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
    struct sight_function function = sight_function_at(catalog, frame.function);
    struct sight_node key = { .parent = parent, .name = function.name };
    if (view->options.lines) {
        key.file = function.file;
        key.line = frame.line;
    }
    sight_id id = sight_table_intern(&tree->nodes, &key);
    struct sight_node *node = sight_node_at(tree, id);
    if (id && !node->depth) {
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
        if (nodes[id] || totals->values[id] || (baseline && baseline->values[id]))
            nodes[id] = nodes[sight_stack_at(catalog, id).parent] = SIGHT_TREE_ROOT;
    }
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        if (!nodes[id])
            continue;
        nodes[id] = add_node(tree, view, nodes[sight_stack_at(catalog, id).parent], id);
        if (!nodes[id])
            return false;
        sight_node_at(tree, nodes[id])->self += totals->values[id];
        sight_node_at(tree, nodes[id])->baseline_self += baseline ? baseline->values[id] : 0;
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
    bool built = nodes && sight_table_intern(&tree->nodes, &(struct sight_node){ 0 }) &&
                 add_stacks(tree, view, totals, baseline, nodes) &&
                 link_children(tree, &view->profile->catalog);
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
