#include "profile/catalog.h"

#include <string.h>

#include "base/array.h"

// Keyed by hash. Strings that collide take the following hashes.
struct string_row {
    uint64_t hash;
    char *text;
};

// Gives the table its row 0, so that id 0 can be read from an empty catalog.
static bool init_table(struct sight_table *table, struct sight_table empty)
{
    static const struct sight_function widest_key;
    *table = empty;
    bool ready = sight_table_intern(table, &widest_key) != 0;
    sight_table_clear(table);
    return ready;
}

bool sight_catalog_init(struct sight_catalog *catalog)
{
    *catalog = (struct sight_catalog){ 0 };
    return init_table(&catalog->strings, SIGHT_TABLE(struct string_row, sizeof(uint64_t))) &&
           init_table(&catalog->functions, SIGHT_SET(struct sight_function)) &&
           init_table(&catalog->frames, SIGHT_SET(struct sight_frame)) &&
           init_table(&catalog->stacks, SIGHT_SET(struct sight_stack)) &&
           init_table(&catalog->labels, SIGHT_SET(struct sight_label));
}

void sight_catalog_deinit(struct sight_catalog *catalog)
{
    for (sight_id id = 1; id <= catalog->strings.last; id++)
        free(((struct string_row *)sight_table_row(&catalog->strings, id))->text);
    sight_table_deinit(&catalog->strings);
    sight_table_deinit(&catalog->functions);
    sight_table_deinit(&catalog->frames);
    sight_table_deinit(&catalog->stacks);
    sight_table_deinit(&catalog->labels);
}

bool sight_catalog_failed(const struct sight_catalog *catalog)
{
    return catalog->strings.failed || catalog->functions.failed || catalog->frames.failed ||
           catalog->stacks.failed || catalog->labels.failed;
}

const char *sight_string(const struct sight_catalog *catalog, sight_id id)
{
    return id ? ((const struct string_row *)sight_table_row(&catalog->strings, id))->text : "";
}

sight_id sight_intern_bytes(struct sight_catalog *catalog, const void *bytes, size_t size)
{
    size = size ? strnlen(bytes, SIGHT_MIN(size, (size_t)SIGHT_STRING_MAX)) : 0;
    if (!size)
        return 0;
    uint64_t hash = sight_hash(bytes, size);
    for (sight_id id; (id = sight_table_find(&catalog->strings, &hash)); hash++) {
        const char *known = sight_string(catalog, id);
        if (strncmp(known, bytes, size) == 0 && !known[size])
            return id;
    }
    char *text = strndup(bytes, size);
    struct string_row *row = text ? sight_table_upsert(&catalog->strings, &hash) : NULL;
    if (!row) {
        free(text);
        catalog->strings.failed = true;
        return 0;
    }
    row->text = text;
    return catalog->strings.last;
}

sight_id sight_intern_string(struct sight_catalog *catalog, const char *text)
{
    return text ? sight_intern_bytes(catalog, text, strlen(text)) : 0;
}

sight_id sight_intern_function(struct sight_catalog *catalog, struct sight_function function)
{
    return sight_table_intern(&catalog->functions, &function);
}

sight_id sight_intern_frame(struct sight_catalog *catalog, sight_id function, uint32_t line)
{
    return sight_table_intern(&catalog->frames, &(struct sight_frame){ function, line });
}

sight_id sight_intern_marker(struct sight_catalog *catalog, const char *name)
{
    struct sight_function marker = { .name = sight_intern_string(catalog, name), .kind = SIGHT_FRAME_MARKER };
    return sight_intern_frame(catalog, sight_intern_function(catalog, marker), 0);
}

sight_id sight_intern_stack(struct sight_catalog *catalog, sight_id parent, sight_id frame)
{
    return sight_table_intern_child(&catalog->stacks, &(struct sight_stack){ parent, frame });
}

sight_id sight_intern_label(struct sight_catalog *catalog, sight_id labels, sight_id key, sight_id value)
{
    struct sight_label above[SIGHT_LABELS_MAX];
    size_t count = 0;
    sight_id old = labels;
    for (; old && sight_label_at(catalog, old).key != key; old = above[count++].parent)
        above[count] = sight_label_at(catalog, old);
    if (!old && count == SIGHT_LABELS_MAX)
        return labels;
    if (!old)
        return sight_table_intern(&catalog->labels, &(struct sight_label){ labels, key, value });

    above[count++] = (struct sight_label){ .key = key, .value = value };
    labels = sight_label_at(catalog, old).parent;
    while (count--) {
        above[count].parent = labels;
        labels = sight_table_intern(&catalog->labels, &above[count]);
    }
    return labels;
}

sight_id sight_intern_label_text(struct sight_catalog *catalog, sight_id labels, const char *key,
                                 const char *value)
{
    sight_id key_id = sight_intern_string(catalog, key);
    return sight_intern_label(catalog, labels, key_id, sight_intern_string(catalog, value));
}

sight_id sight_label_value(const struct sight_catalog *catalog, sight_id labels, const char *key)
{
    for (; labels; labels = sight_label_at(catalog, labels).parent) {
        if (strcmp(sight_string(catalog, sight_label_at(catalog, labels).key), key) == 0)
            return sight_label_at(catalog, labels).value;
    }
    return 0;
}
