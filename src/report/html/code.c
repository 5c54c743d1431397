// The page's tables of stacks, frames, functions and labels.
#include "analysis/labels.h"
#include "report/html/packer.h"
#include "report/libraries.h"

struct place {
    uint32_t
        rows; // first those of the stack and its callees; once it is placed, the number of its next callee
    uint32_t depth;
};

// Numbers the used stacks in preorder, from 1. Returns how many there are.
static sight_id number_stacks(struct sight_packer *packer, struct place *places)
{
    const struct sight_catalog *catalog = packer->catalog;
    for (sight_id id = catalog->stacks.last; id; id--) {
        if (places[id].rows || packer->stack_numbers[id])
            places[sight_stack_at(catalog, id).parent].rows += ++places[id].rows;
    }
    sight_id count = places[0].rows;
    places[0].rows = 1;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        struct place *caller = &places[sight_stack_at(catalog, id).parent];
        if (!places[id].rows)
            continue;
        packer->stack_numbers[id] = caller->rows;
        caller->rows += places[id].rows;
        places[id] = (struct place){ packer->stack_numbers[id] + 1, caller->depth + 1 };
    }
    return count;
}

// In preorder, a stack's caller is the stack before it, or is so many `returns` above that. A stack that is
// not its own site has its caller's.
void sight_pack_stacks(struct sight_packer *packer)
{
    static const struct sight_column shape[] = {
        { "returns", SIGHT_COLUMN_ID },
        { "frame", SIGHT_COLUMN_ID },
        { "site", SIGHT_COLUMN_ID },
        { 0 },
    };
    const struct sight_catalog *catalog = packer->catalog;
    struct place *places = calloc((size_t)catalog->stacks.last + 1, sizeof *places);
    sight_id count = places ? number_stacks(packer, places) : 0;
    sight_id *ids = calloc((size_t)count + 1, sizeof *ids);
    packer->failed |= !places || !ids;
    for (sight_id id = 1; !packer->failed && id <= catalog->stacks.last; id++) {
        if (packer->stack_numbers[id])
            ids[packer->stack_numbers[id]] = id;
    }
    struct sight_columns table = { .shape = shape };
    sight_columns_add(&table, (const uint64_t[]){ 0, 0, 0 });
    for (sight_id number = 1; !packer->failed && number <= count; number++) {
        sight_id id = ids[number];
        sight_columns_add(&table, (const uint64_t[]){
                                      places[ids[number - 1]].depth + 1 - places[id].depth,
                                      sight_mark_used(packer->used.frames, sight_stack_at(catalog, id).frame),
                                      packer->view->code.stacks[id].site == id });
    }
    free(places);
    free(ids);
    sight_pack_table(packer, "stacks", &table);
}

static void pack_frames(struct sight_packer *packer)
{
    static const struct sight_column shape[] = { { "function", SIGHT_COLUMN_ID },
                                                 { "line", SIGHT_COLUMN_ID },
                                                 { 0 } };
    struct sight_columns table = { .shape = shape };
    for (sight_id id = 0; id <= packer->catalog->frames.last; id++) {
        struct sight_frame frame = sight_latest_frame(&packer->view->code, packer->used.frames[id] ? id : 0);
        sight_columns_add(&table, (const uint64_t[]){ sight_mark_used(packer->used.functions, frame.function),
                                                      frame.line });
    }
    sight_pack_table(packer, "frames", &table);
}

// By the string of a method's name, the function that --method takes for its definition.
static sight_id *find_definitions(struct sight_packer *packer)
{
    const struct sight_function_facts *functions = packer->view->code.functions;
    sight_id *definitions = calloc((size_t)packer->catalog->strings.last + 1, sizeof *definitions);
    for (sight_id id = packer->catalog->functions.last; definitions && id; id--) {
        if (functions[id].definition)
            definitions[functions[id].method] = functions[functions[id].definition].twin;
    }
    for (sight_id id = 1; definitions && id <= packer->catalog->functions.last; id++) {
        if (packer->used.functions[id])
            sight_mark_used(packer->used.functions, definitions[functions[id].method]);
    }
    return definitions;
}

static void pack_functions(struct sight_packer *packer)
{
    static const struct sight_column shape[] = {
        { "name", SIGHT_COLUMN_ID },       { "method", SIGHT_COLUMN_ID },
        { "definition", SIGHT_COLUMN_ID }, { "file", SIGHT_COLUMN_ID },
        { "library", SIGHT_COLUMN_ID },    { "line", SIGHT_COLUMN_ID },
        { "owner", SIGHT_COLUMN_ID },      { "gem", SIGHT_COLUMN_ID },
        { "part", SIGHT_COLUMN_ID },       { 0 },
    };
    const struct sight_view *view = packer->view;
    bool *strings = packer->used.strings;
    sight_id *definitions = find_definitions(packer);
    struct sight_columns table = { .shape = shape };
    packer->libraries = sight_libraries_start();
    for (sight_id id = 0; definitions && id <= packer->catalog->functions.last; id++) {
        sight_id shown = packer->used.functions[id] ? id : 0;
        struct sight_function function = sight_named_function(&view->code, shown);
        const struct sight_function_facts *facts = &view->code.functions[shown];
        sight_columns_add(&table, (const uint64_t[]){
                                      sight_mark_used(strings, function.name),
                                      sight_mark_used(strings, facts->method),
                                      definitions[facts->method],
                                      sight_mark_used(strings, function.file),
                                      sight_mark_used(strings, function.library),
                                      function.first_line,
                                      facts->owner,
                                      sight_mark_used(strings, facts->gem),
                                      shown ? sight_library_row(view, &packer->libraries, shown) : 0,
                                  });
    }
    packer->failed |= !definitions || packer->libraries.failed;
    free(definitions);
    sight_pack_table(packer, "functions", &table);
}

static void pack_labels(struct sight_packer *packer)
{
    static const struct sight_column shape[] = {
        { "parent", SIGHT_COLUMN_ID },
        { "key", SIGHT_COLUMN_ID },
        { "value", SIGHT_COLUMN_ID },
        { "endpoint", SIGHT_COLUMN_ID },
        { 0 },
    };
    const struct sight_catalog *catalog = packer->catalog;
    bool *used = packer->used.labels;
    for (sight_id id = catalog->labels.last; id; id--)
        used[sight_label_at(catalog, id).parent] |= used[id];
    struct sight_columns table = { .shape = shape };
    for (sight_id id = 0; id <= catalog->labels.last; id++) {
        sight_id shown = used[id] ? id : 0;
        struct sight_label label = sight_label_at(catalog, shown);
        sight_columns_add(&table,
                          (const uint64_t[]){ label.parent, sight_mark_used(packer->used.strings, label.key),
                                              sight_mark_used(packer->used.strings, label.value),
                                              sight_endpoint_of(catalog, shown) });
    }
    sight_pack_table(packer, "labels", &table);
}

void sight_pack_code(struct sight_packer *packer)
{
    pack_frames(packer);
    pack_functions(packer);
    pack_labels(packer);
}
