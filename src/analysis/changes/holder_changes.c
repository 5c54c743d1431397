#include "analysis/changes/holder_changes.h"

#include <string.h>

// A path of either side. One that gathers on one side is a holder on both.
struct place {
    uint64_t hash; // of its steps
    sight_id parent, holder;
    bool gathers;
    struct sight_holder_change change;
    sight_id paths[SIGHT_SIDES];
};

static struct place *place_at(const struct sight_table *places, sight_id id)
{
    return sight_table_row(places, id);
}

static bool add_side(struct sight_table *places, const struct sight_view *view, enum sight_side side)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_holders holders;
    bool whole = sight_holders_init(&holders, view);
    sight_id *ids = calloc((size_t)holders.nodes.last + 1, sizeof *ids); // by node
    whole = whole && ids;
    for (sight_id id = 1; whole && id <= holders.nodes.last; id++) {
        const struct sight_path_node *node = sight_path_node_at(&holders, id);
        const struct sight_heap_walk *walk = sight_heap_walk_at(&holders, node->walk);
        if (walk->time_ns != view->walk_ns[walk->process])
            continue;
        const char *step =
            sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, node->stack)).name);
        uint64_t parts[] = { ids[node->parent], sight_hash(step, strlen(step)) };
        ids[id] = sight_table_intern(places, &(uint64_t){ sight_hash(parts, sizeof parts) });
        if (!(whole = ids[id]))
            break;
        struct place *place = place_at(places, ids[id]);
        place->parent = ids[node->parent];
        place->gathers |= node->gathers;
        place->paths[side] = sight_path_node_at(&holders, sight_holder_path_end(&holders, id, NULL))->stack;
        place->change.bytes[side] += node->own_bytes;
        place->change.objects[side] += node->own_objects;
    }
    free(ids);
    sight_holders_deinit(&holders);
    return whole;
}

static void gather(struct sight_table *places)
{
    for (sight_id id = 1; id <= places->last; id++) {
        struct place *place = place_at(places, id);
        sight_id above = place_at(places, place->parent)->holder;
        place->holder = place_at(places, above)->gathers ? above : id;
        for (enum sight_side side = 0; place->holder != id && side < SIGHT_SIDES; side++) {
            place_at(places, above)->change.bytes[side] += place->change.bytes[side];
            place_at(places, above)->change.objects[side] += place->change.objects[side];
        }
    }
}

static uint64_t size_of(const struct sight_holder_change *change)
{
    return change->bytes[change->side] - change->bytes[!change->side];
}

static int by_falling_size(const void *left, const void *right)
{
    const struct sight_holder_change *a = left;
    const struct sight_holder_change *b = right;
    if (size_of(a) != size_of(b))
        return size_of(a) > size_of(b) ? -1 : 1;
    return a->side != b->side ? (int)b->side - (int)a->side : (a->path > b->path) - (a->path < b->path);
}

bool sight_find_holder_changes(const struct sight_view *before, const struct sight_view *after,
                               sight_holder_changes *changes)
{
    struct sight_table places = SIGHT_TABLE(struct place, sizeof(uint64_t));
    bool whole = add_side(&places, before, SIGHT_BEFORE) && add_side(&places, after, SIGHT_AFTER);
    if (whole)
        gather(&places);
    for (sight_id id = 1; whole && id <= places.last; id++) {
        const struct place *place = place_at(&places, id);
        struct sight_holder_change change = place->change;
        change.side = change.bytes[SIGHT_AFTER] > change.bytes[SIGHT_BEFORE] ? SIGHT_AFTER : SIGHT_BEFORE;
        change.path = place->paths[change.side];
        whole = place->holder != id || !size_of(&change) || SIGHT_PUSH(changes, change);
    }
    sight_table_deinit(&places);
    if (changes->count)
        qsort(changes->items, changes->count, sizeof *changes->items, by_falling_size);
    return whole;
}
