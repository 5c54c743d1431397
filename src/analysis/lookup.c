#include "analysis/lookup.h"

#include <string.h>

#include "base/buffer.h"

// From the best to the worst.
enum match {
    MATCH_EXACT,
    MATCH_RUBYS_NAME, // without brackets, and with a template's numbers
    MATCH_ENDING,     // "query" or "Api#query" for "V1::Api#query"
    MATCH_PLACE,      // "api.rb:12" for what starts there, and "api.rb" for the file's top level
    MATCH_PART,
};

enum {
    LISTED_BYTES = 440 // of an error's advice
};

static bool ends_with(const char *name, const char *wanted, size_t wanted_size, const char *separators)
{
    size_t size = strlen(name);
    return size >= wanted_size && memcmp(name + size - wanted_size, wanted, wanted_size) == 0 &&
           (size == wanted_size || strchr(separators, name[size - wanted_size - 1]));
}

static bool starts_at(const struct sight_code_index *code, sight_id id, const char *wanted)
{
    struct sight_function function = sight_function_at(code->catalog, id);
    const char *file = sight_string(code->catalog, function.real_path ? function.real_path : function.file);
    const char *colon = strrchr(wanted, ':');
    char *end = NULL;
    unsigned long line = colon ? strtoul(colon + 1, &end, 10) : 0;
    if (line && !*end)
        return function.first_line == line && ends_with(file, wanted, (size_t)(colon - wanted), "/");
    return code->functions[id].top_level && ends_with(file, wanted, strlen(wanted), "/");
}

static bool matches(const struct sight_code_index *code, sight_id id, const char *wanted, enum match match)
{
    const struct sight_function_facts *facts = &code->functions[id];
    const char *method = sight_string(code->catalog, facts->method);
    const char *rubys = sight_string(code->catalog, sight_function_at(code->catalog, id).name);
    switch (match) {
    case MATCH_EXACT:
        return strcmp(method, wanted) == 0;
    case MATCH_RUBYS_NAME:
        return strcmp(rubys, wanted) == 0 || strcmp(sight_string(code->catalog, facts->name), wanted) == 0;
    case MATCH_ENDING:
        return ends_with(method, wanted, strlen(wanted), "#.:") ||
               (!facts->script &&
                ends_with(sight_string(code->catalog, facts->plain), wanted, strlen(wanted), "#.:"));
    case MATCH_PLACE:
        return starts_at(code, id, wanted);
    default:
        return strcasestr(method, wanted) != NULL;
    }
}

// The application's come first.
static void find_all(const struct sight_code_index *code, const char *wanted, enum match match,
                     struct sight_table *found)
{
    for (int ours = 1; ours >= 0; ours--) {
        for (sight_id id = 1; id <= code->catalog->functions.last; id++) {
            const struct sight_function_facts *facts = &code->functions[id];
            if (facts->definition && (facts->owner == SIGHT_OWNER_APPLICATION) == ours &&
                matches(code, id, wanted, match))
                sight_table_intern(found, &facts->method);
        }
    }
}

static void advise_choices(const struct sight_catalog *catalog, const struct sight_table *found,
                           struct sight_error *err)
{
    struct sight_buffer names = { 0 };
    sight_id listed = 0;
    while (listed < found->last) {
        const char *name = sight_string(catalog, *(const sight_id *)sight_table_row(found, listed + 1));
        if (listed && names.size + strlen(name) > LISTED_BYTES)
            break;
        const char *quote = strchr(name, ' ') ? "'" : "";
        sight_buffer_printf(&names, "%s%s%.400s%s", listed++ ? ", " : "", quote, name, quote);
    }
    if (listed < found->last)
        sight_buffer_printf(&names, ", or %u more that `--show methods` lists", found->last - listed);
    sight_advise(err, "Try %s.", sight_buffer_string(&names));
    sight_buffer_deinit(&names);
}

bool sight_find_method(const struct sight_code_index *code, const char *wanted, sight_id *method,
                       struct sight_error *err)
{
    struct sight_table found = SIGHT_SET(sight_id);
    enum match match = MATCH_EXACT;
    for (find_all(code, wanted, match, &found); !found.last && match < MATCH_PART;)
        find_all(code, wanted, ++match, &found);
    bool one = found.last == 1 && match != MATCH_PART;
    if (one)
        *method = *(const sight_id *)sight_table_row(&found, 1);
    else if (found.failed)
        sight_fail_memory(err);
    else if (match == MATCH_PART)
        sight_fail(err, SIGHT_NOT_FOUND, "no method \"%s\" was sampled", wanted);
    else
        sight_fail(err, SIGHT_USAGE, "several methods are called \"%s\"", wanted);
    if (!one && found.last)
        advise_choices(code->catalog, &found, err);
    else if (!one && !found.failed)
        sight_advise(err, "`rbsight report -f summary-by-line --metric wall` lists those that were.");
    sight_table_deinit(&found);
    return one;
}
