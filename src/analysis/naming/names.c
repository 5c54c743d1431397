#include "analysis/naming/names.h"

#include "analysis/naming/blocks.h"
#include "analysis/naming/definitions.h"
#include "base/buffer.h"

struct naming {
    struct sight_catalog *catalog;
    struct sight_sightings sightings;
    struct sight_places places;
    struct sight_definitions definitions;
    struct sight_table counts;
    struct sight_buffer text;
};

// What is counted, by a string and at times a place.
enum counted {
    DEFINITIONS,      // of a name, in a place or anywhere
    OWNERS_OF_BLOCKS, // the definitions with blocks that are named after a body
    USES,             // of a name with its brackets
};

struct count {
    uint32_t counted;
    sight_id text, place;
    uint32_t count;
};

// Gives the count with `more` added.
static uint32_t count(struct naming *naming, enum counted counted, sight_id text, sight_id place,
                      uint32_t more)
{
    struct count *row = sight_table_upsert(&naming->counts, &(struct count){ counted, text, place, 0 });
    return row ? row->count += more : 0;
}

static bool count_namesakes(struct naming *naming)
{
    const struct sight_definitions *definitions = &naming->definitions;
    bool *has_blocks = calloc(definitions->all.count, sizeof *has_blocks);
    if (!has_blocks)
        return false;
    for (sight_id id = 1; id <= naming->catalog->functions.last; id++)
        has_blocks[definitions->functions[id].definition] |= definitions->functions[id].prefix_size != 0;
    for (sight_id id = 1; id < definitions->all.count; id++) {
        const struct sight_definition *definition = &definitions->all.items[id];
        if (definition->same != id)
            continue;
        count(naming, DEFINITIONS, definition->name, 0, 1);
        count(naming, DEFINITIONS, definition->name, definition->place, 1);
        count(naming, OWNERS_OF_BLOCKS, definition->body, 0, has_blocks[id]);
    }
    free(has_blocks);
    return true;
}

static sight_id intern_text(struct naming *naming)
{
    sight_id text = sight_intern_bytes(naming->catalog, naming->text.bytes, naming->text.size);
    naming->text.size = 0;
    return text;
}

// A string such as " [api.rb:12]"; 0 when the name needs none.
static sight_id make_brackets(struct naming *naming, const struct sight_definition *definition)
{
    bool block = definition->name != definition->body;
    if (count(naming, block ? OWNERS_OF_BLOCKS : DEFINITIONS, definition->body, 0, 0) < 2)
        return 0;
    sight_id label = sight_place_at(&naming->places, definition->place)->label;
    sight_buffer_printf(&naming->text, " [%s", sight_string(naming->catalog, label));
    if (definition->line && (block || count(naming, DEFINITIONS, definition->name, definition->place, 0) > 1))
        sight_buffer_printf(&naming->text, ":%u", definition->line);
    // After an edit, one definition may start where another once did.
    sight_id place = sight_intern_bytes(naming->catalog, naming->text.bytes, naming->text.size);
    uint32_t uses = count(naming, USES, definition->name, place, 1);
    if (uses > 1)
        sight_buffer_printf(&naming->text, " #%u", uses);
    sight_buffer_byte(&naming->text, ']');
    return intern_text(naming);
}

static struct sight_function_names name_function(struct naming *naming, sight_id id, const sight_id *brackets)
{
    struct sight_catalog *catalog = naming->catalog;
    const struct sight_membership *member = &naming->definitions.functions[id];
    const struct sight_definition *definition = &naming->definitions.all.items[member->definition];
    const char *ending = sight_string(catalog, brackets[member->definition]);
    struct sight_function_names names = { .plain = member->body,
                                          .definition = definition->function,
                                          .twin = id };
    sight_buffer_append(&naming->text, sight_string(catalog, sight_own_name(sight_function_at(catalog, id))),
                        member->prefix_size);
    sight_buffer_text(&naming->text, sight_string(catalog, member->body));
    sight_buffer_text(&naming->text, ending);
    names.name = intern_text(naming);
    sight_buffer_text(&naming->text,
                      sight_string(catalog, member->definition ? definition->name : member->body));
    sight_buffer_text(&naming->text, ending);
    names.method = intern_text(naming);
    if (member->line && definition->line && definition->place == naming->places.functions[id])
        names.shift = (int32_t)(definition->line - member->line);
    return names;
}

struct twins {
    sight_id name, place;
    uint32_t line;
    sight_id latest;
};

static struct twins *twins_of(const struct naming *naming, struct sight_table *table, sight_id id,
                              const struct sight_function_names *names)
{
    uint32_t line = sight_function_at(naming->catalog, id).first_line + (uint32_t)names->shift;
    return sight_table_upsert(table, &(struct twins){ names->name, naming->places.functions[id], line, 0 });
}

// Only a file's functions have versions.
static bool has_versions(const struct naming *naming, sight_id id)
{
    sight_id place = naming->places.functions[id];
    return place && sight_function_at(naming->catalog, id).file &&
           sight_place_at(&naming->places, place)->kind != SIGHT_PLACE_NOWHERE;
}

static bool find_twins(const struct naming *naming, struct sight_function_names *names)
{
    const struct sight_sighting *seen = naming->sightings.functions;
    struct sight_table table = SIGHT_TABLE(struct twins, offsetof(struct twins, latest));
    for (sight_id id = 1; id <= naming->catalog->functions.last; id++) {
        struct twins *twins = has_versions(naming, id) ? twins_of(naming, &table, id, &names[id]) : NULL;
        if (twins && seen[id].last > seen[twins->latest].last)
            twins->latest = id;
    }
    for (sight_id id = 1; id <= naming->catalog->functions.last; id++) {
        const struct twins *twins =
            has_versions(naming, id) ? twins_of(naming, &table, id, &names[id]) : NULL;
        names[id].twin = twins ? twins->latest : id;
    }
    bool failed = table.failed;
    sight_table_deinit(&table);
    return !failed;
}

static bool name_all(struct naming *naming, struct sight_function_names *names)
{
    sight_id *brackets = calloc(naming->definitions.all.count, sizeof *brackets);
    bool counted = brackets && count_namesakes(naming);
    for (sight_id id = 1; counted && id < naming->definitions.all.count; id++) {
        if (naming->definitions.all.items[id].same == id)
            brackets[id] = make_brackets(naming, &naming->definitions.all.items[id]);
    }
    for (sight_id id = 1; counted && id <= naming->catalog->functions.last; id++)
        names[id] = name_function(naming, id, brackets);
    free(brackets);
    return counted && find_twins(naming, names) && !naming->counts.failed && !naming->text.failed;
}

struct sight_function_names *sight_name_functions(struct sight_profile *profile,
                                                  const struct sight_earlier_code *earlier)
{
    struct naming naming = { &profile->catalog,
                             .counts = SIGHT_TABLE(struct count, offsetof(struct count, count)) };
    struct sight_function_names *names = calloc((size_t)profile->catalog.functions.last + 1, sizeof *names);
    bool named =
        names && sight_sightings_init(&naming.sightings, profile, earlier) &&
        sight_places_init(&naming.places, profile, earlier, &naming.sightings) &&
        sight_definitions_init(&naming.definitions, &profile->catalog, &naming.places, &naming.sightings) &&
        name_all(&naming, names);
    sight_sightings_deinit(&naming.sightings);
    sight_places_deinit(&naming.places);
    sight_definitions_deinit(&naming.definitions);
    sight_table_deinit(&naming.counts);
    sight_buffer_deinit(&naming.text);
    if (!named)
        free(names);
    return named ? names : NULL;
}
