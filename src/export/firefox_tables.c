#include "export/firefox_tables.h"

struct frame {
    sight_id function; // its number
    uint32_t line;
    uint32_t category;
};

struct tinted {
    sight_id stack;
    uint32_t category;
    sight_id row;
};

void sight_firefox_write_categories(struct sight_json *json)
{
    // Readers leave a category called "Idle" out of their totals.
    static const char *const categories[SIGHT_FIREFOX_CATEGORIES][2] = {
        [SIGHT_FIREFOX_OTHER] = { "Other", "grey" },
        [SIGHT_FIREFOX_APPLICATION] = { "Application", "green" },
        [SIGHT_FIREFOX_GEM] = { "Gems", "lightblue" },
        [SIGHT_FIREFOX_RUBY] = { "Ruby", "yellow" },
        [SIGHT_FIREFOX_NATIVE] = { "Native", "brown" },
        [SIGHT_FIREFOX_KERNEL] = { "Kernel", "magenta" },
        [SIGHT_FIREFOX_GC] = { "GC", "orange" },
        [SIGHT_FIREFOX_GVL] = { "GVL", "red" },
        [SIGHT_FIREFOX_LOCK] = { "Lock", "purple" },
        [SIGHT_FIREFOX_IO] = { "I/O", "blue" },
        [SIGHT_FIREFOX_IDLE] = { "Waiting for work", "darkgrey" },
        [SIGHT_FIREFOX_STARVED] = { "Waiting for a CPU", "lightred" },
    };
    sight_json_array(json, "categories");
    for (size_t i = 0; i < SIGHT_FIREFOX_CATEGORIES; i++) {
        sight_json_object(json, NULL);
        sight_json_string(json, "name", categories[i][0]);
        sight_json_string(json, "color", categories[i][1]);
        sight_json_raw(json, "subcategories", "[\"Other\"]");
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

enum sight_firefox_category sight_firefox_state_category(enum sight_state state)
{
    static const enum sight_firefox_category categories[SIGHT_STATES] = {
        [SIGHT_STATE_NATIVE] = SIGHT_FIREFOX_NATIVE,   [SIGHT_STATE_GC] = SIGHT_FIREFOX_GC,
        [SIGHT_STATE_GVL] = SIGHT_FIREFOX_GVL,         [SIGHT_STATE_LOCK] = SIGHT_FIREFOX_LOCK,
        [SIGHT_STATE_IO] = SIGHT_FIREFOX_IO,           [SIGHT_STATE_IDLE] = SIGHT_FIREFOX_IDLE,
        [SIGHT_STATE_STARVED] = SIGHT_FIREFOX_STARVED,
    };
    return categories[state];
}

static enum sight_firefox_category function_category(const struct sight_view *view, sight_id function)
{
    static const enum sight_firefox_category categories[SIGHT_OWNERS] = {
        [SIGHT_OWNER_RUBY] = SIGHT_FIREFOX_RUBY,
        [SIGHT_OWNER_APPLICATION] = SIGHT_FIREFOX_APPLICATION,
        [SIGHT_OWNER_GEM] = SIGHT_FIREFOX_GEM,
        [SIGHT_OWNER_NATIVE] = SIGHT_FIREFOX_NATIVE,
    };
    bool kernel = sight_function_at(&view->profile->catalog, function).kind == SIGHT_FRAME_KERNEL;
    return kernel ? SIGHT_FIREFOX_KERNEL : categories[view->code.functions[function].owner];
}

bool sight_firefox_tables_init(struct sight_firefox_tables *tables, const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    *tables = (struct sight_firefox_tables){
        .view = view,
        .tinted = SIGHT_TABLE(struct tinted, offsetof(struct tinted, row)),
        .frames = SIGHT_SET(struct frame),
        .prefix_rows = calloc((size_t)catalog->stacks.last + 1, sizeof(sight_id)),
        .categories = calloc((size_t)catalog->functions.last + 1, sizeof *tables->categories),
    };
    for (sight_id id = 1; tables->categories && id <= catalog->functions.last; id++)
        tables->categories[id] = (uint8_t)function_category(view, id);
    return tables->prefix_rows && tables->categories &&
           sight_numbering_init(&tables->functions, &catalog->functions) &&
           sight_numbering_init(&tables->prefixes, &catalog->stacks) && sight_catalog_init(&tables->strings);
}

void sight_firefox_tables_deinit(struct sight_firefox_tables *tables)
{
    SIGHT_FREE(&tables->stacks);
    sight_table_deinit(&tables->tinted);
    sight_table_deinit(&tables->frames);
    sight_numbering_deinit(&tables->functions);
    sight_numbering_deinit(&tables->prefixes);
    free(tables->prefix_rows);
    free(tables->categories);
    sight_catalog_deinit(&tables->strings);
    SIGHT_FREE(&tables->path.stacks);
}

uint32_t sight_firefox_string(struct sight_firefox_tables *tables, const char *text)
{
    return sight_intern_string(&tables->strings, text);
}

// The parent has its row already.
static sight_id add_row(struct sight_firefox_tables *tables, sight_id id,
                        enum sight_firefox_category category)
{
    struct sight_stack stack = sight_stack_at(&tables->view->profile->catalog, id);
    struct sight_firefox_stack row = { tables->prefix_rows[stack.parent], stack.frame, category };
    tables->failed |= !SIGHT_PUSH(&tables->stacks, row);
    return (sight_id)tables->stacks.count;
}

static sight_id tinted_row(struct sight_firefox_tables *tables, sight_id stack,
                           enum sight_firefox_category category)
{
    struct tinted *tinted = sight_table_upsert(&tables->tinted, &(struct tinted){ stack, category, 0 });
    if (tinted && !tinted->row)
        tinted->row = add_row(tables, stack, category);
    return tinted ? tinted->row : 0;
}

uint32_t sight_firefox_stack(struct sight_firefox_tables *tables, sight_id stack, enum sight_state state)
{
    const struct sight_catalog *catalog = &tables->view->profile->catalog;
    enum sight_firefox_category category = sight_firefox_state_category(state);
    sight_path_trace(&tables->path, catalog, category ? sight_stack_at(catalog, stack).parent : stack,
                     &tables->prefixes);
    for (size_t i = tables->path.stacks.count; i--;) {
        sight_id prefix = tables->path.stacks.items[i];
        sight_number(&tables->prefixes, prefix);
        tables->prefix_rows[prefix] = add_row(tables, prefix, SIGHT_FIREFOX_OTHER);
    }
    return (category ? tinted_row(tables, stack, category) : tables->prefix_rows[stack]) - 1;
}

void sight_firefox_prefetch(const struct sight_firefox_tables *tables, sight_id stack)
{
    __builtin_prefetch(sight_table_row(&tables->view->profile->catalog.stacks, stack));
    __builtin_prefetch(&tables->prefixes.numbers[stack]);
    __builtin_prefetch(&tables->prefix_rows[stack]);
}

// Replaces the catalog's frames with rows, a batch at a time so that the lookups wait for memory together.
static void number_frames(struct sight_firefox_tables *tables, struct sight_firefox_stack *stacks,
                          size_t count)
{
    struct frame keys[SIGHT_TABLE_BATCH] = { 0 };
    for (size_t i = 0; i < count; i++) {
        struct sight_frame frame = sight_frame_at(&tables->view->profile->catalog, stacks[i].frame);
        keys[i] = (struct frame){ frame.function, frame.line, stacks[i].category };
    }
    for (size_t i = 0; i < count; i++) {
        keys[i].category = keys[i].category ? keys[i].category : tables->categories[keys[i].function];
        keys[i].function =
            sight_number(&tables->functions, tables->view->code.functions[keys[i].function].twin);
    }
    sight_table_prefetch(&tables->frames, keys, sizeof *keys, count);
    for (size_t i = 0; i < count; i++)
        stacks[i].frame = sight_table_intern(&tables->frames, &keys[i]);
}

static void write_constant(struct sight_json *json, const char *column, const char *value, size_t length)
{
    sight_json_array(json, column);
    for (size_t i = 0; i < length; i++)
        sight_json_raw(json, NULL, value);
    sight_json_end_array(json);
}

static void write_or_null(struct sight_json *json, bool known, uint32_t value)
{
    if (known)
        sight_json_uint(json, NULL, value);
    else
        sight_json_null(json, NULL);
}

// One 32-bit field of each row, less `base`; null where that would be negative.
static void write_column(struct sight_json *json, const char *column, const struct sight_table *table,
                         size_t offset, uint32_t base)
{
    sight_json_array(json, column);
    for (sight_id id = 1; id <= table->last; id++) {
        uint32_t value = ((const uint32_t *)sight_table_row(table, id))[offset / sizeof value];
        write_or_null(json, value >= base, value - base);
    }
    sight_json_end_array(json);
}

static void write_frames(const struct sight_table *frames, struct sight_json *json)
{
    sight_json_object(json, "frameTable");
    write_column(json, "func", frames, offsetof(struct frame, function), 1);
    write_column(json, "category", frames, offsetof(struct frame, category), 0);
    sight_json_array(json, "line");
    for (sight_id id = 1; id <= frames->last; id++) {
        const struct frame *frame = sight_table_row(frames, id);
        write_or_null(json, frame->line != 0, frame->line);
    }
    sight_json_end_array(json);
    write_constant(json, "column", "null", frames->last);
    write_constant(json, "subcategory", "0", frames->last);
    write_constant(json, "address", "-1", frames->last);
    write_constant(json, "inlineDepth", "0", frames->last);
    write_constant(json, "nativeSymbol", "null", frames->last);
    write_constant(json, "innerWindowID", "0", frames->last);
    sight_json_uint(json, "length", frames->last);
    sight_json_end_object(json);
}

enum function_column {
    FUNCTION_NAME,
    FUNCTION_FILE,
    FUNCTION_LINE,
    FUNCTION_IS_RUBY,
    FUNCTION_COLUMNS,
};

static void write_function_cell(struct sight_firefox_tables *tables, struct sight_json *json, sight_id id,
                                enum function_column column)
{
    const struct sight_catalog *catalog = &tables->view->profile->catalog;
    struct sight_function function = sight_named_function(&tables->view->code, id);
    sight_id file = function.file ? function.file : function.library;
    if (column == FUNCTION_NAME)
        sight_json_uint(json, NULL, sight_firefox_string(tables, sight_string(catalog, function.name)));
    else if (column == FUNCTION_FILE)
        write_or_null(json, file != 0, sight_firefox_string(tables, sight_string(catalog, file)));
    else if (column == FUNCTION_LINE)
        write_or_null(json, function.first_line != 0, function.first_line);
    else
        sight_json_bool(json, NULL,
                        function.kind != SIGHT_FRAME_NATIVE && function.kind != SIGHT_FRAME_KERNEL);
}

static void write_functions(struct sight_firefox_tables *tables, struct sight_json *json)
{
    // Ruby passes for JavaScript, which gives the reader a switch that hides the native frames.
    static const char *const names[FUNCTION_COLUMNS] = { "name", "fileName", "lineNumber", "isJS" };
    size_t length = tables->functions.last;
    sight_json_object(json, "funcTable");
    for (enum function_column column = 0; column < FUNCTION_COLUMNS; column++) {
        sight_json_array(json, names[column]);
        for (sight_id number = 1; number <= length; number++)
            write_function_cell(tables, json, tables->functions.ids[number], column);
        sight_json_end_array(json);
    }
    write_constant(json, "columnNumber", "null", length);
    write_constant(json, "relevantForJS", "false", length);
    write_constant(json, "resource", "-1", length);
    sight_json_uint(json, "length", length);
    sight_json_end_object(json);
}

bool sight_firefox_tables_flush(struct sight_firefox_tables *tables, struct sight_json *json)
{
    for (size_t i = 0; i < tables->stacks.count; i += SIGHT_TABLE_BATCH)
        number_frames(tables, &tables->stacks.items[i],
                      SIGHT_MIN(tables->stacks.count - i, (size_t)SIGHT_TABLE_BATCH));
    sight_json_object(json, "stackTable");
    sight_json_array(json, "frame");
    SIGHT_EACH (stack, &tables->stacks)
        sight_json_uint(json, NULL, stack->frame - 1);
    sight_json_end_array(json);
    sight_json_array(json, "prefix");
    SIGHT_EACH (stack, &tables->stacks)
        write_or_null(json, stack->parent != 0, stack->parent - 1);
    sight_json_end_array(json);
    sight_json_uint(json, "length", tables->stacks.count);
    sight_json_end_object(json);
    write_frames(&tables->frames, json);
    write_functions(tables, json);
    sight_json_raw(json, "resourceTable", "{\"lib\":[],\"name\":[],\"host\":[],\"type\":[],\"length\":0}");
    sight_json_raw(json, "nativeSymbols",
                   "{\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[],\"length\":0}");
    sight_json_array(json, "stringArray");
    for (sight_id id = 0; id <= tables->strings.strings.last; id++)
        sight_json_string(json, NULL, sight_string(&tables->strings, id));
    sight_json_end_array(json);

    bool failed = tables->failed || tables->tinted.failed || tables->frames.failed || tables->path.failed ||
                  sight_catalog_failed(&tables->strings);
    tables->stacks.count = 0;
    sight_table_deinit(&tables->tinted);
    sight_table_deinit(&tables->frames);
    sight_numbering_keep(&tables->functions, 0);
    sight_numbering_keep(&tables->prefixes, 0);
    sight_catalog_deinit(&tables->strings);
    return sight_catalog_init(&tables->strings) && !failed;
}
