// A breadth-first search, in which an object waits to be searched until no better one does.
#include "heap/spanning_tree.h"

enum rank {
    VARIABLES,
    LOCALS,
    CLOSURES, // they capture a whole scope, whatever they use of it
    CODE,
    CACHES, // they refer to what constants and classes hold anyway
    GUESSES,
    RANKS,
};

static const uint8_t ranks[SIGHT_OBJECT_ROLES] = {
    [SIGHT_OBJECT_THREAD] = LOCALS,
    [SIGHT_OBJECT_CLOSURE] = CLOSURES,
    [SIGHT_OBJECT_ENVIRONMENT] = CLOSURES,
    [SIGHT_OBJECT_SINGLETON] = CLOSURES,
    [SIGHT_OBJECT_CODE] = CODE,
    [SIGHT_OBJECT_CACHE] = CACHES,
    [SIGHT_OBJECT_NAMELESS] = GUESSES,
};

// Objects of the first rank need none: they wait in `order`.
struct queue {
    SIGHT_ARRAY(sight_id) objects;
    size_t done;
};

static void claim_references(struct sight_spanning_tree *tree, const struct sight_graph *graph, sight_id id)
{
    const struct sight_object *object = sight_graph_at(graph, id);
    for (uint32_t i = 0; i < object->reference_count; i++) {
        sight_id child = graph->references.items[object->first_reference + i];
        if (!tree->parents[child] && child != SIGHT_GRAPH_ROOT) {
            tree->parents[child] = id;
            tree->order[tree->count++] = child;
        }
    }
}

// False when nothing waits.
static bool search_best_queue(struct sight_spanning_tree *tree, const struct sight_graph *graph,
                              struct queue *queues)
{
    for (struct queue *queue = queues; queue < queues + RANKS; queue++) {
        if (queue->done == queue->objects.count)
            continue;
        while (queue->done < queue->objects.count)
            claim_references(tree, graph, queue->objects.items[queue->done++]);
        return true;
    }
    return false;
}

bool sight_spanning_tree_init(struct sight_spanning_tree *tree, const struct sight_graph *graph)
{
    *tree = (struct sight_spanning_tree){
        .parents = calloc((size_t)graph->last + 1, sizeof *tree->parents),
        .order = calloc((size_t)graph->last + 1, sizeof *tree->order),
    };
    if (!tree->parents || !tree->order)
        return false;
    struct queue queues[RANKS] = { 0 };
    bool whole = true;
    tree->order[tree->count++] = SIGHT_GRAPH_ROOT;
    for (size_t next = 0; whole && (next < tree->count || search_best_queue(tree, graph, queues));) {
        if (next == tree->count)
            continue;
        sight_id id = tree->order[next++];
        enum rank rank = ranks[sight_graph_at(graph, id)->role];
        if (rank == VARIABLES)
            claim_references(tree, graph, id);
        else
            whole = SIGHT_PUSH(&queues[rank].objects, id);
    }
    for (size_t rank = 0; rank < RANKS; rank++)
        SIGHT_FREE(&queues[rank].objects);
    return whole;
}

void sight_spanning_tree_deinit(struct sight_spanning_tree *tree)
{
    free(tree->parents);
    free(tree->order);
}
