#include "findings/loops.h"

#include <string.h>

#include "base/words.h"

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

bool sight_is_handed_over(const struct sight_view *view, sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id site = view->code.stacks[stack].site;
    if (!view->code.functions[sight_leaf_function(catalog, site)].top_level)
        return false;
    for (; stack > site; stack = sight_stack_at(catalog, stack).parent) {
        const char *file =
            sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, stack)).file);
        if (*file && *file != '<')
            return true;
    }
    return false;
}

size_t sight_method_depth(const struct sight_view *view, sight_id stack)
{
    size_t depth = 0;
    for (sight_id site = view->code.stacks[stack].in_application ? view->code.stacks[stack].site : 0; site;
         site = sight_caller_site(&view->code, site)) {
        const struct sight_function_facts *facts =
            &view->code.functions[sight_leaf_function(&view->profile->catalog, site)];
        depth += !facts->block && !facts->script;
    }
    return depth;
}

bool sight_is_driver(const struct sight_view *view, const sight_id *loops, sight_id loop, sight_id inside)
{
    while (inside && sight_stack_at(&view->profile->catalog, inside).parent != loop)
        inside = sight_stack_at(&view->profile->catalog, inside).parent;
    return !loops[loop] && strcmp(leaf_name(view, inside), "Integer#times") == 0;
}

bool sight_is_batched(const struct sight_view *view, const uint32_t *roles, sight_id stack, sight_id loop)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id site = view->code.stacks[stack].site;
    bool batched = false;
    for (sight_id end = loop ? loop : site; stack > end; stack = sight_stack_at(catalog, stack).parent) {
        uint32_t role = roles[sight_leaf_function(catalog, stack)];
        // find_each loads batches, and hands them out record by record.
        if (role && stack < site && strstr(leaf_name(view, stack), "#find_each"))
            return batched;
        batched |= role & SIGHT_DOES_BATCH && (stack < site || strstr(leaf_name(view, stack), "Batches#"));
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

static enum role role_of(const char *name, uint32_t does)
{
    if (strstr(name, "Rbsight::Request.measure"))
        return ROLE_REQUEST;
    if (strstr(name, "CollectionRenderer#collection_with_template"))
        return ROLE_RENDERER;
    return does & SIGHT_DOES_ITERATE ? ROLE_ITERATOR : ROLE_NONE;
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

sight_id *sight_find_loops(const struct sight_view *view, const uint32_t *roles)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint8_t *parts = calloc((size_t)catalog->functions.last + 1, sizeof *parts);
    bool *iterating = calloc((size_t)catalog->stacks.last + 1, sizeof *iterating);
    sight_id *loops = parts && iterating ? calloc((size_t)catalog->stacks.last + 1, sizeof *loops) : NULL;
    for (sight_id id = 1; loops && id <= catalog->functions.last; id++) {
        const char *name = sight_string(catalog, sight_function_at(catalog, id).name);
        if (view->code.functions[id].owner != SIGHT_OWNER_APPLICATION || sight_after(name, "Rbsight::"))
            parts[id] = (uint8_t)role_of(name, roles[id]);
    }
    if (loops)
        follow_stacks(view, parts, iterating, loops);
    free(parts);
    free(iterating);
    return loops;
}
