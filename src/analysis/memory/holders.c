#include "analysis/memory/holders.h"

#include "profile/holder_steps.h"

enum {
    MANY_ENTRIES = 8,
    MANY_FOR_EACH = 4,
    LEAST_ENDED_BYTES = 1000000,
    STEPS_TO_A_CLOSURE = 3,
    SPELT_STEPS_MAX = 64,
};

struct share {
    sight_id holder, method;
    uint64_t bytes, largest;
    sight_id stack;
};

static const char *step_of(const struct sight_catalog *catalog, sight_id stack)
{
    return sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, stack)).name);
}

static const char *step_at(const struct sight_holders *holders, const struct sight_path_node *node)
{
    return step_of(&holders->view->profile->catalog, node->stack);
}

static bool is_entry(const char *step)
{
    return strcmp(step, SIGHT_HOLDER_ENTRY) == 0;
}

static bool is_an_object(const char *step)
{
    return sight_holder_step_is(step, "a ") || sight_holder_step_is(step, "an ");
}

static void spell_step(const char *const *steps, size_t at, size_t count, struct sight_buffer *out)
{
    const char *step = steps[at];
    const char *next = at + 1 < count ? steps[at + 1] : "";
    if ((is_entry(step) && sight_holder_step_is(next, SIGHT_HOLDER_CLOSURE)) ||
        (!at && strcmp(step, "Object") == 0 && sight_holder_step_is(next, SIGHT_HOLDER_CONSTANT)))
        return;
    bool in_module =
        at == 1 && steps[0][0] >= 'A' && steps[0][0] <= 'Z' && !sight_holder_step_is_transient(steps[0]);
    if (sight_holder_step_is(step, SIGHT_HOLDER_CONSTANT))
        step += in_module && strcmp(steps[0], "Object") == 0 ? strlen(SIGHT_HOLDER_CONSTANT) : 0;
    else if (at && !is_entry(step))
        sight_buffer_text(out, in_module && *step == '@' ? " " : " → ");
    sight_buffer_text(out, step);
}

void sight_path_spell(const struct sight_catalog *catalog, sight_id path, struct sight_buffer *out)
{
    const char *steps[SPELT_STEPS_MAX];
    size_t first = SPELT_STEPS_MAX;
    for (; path && first; path = sight_stack_at(catalog, path).parent)
        steps[--first] = step_of(catalog, path);
    for (size_t at = 0; first + at < SPELT_STEPS_MAX; at++)
        spell_step(steps + first, at, SPELT_STEPS_MAX - first, out);
}

static bool is_in_view(const struct sight_view *view, const struct sight_event *event)
{
    return event->time_ns >= view->options.from_ns && event->time_ns < view->cut_ns &&
           sight_view_has_process(view, event->process);
}

const struct sight_event *sight_holders_next(const struct sight_holders *holders, enum sight_event_kind kind,
                                             size_t *next, sight_id *walk, sight_id *node)
{
    const struct sight_view *view = holders->view;
    while (view->kind_counts[kind] && *next < view->profile->events.count) {
        const struct sight_event *event = &view->profile->events.items[(*next)++];
        if (event->kind != kind ||
            !(*walk = sight_table_find(&holders->walks, (uint64_t[]){ event->time_ns, event->process })))
            continue;
        sight_id path = kind == SIGHT_EVENT_HOLDER ? event->stack : event->cause_stack;
        *node = sight_table_find(&holders->nodes, (sight_id[]){ *walk, path });
        return event;
    }
    return NULL;
}

// A parent's event comes before its children's, unless a chunk was lost.
static void add_node(struct sight_holders *holders, const struct sight_event *event)
{
    sight_id walk = sight_table_intern(&holders->walks, (uint64_t[]){ event->time_ns, event->process });
    sight_id above = sight_stack_at(&holders->view->profile->catalog, event->stack).parent;
    sight_id parent = sight_table_find(&holders->nodes, (sight_id[]){ walk, above });
    sight_id known = holders->nodes.last;
    sight_id id = walk ? sight_table_intern(&holders->nodes, (sight_id[]){ walk, event->stack }) : 0;
    if (id <= known)
        return;
    *sight_path_node_at(holders, id) =
        (struct sight_path_node){ .walk = walk,
                                  .stack = event->stack,
                                  .parent = parent,
                                  .class_name = event->name,
                                  .entries = event->entries,
                                  .own_bytes = event->weight,
                                  .own_objects = event->count,
                                  .own_used_bytes = SIGHT_EXCESS(event->weight, event->spare_bytes),
                                  .retained_bytes = event->retained_bytes };
    struct sight_heap_walk *whole = sight_table_row(&holders->walks, walk);
    whole->bytes += event->weight;
    whole->objects += event->count;
}

// How many references its step stands for in each object before it, if they are many; otherwise 0.
static double fan_of(const struct sight_holders *holders, const struct sight_path_node *node)
{
    double each = node->entries / (double)SIGHT_MAX(sight_path_node_at(holders, node->parent)->entries, 1U);
    bool many = node->parent && node->entries >= MANY_ENTRIES && each >= MANY_FOR_EACH;
    return many && strcmp(step_at(holders, node), SIGHT_HOLDER_CODE) != 0 ? each : 0;
}

bool sight_path_is_of_entries(const struct sight_holders *holders, sight_id node)
{
    const struct sight_path_node *at = sight_path_node_at(holders, node);
    return fan_of(holders, at) > 0 || (is_an_object(step_at(holders, at)) &&
                                       fan_of(holders, sight_path_node_at(holders, at->parent)) > 0);
}

static void find_holders(struct sight_holders *holders)
{
    for (sight_id id = holders->nodes.last; id; id--) {
        struct sight_path_node *node = sight_path_node_at(holders, id);
        struct sight_path_node *parent = sight_path_node_at(holders, node->parent);
        node->bytes += node->own_bytes;
        node->objects += node->own_objects;
        node->used_bytes += node->own_used_bytes;
        if (!node->parent)
            continue;
        parent->bytes += node->bytes;
        parent->objects += node->objects;
        parent->used_bytes += node->used_bytes;
        node->sibling = parent->first_child;
        parent->first_child = id;
        if (fan_of(holders, node) > 0)
            (is_entry(step_at(holders, node)) ? parent : node)->gathers = true;
    }
    for (sight_id id = 1; id <= holders->nodes.last; id++) {
        struct sight_path_node *node = sight_path_node_at(holders, id);
        sight_id above = sight_path_node_at(holders, node->parent)->holder;
        node->holder = sight_path_node_at(holders, above)->gathers ? above : id;
    }
}

static double weight_of(const struct sight_holders *holders, sight_id node, const double *weights)
{
    return weights ? weights[node] : (double)sight_path_node_at(holders, node)->bytes;
}

// 0 unless it has half of what is below the node.
static sight_id heaviest_child(const struct sight_holders *holders, sight_id node, const double *weights)
{
    const struct sight_path_node *parent = sight_path_node_at(holders, node);
    sight_id heaviest = parent->first_child;
    double sum = 0;
    for (sight_id child = heaviest; child; child = sight_path_node_at(holders, child)->sibling) {
        sum += weight_of(holders, child, weights);
        heaviest =
            weight_of(holders, child, weights) > weight_of(holders, heaviest, weights) ? child : heaviest;
    }
    // A collection's own table is no reason to stop before its entries.
    if (heaviest && !is_entry(step_at(holders, parent)) && !is_an_object(step_at(holders, parent)))
        return weight_of(holders, heaviest, weights) >= sum / 2 && sum > 0 ? heaviest : 0;
    return heaviest && weight_of(holders, heaviest, weights) >= weight_of(holders, node, weights) / 2 &&
                   sum > 0
               ? heaviest
               : 0;
}

// It goes to the collection with the most entries for each of its kind. Past that it tells what they are: a
// closure that is near, or else their class and one variable.
sight_id sight_holder_path_end(const struct sight_holders *holders, sight_id holder, const double *weights)
{
    sight_id end = holder;
    double widest = fan_of(holders, sight_path_node_at(holders, holder));
    unsigned variables = 0; // since the widest
    if (!sight_path_node_at(holders, holder)->gathers)
        return end;
    for (sight_id id = holder; (id = heaviest_child(holders, id, weights));) {
        const struct sight_path_node *node = sight_path_node_at(holders, id);
        const char *step = step_at(holders, node);
        if (fan_of(holders, node) > widest) {
            widest = fan_of(holders, node);
            variables = 0;
            end = id;
        } else if (sight_holder_step_is(step, SIGHT_HOLDER_CLOSURE) && variables <= STEPS_TO_A_CLOSURE) {
            variables = STEPS_TO_A_CLOSURE + 1;
            end = id;
        } else if (!variables && node->parent == end && !is_entry(step)) {
            variables += !is_an_object(step) || !is_entry(step_at(holders, sight_path_node_at(holders, end)));
            end = id;
        } else if (variables == 1 && is_an_object(step) &&
                   is_entry(step_at(holders, sight_path_node_at(holders, node->parent))) &&
                   sight_path_node_at(holders, node->parent)->parent == end) {
            end = id;
        } else {
            variables++;
        }
    }
    return end;
}

static struct sight_holder holder_at(const struct sight_holders *holders, sight_id id)
{
    const struct sight_path_node *node = sight_path_node_at(holders, id);
    struct sight_holder holder = {
        .node = id,
        .path = sight_path_node_at(holders, sight_holder_path_end(holders, id, NULL))->stack,
        .class_name = node->class_name,
        .processes = 1,
        .is_rest = strcmp(step_at(holders, node), SIGHT_HOLDER_OTHERS) == 0,
        .bytes = node->gathers ? node->bytes : node->own_bytes,
        .objects = node->gathers ? node->objects : node->own_objects,
        .entries = fan_of(holders, node) > 0 ? node->entries : 0,
    };
    holder.retained_bytes = node->gathers ? SIGHT_MIN(node->retained_bytes, holder.bytes) : holder.bytes;
    for (sight_id at = node->first_child; at; at = sight_path_node_at(holders, at)->sibling) {
        const struct sight_path_node *child = sight_path_node_at(holders, at);
        if (is_entry(step_at(holders, child)) && fan_of(holders, child) > 0)
            holder.entries = child->entries;
    }
    return holder;
}

// Frames and threads end before their process does, and so before its last walk.
static bool may_have_ended(const struct sight_holders *holders, const struct sight_holder *holder)
{
    const struct sight_view *view = holders->view;
    const struct sight_heap_walk *walk =
        sight_heap_walk_at(holders, sight_path_node_at(holders, holder->node)->walk);
    uint64_t from_ns =
        SIGHT_MAX(sight_process_at(view->profile, (sight_id)walk->process)->started_ns, view->from_ns);
    return holder->bytes >= LEAST_ENDED_BYTES &&
           sight_path_is_transient(&view->profile->catalog, holder->path) &&
           walk->time_ns >= from_ns + SIGHT_EXCESS(view->walk_ns[walk->process], from_ns) / 3;
}

static bool list_each(struct sight_holders *holders)
{
    struct place {
        sight_id process, stack;
        size_t index; // from 1
    };
    struct sight_table places = SIGHT_TABLE(struct place, offsetof(struct place, index));
    bool whole = true;
    // Backwards, so that later walks come first.
    for (sight_id id = holders->nodes.last; whole && id; id--) {
        const struct sight_path_node *node = sight_path_node_at(holders, id);
        const struct sight_heap_walk *walk = sight_heap_walk_at(holders, node->walk);
        if (node->holder != id)
            continue;
        struct sight_holder holder = holder_at(holders, id);
        holder.ended = walk->time_ns != holders->view->walk_ns[walk->process];
        if (!holder.bytes || (holder.ended && !may_have_ended(holders, &holder)))
            continue;
        struct place *place =
            sight_table_upsert(&places, (sight_id[]){ (sight_id)walk->process, node->stack });
        if (!place || (!place->index && !SIGHT_PUSH(&holders->each, holder)))
            whole = false;
        else if (!place->index)
            place->index = holders->each.count;
        else if (holder.bytes > 2 * holders->each.items[place->index - 1].bytes)
            holders->each.items[place->index - 1] = holder;
    }
    sight_table_deinit(&places);
    return whole;
}

static bool find_sites(struct sight_holders *holders)
{
    const struct sight_view *view = holders->view;
    struct sight_table shares = SIGHT_TABLE(struct share, offsetof(struct share, bytes));
    const struct sight_event *event;
    sight_id walk;
    sight_id node;
    for (size_t next = 0; (event = sight_holders_next(holders, SIGHT_EVENT_HELD, &next, &walk, &node));) {
        if (!node || !event->stack)
            continue;
        struct share *share =
            sight_table_upsert(&shares, (sight_id[]){ sight_path_node_at(holders, node)->holder,
                                                      view->code.stacks[event->stack].site_method });
        if (!share)
            break;
        share->bytes += event->weight;
        share->stack = event->weight >= share->largest ? event->stack : share->stack;
        share->largest = SIGHT_MAX(share->largest, event->weight);
    }
    const struct share **largest = calloc((size_t)holders->nodes.last + 1, sizeof(const struct share *));
    bool whole = largest && !shares.failed;
    for (sight_id id = 1; whole && id <= shares.last; id++) {
        const struct share *share = sight_table_row(&shares, id);
        if (!largest[share->holder] || share->bytes > largest[share->holder]->bytes)
            largest[share->holder] = share;
    }
    SIGHT_EACH (holder, &holders->each) {
        // The rest may be older than the recording.
        if (whole && largest[holder->node] && largest[holder->node]->bytes >= holder->bytes / 5)
            holder->site = largest[holder->node]->stack;
    }
    free((void *)largest);
    sight_table_deinit(&shares);
    return whole;
}

static int by_falling_bytes(const void *left, const void *right)
{
    const struct sight_holder *a = left;
    const struct sight_holder *b = right;
    if (a->is_rest != b->is_rest)
        return a->is_rest - b->is_rest;
    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return (a->node > b->node) - (a->node < b->node);
}

static bool merge_processes(struct sight_holders *holders)
{
    struct sight_table stacks = SIGHT_SET(sight_id);
    qsort(holders->each.items, holders->each.count, sizeof *holders->each.items, by_falling_bytes);
    bool whole = SIGHT_RESERVE(&holders->merged, holders->each.count);
    SIGHT_EACH (holder, &holders->each) {
        sight_id id = sight_table_intern(&stacks, &sight_path_node_at(holders, holder->node)->stack);
        if (!(whole = whole && id))
            break;
        struct sight_holder *sum = &holders->merged.items[id - 1];
        if (id > holders->merged.count) {
            holders->merged.count++;
            *sum = *holder;
            continue;
        }
        sum->processes++;
        sum->bytes += holder->bytes;
        sum->objects += holder->objects;
        sum->entries += holder->entries;
        sum->retained_bytes += holder->retained_bytes;
    }
    sight_table_deinit(&stacks);
    if (whole)
        qsort(holders->merged.items, holders->merged.count, sizeof *holders->merged.items, by_falling_bytes);
    return whole;
}

bool sight_holders_init(struct sight_holders *holders, const struct sight_view *view)
{
    *holders = (struct sight_holders){
        .view = view,
        .walks = SIGHT_TABLE(struct sight_heap_walk, offsetof(struct sight_heap_walk, bytes)),
        .nodes = SIGHT_TABLE(struct sight_path_node, offsetof(struct sight_path_node, parent)),
    };
    for (size_t i = 0; view->kind_counts[SIGHT_EVENT_HOLDER] && i < view->profile->events.count; i++) {
        const struct sight_event *event = &view->profile->events.items[i];
        if (event->kind == SIGHT_EVENT_HOLDER && event->stack && is_in_view(view, event))
            add_node(holders, event);
    }
    if (holders->walks.failed || holders->nodes.failed)
        return false;
    for (sight_id id = 1; id <= holders->walks.last; id++) {
        const struct sight_heap_walk *walk = sight_heap_walk_at(holders, id);
        holders->bytes += walk->time_ns == view->walk_ns[walk->process] ? walk->bytes : 0;
        holders->objects += walk->time_ns == view->walk_ns[walk->process] ? walk->objects : 0;
    }
    find_holders(holders);
    return list_each(holders) && (!holders->each.count || (find_sites(holders) && merge_processes(holders)));
}

void sight_holders_deinit(struct sight_holders *holders)
{
    sight_table_deinit(&holders->walks);
    sight_table_deinit(&holders->nodes);
    SIGHT_FREE(&holders->each);
    SIGHT_FREE(&holders->merged);
}
