#include "findings/loops.h"

#include <string.h>

#include "base/words.h"
#include "findings/source_loops.h"

enum {
    MOST_CALLERS = 32
};

static bool is_one_of(const char *text, size_t size, const char *const *words)
{
    for (; *words; words++) {
        if (strncmp(text, *words, size) == 0 && !(*words)[size])
            return true;
    }
    return false;
}

static bool is_iterator(const char *name)
{
    static const char *const collections[] = { "Array", "Enumerable", "Enumerator", "Enumerator::Lazy",
                                               "Hash",  "Integer",    "Numeric",    "Range",
                                               "Set",   NULL };
    static const char *const lookups[] = { "[]", "delete", "dig", "fetch", "next", "peek", NULL };
    static const char *const batches[] = { "find_each", "find_in_batches", "foreach", "in_batches", NULL };
    static const char *const others[] = { "String#gsub", "String#gsub!", "String#scan", NULL };
    if (is_one_of(name, strlen(name), others))
        return true;
    size_t owner_size = strcspn(name, "#.");
    if (!name[owner_size])
        return false;
    const char *method = name + owner_size + 1;
    if (is_one_of(name, owner_size, collections))
        return !is_one_of(method, strlen(method), lookups);
    return strcmp(method, "each") == 0 || strncmp(method, "each_", strlen("each_")) == 0 ||
           is_one_of(method, strlen(method), batches);
}

bool sight_is_script(const struct sight_view *view, sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_function_facts *facts = &view->code.functions[sight_leaf_function(catalog, stack)];
    if (!facts->script)
        return false;
    const char *body = sight_string(catalog, facts->plain);
    return !facts->block || (!sight_after(body, "<class:") && !sight_after(body, "<module:"));
}

static const char *leaf_name(const struct sight_view *view, sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    return sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, stack)).name);
}

// A gem may call the application again and again without showing it, as a server does.
static bool may_repeat(const struct sight_view *view, sight_id stack)
{
    enum sight_owner owner = view->code.functions[sight_leaf_function(&view->profile->catalog, stack)].owner;
    const char *name = leaf_name(view, stack);
    if (owner == SIGHT_OWNER_APPLICATION)
        return sight_source_loop_at(view, stack) != SIGHT_LOOP_NONE;
    if (owner == SIGHT_OWNER_GEM)
        return !strstr(name, "Benchmark") && !strstr(name, "Rbsight");
    return is_iterator(name) || strcmp(name, "Kernel#loop") == 0;
}

static bool runs_once(const struct sight_view *view, sight_id stack)
{
    for (size_t depth = 0; depth < MOST_CALLERS; depth++) {
        stack = sight_stack_at(&view->profile->catalog, stack).parent;
        if (!stack || may_repeat(view, stack))
            return !stack;
    }
    return false;
}

// What a loop's frame calls on the way to a stack within it.
struct turn {
    const char *iterator; // NULL for none
    const char *callee;   // the name without its class
};

static struct turn turn_of(const struct sight_view *view, sight_id loop, sight_id inside)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id method = view->code.functions[sight_leaf_function(catalog, loop)].method;
    struct turn turn = { NULL, "" };
    for (; inside > loop; inside = sight_stack_at(catalog, inside).parent) {
        const struct sight_function_facts *facts =
            &view->code.functions[sight_leaf_function(catalog, inside)];
        const char *name = leaf_name(view, inside);
        if (is_iterator(name))
            turn.iterator = name;
        else if (facts->method != method && facts->owner != SIGHT_OWNER_NATIVE)
            turn.callee = name + strcspn(name, "#.");
    }
    return turn;
}

// Whether each turn is a whole piece of work, and not one item's share of it.
static bool repeats_work(const struct sight_view *view, sight_id loop, struct turn turn)
{
    static const char *const work[] = { "handle", "perform", "serve", "dispatch", NULL };
    static const char *const requests[] = { "request", "call", NULL };
    static const char *const data[] = { "query", "find",   "fetch",  "load", "lookup", "select",
                                        "exec",  "insert", "update", "save", NULL };
    enum sight_source_loop in_source = sight_source_loop_at(view, loop);
    if (turn.iterator && in_source != SIGHT_LOOP_NONE)
        return false;
    if (sight_contains_any(turn.callee, work))
        return true;
    bool counts =
        turn.iterator ? strcmp(turn.iterator, "Integer#times") == 0 : in_source == SIGHT_LOOP_COUNTING;
    return counts && !sight_contains_any(turn.callee, data) &&
           (sight_contains_any(turn.callee, requests) ||
            (turn.iterator && !sight_source_block_has_parameter(view, loop)));
}

bool sight_is_driver(const struct sight_view *view, sight_id loop, sight_id inside)
{
    return repeats_work(view, loop, turn_of(view, loop, inside)) && runs_once(view, loop);
}

bool sight_is_batched(const struct sight_view *view, sight_id stack, sight_id loop)
{
    static const char *const batchers[] = { "#in_batches", "#find_in_batches", "#each_slice", NULL };
    sight_id site = view->code.stacks[stack].site;
    bool batched = false;
    for (sight_id end = loop ? loop : site; stack > end;
         stack = sight_stack_at(&view->profile->catalog, stack).parent) {
        if (view->code.functions[sight_leaf_function(&view->profile->catalog, stack)].owner ==
            SIGHT_OWNER_APPLICATION)
            continue;
        // find_each loads batches, and hands them out record by record.
        if (stack < site && strstr(leaf_name(view, stack), "#find_each"))
            return batched;
        batched |= (stack < site || strstr(leaf_name(view, stack), "Batches#")) &&
                   sight_contains_any(leaf_name(view, stack), batchers);
    }
    return batched;
}

// What a function of Ruby or a gem means for the loops around it.
enum role {
    ROLE_NONE,
    ROLE_ITERATOR,
    ROLE_RENDERER, // calls a partial for each item of a collection
    ROLE_REQUEST,
};

static enum role role_of(const char *name)
{
    if (strstr(name, "Rbsight::Request.measure"))
        return ROLE_REQUEST;
    if (strstr(name, "CollectionRenderer#collection_with_template"))
        return ROLE_RENDERER;
    return is_iterator(name) ? ROLE_ITERATOR : ROLE_NONE;
}

static void follow_stacks(const struct sight_view *view, const uint8_t *roles, bool *iterating,
                          sight_id *loops)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        __builtin_prefetch(&view->code.stacks[sight_parent_ahead(catalog, id)]);
        sight_id parent = sight_stack_at(catalog, id).parent;
        const struct sight_stack_facts *caller = &view->code.stacks[parent];
        sight_id function = sight_leaf_function(catalog, id);
        const struct sight_function_facts *facts = &view->code.functions[function];
        loops[id] = roles[function] == ROLE_REQUEST ? 0 : loops[parent];
        if (!caller->in_application || facts->owner == SIGHT_OWNER_NATIVE) {
            iterating[id] = iterating[parent];
            continue;
        }
        // A gem may run the application's block from an iterator of its own, as Relation#sum does.
        bool same_method = facts->method == caller->site_method;
        bool own_block = same_method && facts->block;
        bool recursion = same_method && !facts->block && !facts->script && parent == caller->site &&
                         function == sight_leaf_function(catalog, parent);
        bool called_directly = sight_stack_at(catalog, parent).parent == caller->site;
        if (recursion || roles[function] == ROLE_RENDERER ||
            (iterating[parent] && (own_block || called_directly)))
            loops[id] = caller->site;
        iterating[id] = roles[function] == ROLE_ITERATOR;
    }
}

sight_id *sight_find_loops(const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint8_t *roles = calloc((size_t)catalog->functions.last + 1, sizeof *roles);
    bool *iterating = calloc((size_t)catalog->stacks.last + 1, sizeof *iterating);
    sight_id *loops = roles && iterating ? calloc((size_t)catalog->stacks.last + 1, sizeof *loops) : NULL;
    for (sight_id id = 1; loops && id <= catalog->functions.last; id++) {
        const char *name = sight_string(catalog, sight_function_at(catalog, id).name);
        if (view->code.functions[id].owner != SIGHT_OWNER_APPLICATION || sight_after(name, "Rbsight::"))
            roles[id] = (uint8_t)role_of(name);
    }
    if (loops)
        follow_stacks(view, roles, iterating, loops);
    free(roles);
    free(iterating);
    return loops;
}
