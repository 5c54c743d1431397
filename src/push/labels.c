#include "push/labels.h"

#include <string.h>

struct key_use {
    sight_id key;
    uint32_t values;
};

struct bounds {
    struct sight_catalog *catalog;
    struct sight_table keys, pairs;
};

static sight_id shorten(struct sight_catalog *catalog, sight_id string, size_t size)
{
    const char *text = sight_string(catalog, string);
    if (strlen(text) <= size)
        return string;
    while (size && (text[size] & 0xc0) == 0x80)
        size--;
    return sight_intern_bytes(catalog, text, size);
}

// 0 to leave the label out.
static sight_id bounded_value(struct bounds *bounds, struct sight_label label)
{
    const char *key = sight_string(bounds->catalog, label.key);
    sight_id pair[] = { label.key, label.value };
    if (strcmp(key, "trace_id") == 0 || strcmp(key, "span_id") == 0 || sight_table_find(&bounds->pairs, pair))
        return label.value;
    if (bounds->keys.last == SIGHT_PUSHED_KEYS_MAX && !sight_table_find(&bounds->keys, &label.key))
        return 0;
    struct key_use *use = sight_table_upsert(&bounds->keys, &label.key);
    if (!use || use->values == SIGHT_PUSHED_VALUES_MAX)
        return sight_intern_string(bounds->catalog, "(other)");
    use->values++;
    sight_table_intern(&bounds->pairs, pair);
    return label.value;
}

static sight_id bound(struct bounds *bounds, sight_id labels)
{
    struct sight_catalog *catalog = bounds->catalog;
    struct sight_label pairs[SIGHT_LABELS_MAX];
    size_t count = 0;
    for (sight_id id = labels; id && count < SIGHT_COUNT(pairs); id = pairs[count++].parent)
        pairs[count] = sight_label_at(catalog, id);
    sight_id bounded = 0;
    while (count--) {
        sight_id value = bounded_value(bounds, pairs[count]);
        if (value)
            bounded = sight_intern_label(catalog, bounded,
                                         shorten(catalog, pairs[count].key, SIGHT_PUSHED_KEY_BYTES_MAX),
                                         shorten(catalog, value, SIGHT_PUSHED_VALUE_BYTES_MAX));
    }
    return bounded;
}

struct class_use {
    sight_id name;
    uint64_t bytes;
};

static int heaviest_first(const void *left, const void *right)
{
    const struct class_use *a = left;
    const struct class_use *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : (a->name > b->name) - (a->name < b->name);
}

static bool has_class(const struct sight_event *event)
{
    return event->kind == SIGHT_EVENT_ALLOCATION || event->kind == SIGHT_EVENT_HEAP;
}

// An object's class goes out as a label too. Those with the most bytes keep their names.
static bool bound_classes(struct sight_profile *profile)
{
    struct sight_catalog *catalog = &profile->catalog;
    size_t count = (size_t)catalog->strings.last + 1;
    struct class_use *uses = calloc(count, sizeof *uses);
    sight_id *kept = calloc(count, sizeof *kept);
    bool whole = uses && kept;
    if (whole) {
        SIGHT_EACH (event, &profile->events) {
            if (has_class(event))
                uses[event->name] =
                    (struct class_use){ event->name, uses[event->name].bytes + event->weight + 1 };
        }
        qsort(uses, count, sizeof *uses, heaviest_first);
        for (size_t i = 0; i < SIGHT_MIN(count, (size_t)SIGHT_PUSHED_VALUES_MAX); i++)
            kept[uses[i].name] = shorten(catalog, uses[i].name, SIGHT_PUSHED_VALUE_BYTES_MAX);
        sight_id other = sight_intern_string(catalog, "(other)");
        SIGHT_EACH (event, &profile->events) {
            if (has_class(event) && event->name)
                event->name = kept[event->name] ? kept[event->name] : other;
        }
    }
    free(uses);
    free(kept);
    return whole;
}

bool sight_push_bound_labels(struct sight_profile *profile)
{
    struct bounds bounds = { &profile->catalog, SIGHT_TABLE(struct key_use, sizeof(sight_id)),
                             SIGHT_SET(sight_id[2]) };
    sight_id *rewritten = calloc((size_t)profile->catalog.labels.last + 1, sizeof *rewritten);
    if (!rewritten)
        return false;
    SIGHT_EACH (event, &profile->events) {
        if (event->labels && !rewritten[event->labels])
            rewritten[event->labels] = bound(&bounds, event->labels);
        event->labels = rewritten[event->labels];
    }
    bool whole = bound_classes(profile) && !bounds.keys.failed && !bounds.pairs.failed &&
                 !sight_profile_failed(profile);
    free(rewritten);
    sight_table_deinit(&bounds.keys);
    sight_table_deinit(&bounds.pairs);
    return whole;
}
