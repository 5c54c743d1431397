#include "profile/copy.h"

static sight_id *ids_for(const struct sight_table *table)
{
    return calloc((size_t)table->last + 1, sizeof(sight_id));
}

bool sight_copy_init(struct sight_copy *copy, const struct sight_catalog *from, struct sight_catalog *to)
{
    *copy = (struct sight_copy){ .from = from,
                                 .to = to,
                                 .strings = ids_for(&from->strings),
                                 .functions = ids_for(&from->functions),
                                 .frames = ids_for(&from->frames),
                                 .stacks = ids_for(&from->stacks),
                                 .labels = ids_for(&from->labels) };
    return copy->strings && copy->functions && copy->frames && copy->stacks && copy->labels;
}

void sight_copy_deinit(struct sight_copy *copy)
{
    free(copy->strings);
    free(copy->functions);
    free(copy->frames);
    free(copy->stacks);
    free(copy->labels);
    SIGHT_FREE(&copy->uncopied);
    *copy = (struct sight_copy){ 0 };
}

sight_id sight_copy_string(struct sight_copy *copy, sight_id id)
{
    if (id && !copy->strings[id])
        copy->strings[id] = sight_intern_string(copy->to, sight_string(copy->from, id));
    return copy->strings[id];
}

sight_id sight_copy_function(struct sight_copy *copy, sight_id id)
{
    if (id && !copy->functions[id]) {
        struct sight_function function = sight_function_at(copy->from, id);
        function.name = sight_copy_string(copy, function.name);
        function.file = sight_copy_string(copy, function.file);
        function.library = sight_copy_string(copy, function.library);
        function.real_path = sight_copy_string(copy, function.real_path);
        function.defined_name = sight_copy_string(copy, function.defined_name);
        copy->functions[id] = sight_intern_function(copy->to, function);
    }
    return copy->functions[id];
}

sight_id sight_copy_frame(struct sight_copy *copy, sight_id id)
{
    if (id && !copy->frames[id]) {
        struct sight_frame frame = sight_frame_at(copy->from, id);
        copy->frames[id] =
            sight_intern_frame(copy->to, sight_copy_function(copy, frame.function), frame.line);
    }
    return copy->frames[id];
}

sight_id sight_copy_stack(struct sight_copy *copy, sight_id id)
{
    for (sight_id at = id; at && !copy->stacks[at]; at = sight_stack_at(copy->from, at).parent)
        copy->to->stacks.failed |= !SIGHT_PUSH(&copy->uncopied, at);
    while (copy->uncopied.count) {
        sight_id at = copy->uncopied.items[--copy->uncopied.count];
        struct sight_stack stack = sight_stack_at(copy->from, at);
        copy->stacks[at] =
            sight_intern_stack(copy->to, copy->stacks[stack.parent], sight_copy_frame(copy, stack.frame));
    }
    return copy->stacks[id];
}

sight_id sight_copy_labels(struct sight_copy *copy, sight_id id)
{
    sight_id uncopied[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (sight_id at = id; at && !copy->labels[at]; at = sight_label_at(copy->from, at).parent)
        uncopied[count++] = at;
    while (count--) {
        struct sight_label label = sight_label_at(copy->from, uncopied[count]);
        sight_id key = sight_copy_string(copy, label.key);
        copy->labels[uncopied[count]] = sight_intern_label(copy->to, copy->labels[label.parent], key,
                                                           sight_copy_string(copy, label.value));
    }
    return copy->labels[id];
}
