#include "analysis/loops.h"

#include <string.h>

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
    return view->code.functions[sight_leaf_function(&view->profile->catalog, stack)].script != 0;
}

static void follow_stacks(const struct sight_view *view, const bool *iterators, bool *iterating,
                          sight_id *loops)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        __builtin_prefetch(&view->code.stacks[sight_parent_ahead(catalog, id)]);
        sight_id parent = sight_stack_at(catalog, id).parent;
        const struct sight_stack_facts *caller = &view->code.stacks[parent];
        sight_id function = sight_leaf_function(catalog, id);
        const struct sight_function_facts *facts = &view->code.functions[function];
        loops[id] = loops[parent];
        if (!caller->in_application || facts->owner == SIGHT_OWNER_NATIVE) {
            iterating[id] = iterating[parent];
            continue;
        }
        // A gem may run the application's block from an iterator of its own, as Relation#sum does.
        bool own_block =
            facts->method != sight_function_at(catalog, function).name &&
            facts->method == view->code.functions[sight_leaf_function(catalog, caller->site)].method;
        bool called_directly = sight_stack_at(catalog, parent).parent == caller->site;
        if (iterating[parent] && (own_block || called_directly))
            loops[id] = caller->site;
        iterating[id] = iterators[function];
    }
}

sight_id *sight_find_loops(const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    bool *iterators = calloc((size_t)catalog->functions.last + 1, sizeof *iterators);
    bool *iterating = calloc((size_t)catalog->stacks.last + 1, sizeof *iterating);
    sight_id *loops = iterators && iterating ? calloc((size_t)catalog->stacks.last + 1, sizeof *loops) : NULL;
    for (sight_id id = 1; loops && id <= catalog->functions.last; id++)
        iterators[id] = view->code.functions[id].owner != SIGHT_OWNER_APPLICATION &&
                        is_iterator(sight_string(catalog, sight_function_at(catalog, id).name));
    if (loops)
        follow_stacks(view, iterators, iterating, loops);
    free(iterators);
    free(iterating);
    return loops;
}
