// Without `raw: true` a dump has each method's own and total samples, and how often one called another. This
// makes stacks that give exactly those own and total samples: each climbs from a leaf through the callers
// that have most calls left, and a method whose total is then not used up goes below stacks that lack it.
#include "import/documents/stackprof.h"

enum {
    STEPS_MAX = 1 << 25, // frames placed, and calls looked at, over 16
};

struct call {
    uint32_t callee, caller, next; // `next` leads through the calls of one callee
    uint32_t taken_by;             // the last path
    double left;
};

struct method {
    uint64_t total, left; // `left` of its samples in other methods are in no stack yet
    uint32_t id, first_call;
    uint32_t last_step, last_path; // that it is in
    bool is_gc;
};

// A frame on top of which the step `callee` stands.
struct step {
    uint32_t callee, frame;
    uint32_t path, earlier; // `earlier` leads through the steps of one method
};

// A stack, by its root. One that is split off a path keeps that path's number as its `origin`.
struct path {
    uint64_t samples;
    uint32_t root, origin;
    bool is_gc;   // stackprof gives such samples no caller
    uint32_t has; // the method that was last found in it
};

// Row 0 of each array is "none".
struct estimate {
    struct sight_stackprof *dump;
    SIGHT_ARRAY(struct method) methods;
    SIGHT_ARRAY(struct call) calls;
    SIGHT_ARRAY(struct step) steps;
    SIGHT_ARRAY(struct path) paths;
    SIGHT_ARRAY(uint32_t) climbed; // calls
    uint64_t calls_seen;
};

static const struct sight_node *fact(const struct estimate *estimate, sight_id method, const char *key)
{
    const struct sight_stackprof_method *row = sight_table_row(&estimate->dump->methods, method);
    return sight_node_get(row->facts, key);
}

static uint64_t count_of(const struct sight_node *node)
{
    uint64_t count = sight_node_index(node);
    return count == UINT64_MAX ? 0 : count;
}

static bool read_calls(struct estimate *estimate)
{
    const struct sight_table *methods = &estimate->dump->methods;
    bool done = SIGHT_PUSH(&estimate->methods, (struct method){ 0 }) &&
                SIGHT_PUSH(&estimate->calls, (struct call){ 0 }) &&
                SIGHT_PUSH(&estimate->steps, (struct step){ 0 }) &&
                SIGHT_PUSH(&estimate->paths, (struct path){ 0 });
    for (sight_id id = 1; done && id <= methods->last; id++) {
        uint64_t total = count_of(fact(estimate, id, "total_samples"));
        uint64_t left = SIGHT_EXCESS(total, count_of(fact(estimate, id, "samples")));
        bool is_gc = sight_node_is(fact(estimate, id, "name"), "(garbage collection)");
        done = SIGHT_PUSH(&estimate->methods, (struct method){ total, left, .id = id, .is_gc = is_gc });
    }
    for (sight_id caller = 1; done && caller <= methods->last; caller++) {
        const struct sight_node *edges = fact(estimate, caller, "edges");
        for (size_t i = 0; done && i < sight_node_pairs(edges); i++) {
            uint64_t address = sight_node_index(&edges->children[2 * i]);
            sight_id callee = sight_table_find(methods, &address);
            uint32_t *first = &estimate->methods.items[callee].first_call;
            done = SIGHT_PUSH(&estimate->calls,
                              (struct call){ callee, caller, *first,
                                             .left = sight_node_number(&edges->children[2 * i + 1]) });
            *first = (uint32_t)estimate->calls.count - 1;
        }
    }
    return done;
}

static bool is_exhausted(const struct estimate *estimate)
{
    return estimate->steps.count + estimate->calls_seen / 16 > STEPS_MAX;
}

static bool add_step(struct estimate *estimate, uint32_t path_id, sight_id method_id, uint64_t line)
{
    struct path *path = &estimate->paths.items[path_id];
    struct method *method = &estimate->methods.items[method_id];
    struct step step = { path->root, sight_stackprof_frame(estimate->dump, method_id, line), path_id,
                         method->last_step };
    path->is_gc |= method->is_gc;
    path->root = method->last_step = (uint32_t)estimate->steps.count;
    method->last_path = path_id;
    return !is_exhausted(estimate) && SIGHT_PUSH(&estimate->steps, step);
}

static struct call *likeliest_call(struct estimate *estimate, sight_id callee, uint32_t path)
{
    struct call *best = NULL;
    for (uint32_t id = estimate->methods.items[callee].first_call; id; id = estimate->calls.items[id].next) {
        struct call *call = &estimate->calls.items[id];
        const struct method *caller = &estimate->methods.items[call->caller];
        estimate->calls_seen++;
        if (call->taken_by != path && (caller->left || caller->last_path == path) &&
            (!best || call->left > best->left))
            best = call;
    }
    return best && (best->left >= 1 || estimate->methods.items[best->caller].last_path != path) ? best : NULL;
}

// Adds one path for as many of a leaf's `samples` as its calls have room for.
static bool climb(struct estimate *estimate, sight_id leaf, uint64_t line, uint64_t *samples)
{
    uint32_t path = (uint32_t)estimate->paths.count;
    if (!SIGHT_PUSH(&estimate->paths, (struct path){ .origin = path }) ||
        !add_step(estimate, path, leaf, line))
        return false;
    uint64_t share = *samples;
    estimate->climbed.count = 0;
    for (struct call *call = likeliest_call(estimate, leaf, path); call;
         call = likeliest_call(estimate, call->caller, path)) {
        const struct method *caller = &estimate->methods.items[call->caller];
        share = caller->last_path == path ? share : SIGHT_MIN(share, caller->left);
        share = call->left >= 1 && call->left < (double)share ? (uint64_t)call->left : share;
        call->taken_by = path;
        if (!SIGHT_PUSH(&estimate->climbed, (uint32_t)(call - estimate->calls.items)) ||
            !add_step(estimate, path, call->caller, 0))
            return false;
    }
    // A method that recurs counts once, and the leaf has counted already.
    estimate->methods.items[leaf].last_path = 0;
    SIGHT_EACH (id, &estimate->climbed) {
        struct call *call = &estimate->calls.items[*id];
        struct method *caller = &estimate->methods.items[call->caller];
        call->left -= (double)share;
        caller->left -= caller->last_path == path ? share : 0;
        caller->last_path = 0;
    }
    estimate->paths.items[path].samples = share;
    *samples -= share;
    return true;
}

// `lines` maps a line to its total and its own samples.
static bool climb_from(struct estimate *estimate, sight_id leaf)
{
    const struct sight_node *lines = fact(estimate, leaf, "lines");
    uint64_t unplaced = count_of(fact(estimate, leaf, "samples"));
    for (size_t i = 0; i <= sight_node_pairs(lines); i++) {
        bool rest = i == sight_node_pairs(lines);
        uint64_t samples = rest ? unplaced : count_of(sight_node_at(&lines->children[2 * i + 1], 1));
        samples = SIGHT_MIN(samples, unplaced);
        unplaced -= samples;
        while (samples) {
            if (!climb(estimate, leaf, rest ? 0 : sight_node_index(&lines->children[2 * i]), &samples))
                return false;
        }
    }
    return true;
}

static bool use_up(struct estimate *estimate, sight_id id)
{
    struct method *method = &estimate->methods.items[id];
    for (uint32_t step = method->last_step; step; step = estimate->steps.items[step].earlier)
        estimate->paths.items[estimate->steps.items[step].path].has = id;
    size_t count = estimate->paths.count;
    for (uint32_t i = 1; method->left && i < count; i++) {
        struct path rest = estimate->paths.items[i];
        estimate->calls_seen++;
        if (estimate->paths.items[rest.origin].has == id || rest.is_gc)
            continue;
        uint64_t share = estimate->paths.items[i].samples = SIGHT_MIN(rest.samples, method->left);
        method->left -= share;
        rest.samples -= share;
        if ((rest.samples && !SIGHT_PUSH(&estimate->paths, rest)) || !add_step(estimate, i, id, 0))
            return false;
    }
    return !is_exhausted(estimate);
}

static int by_total(const void *a, const void *b)
{
    const struct method *one = a, *other = b;
    if (one->total != other->total)
        return one->total < other->total ? -1 : 1;
    return one->id < other->id ? -1 : 1;
}

// The largest go last, and so stand lowest.
static bool use_up_totals(struct estimate *estimate)
{
    SIGHT_ARRAY(struct method) order = { 0 };
    bool done = true;
    SIGHT_EACH (method, &estimate->methods)
        done = done && (!method->left || SIGHT_PUSH(&order, *method));
    if (order.count)
        qsort(order.items, order.count, sizeof *order.items, by_total);
    SIGHT_EACH (method, &order)
        done = done && use_up(estimate, method->id);
    SIGHT_FREE(&order);
    return done;
}

static bool add_stacks(struct estimate *estimate, struct sight_error *err)
{
    SIGHT_EACH (path, &estimate->paths) {
        sight_id stack = 0;
        size_t depth = 0;
        for (uint32_t step = path->root; step; step = estimate->steps.items[step].callee) {
            if (!sight_document_push(estimate->dump->import, &stack, depth++,
                                     estimate->steps.items[step].frame, err))
                return false;
        }
        if (!sight_stackprof_add(estimate->dump, stack, (double)path->samples, err))
            return false;
    }
    return true;
}

bool sight_stackprof_estimate_stacks(struct sight_stackprof *dump, struct sight_error *err)
{
    sight_profile_add_note(
        dump->import->profile,
        "This dump has no stacks. Each method's own and total samples are stackprof's, and "
        "its callers are estimated. Record with `raw: true` for the true ones.");
    struct estimate estimate = { .dump = dump };
    bool done = read_calls(&estimate);
    for (sight_id leaf = 1; done && leaf <= dump->methods.last; leaf++)
        done = climb_from(&estimate, leaf);
    if (done && use_up_totals(&estimate))
        done = add_stacks(&estimate, err);
    else if (is_exhausted(&estimate))
        done = sight_fail(err, SIGHT_INVALID, "its stacks would have more frames than the limit of %d",
                          STEPS_MAX);
    else
        done = sight_fail_memory(err);
    SIGHT_FREE(&estimate.methods);
    SIGHT_FREE(&estimate.calls);
    SIGHT_FREE(&estimate.steps);
    SIGHT_FREE(&estimate.paths);
    SIGHT_FREE(&estimate.climbed);
    return done;
}
