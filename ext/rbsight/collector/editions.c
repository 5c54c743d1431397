// Bounds the catalog, and translates the ids of its previous edition.
#include "collector/names.h"

enum {
    NEW_STACKS_MAX = 100000,
    NEW_STRINGS_MAX = 50000,
};

static size_t stack_count(const struct sight_names *names)
{
    return (size_t)names->catalog.stacks.last + names->catalog.labels.last;
}

bool sight_names_are_many(const struct sight_names *names)
{
    return stack_count(names) > names->inherited_stacks + NEW_STACKS_MAX ||
           names->catalog.strings.last > names->inherited_strings + NEW_STRINGS_MAX;
}

bool sight_names_renew(struct sight_names *names)
{
    struct sight_catalog fresh;
    sight_id *translated = sight_catalog_init(&fresh)
                               ? calloc((size_t)names->catalog.stacks.last + 1, sizeof *translated)
                               : NULL;
    if (!translated) {
        sight_catalog_deinit(&fresh);
        return false;
    }
    sight_catalog_deinit(&names->previous);
    free(names->translated);
    names->previous = names->catalog;
    names->catalog = fresh;
    names->translated = translated;
    names->inherited_stacks = names->inherited_strings = 0;
    names->edition++;
    if (names->vm)
        sight_vm_forget(names->vm);
    return true;
}

static sight_id translate_string(struct sight_names *names, sight_id string)
{
    return sight_intern_string(&names->catalog, sight_string(&names->previous, string));
}

static sight_id translate_frame(struct sight_names *names, sight_id frame)
{
    struct sight_frame old = sight_frame_at(&names->previous, frame);
    struct sight_function function = sight_function_at(&names->previous, old.function);
    function.name = translate_string(names, function.name);
    function.file = translate_string(names, function.file);
    function.library = translate_string(names, function.library);
    function.real_path = translate_string(names, function.real_path);
    function.defined_name = translate_string(names, function.defined_name);
    return sight_intern_frame(&names->catalog, sight_intern_function(&names->catalog, function), old.line);
}

static sight_id translate_stack(struct sight_names *names, sight_id stack)
{
    names->untranslated.count = 0;
    for (sight_id id = stack; id && !names->translated[id];
         id = sight_stack_at(&names->previous, id).parent) {
        if (!SIGHT_PUSH(&names->untranslated, id))
            return 0;
    }
    while (names->untranslated.count) {
        sight_id id = names->untranslated.items[--names->untranslated.count];
        struct sight_stack old = sight_stack_at(&names->previous, id);
        names->translated[id] = sight_intern_stack(&names->catalog, names->translated[old.parent],
                                                   translate_frame(names, old.frame));
    }
    return names->translated[stack];
}

static sight_id translate_labels(struct sight_names *names, sight_id old)
{
    struct sight_label pairs[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (; old; old = pairs[count++].parent)
        pairs[count] = sight_label_at(&names->previous, old);
    sight_id labels = 0;
    while (count--)
        labels = sight_intern_label(&names->catalog, labels, translate_string(names, pairs[count].key),
                                    translate_string(names, pairs[count].value));
    return labels;
}

struct sight_named_stack sight_place_ids(struct sight_names *names, struct sight_place *place)
{
    if (place->edition + 1 == names->edition) {
        size_t stacks = stack_count(names);
        size_t strings = names->catalog.strings.last;
        *place = sight_place_of(names, translate_stack(names, place->kept_stack),
                                translate_labels(names, place->kept_labels));
        names->inherited_stacks += stack_count(names) - stacks;
        names->inherited_strings += names->catalog.strings.last - strings;
    } else if (place->edition != names->edition) {
        *place = sight_place_of(names, 0, 0);
    }
    return (struct sight_named_stack){ .stack = place->kept_stack, .labels = place->kept_labels };
}

void sight_names_update_event(struct sight_names *names, struct sight_event *event, uint32_t edition)
{
    if (edition == names->edition)
        return;
    struct sight_named_stack own =
        sight_place_ids(names, &(struct sight_place){ event->stack, event->labels, edition });
    struct sight_named_stack rest =
        sight_place_ids(names, &(struct sight_place){ event->cause_stack, event->attributes, edition });
    event->stack = own.stack;
    event->labels = own.labels;
    event->cause_stack = rest.stack;
    event->attributes = rest.labels;
    event->name = edition + 1 == names->edition ? translate_string(names, event->name) : 0;
}
