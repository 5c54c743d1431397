#include "report/libraries.h"

#include <string.h>

#include "analysis/rollup.h"
#include "base/text.h"
#include "base/words.h"
#include "report/values.h"

enum {
    SHOWN_MAX = 5,
    SHOWN_PERCENT_MIN = 1,
    WORTH_TELLING_PERCENT = 5,
};

enum kind {
    KIND_GEM,
    KIND_LIBRARY,
    KIND_APPLICATION,
    KIND_RUBY,
    KIND_KERNEL,
};

static const char *const KIND_NAMES[] = { "gem", "library", "application", "ruby", "kernel" };

struct row {
    sight_id name; // a string: a gem, a library's path, or 0
    uint32_t kind;
    uint64_t self, total;
};

struct shares {
    struct sight_table rows;
    uint64_t sum;
};

// The VM is libruby, or an executable such as ruby3.1.
static bool is_vm(const char *path)
{
    const char *name = sight_base_name(path);
    return strncmp(name, "libruby", 7) == 0 || (strncmp(name, "ruby", 4) == 0 && !strstr(name, ".so"));
}

static struct row key_of(const struct sight_view *view, sight_id id)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_function function = sight_function_at(catalog, id);
    struct row key = { .kind = KIND_RUBY };
    if (function.kind == SIGHT_FRAME_KERNEL)
        key.kind = KIND_KERNEL;
    else if (view->code.functions[id].gem)
        key = (struct row){ .name = view->code.functions[id].gem, .kind = KIND_GEM };
    else if (view->code.functions[id].owner == SIGHT_OWNER_APPLICATION)
        key.kind = KIND_APPLICATION;
    else if (function.library && !is_vm(sight_string(catalog, function.library)))
        key = (struct row){ .name = function.library, .kind = KIND_LIBRARY };
    return key;
}

sight_id sight_library_row(const struct sight_view *view, struct sight_table *rows, sight_id function)
{
    struct row key = key_of(view, function);
    return sight_function_at(&view->profile->catalog, function).kind == SIGHT_FRAME_MARKER
               ? 0
               : sight_table_intern(rows, &key);
}

struct sight_table sight_libraries_start(void)
{
    return SIGHT_TABLE(struct row, offsetof(struct row, self));
}

static bool add_stacks(const struct sight_view *view, const struct sight_outline *outline,
                       const sight_id *row_ids, struct sight_table *rows)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id *groups = calloc((size_t)catalog->frames.last + 1, sizeof *groups);
    for (sight_id id = 1; groups && id <= catalog->frames.last; id++)
        groups[id] = row_ids[sight_frame_at(catalog, id).function];
    struct sight_rollup *sums = groups ? sight_roll_up(outline, groups, (size_t)rows->last + 1) : NULL;
    for (sight_id id = 1; sums && id <= rows->last; id++) {
        struct row *row = sight_table_row(rows, id);
        row->self = sums[id].self;
        row->total = sums[id].total;
    }
    bool added = sums != NULL;
    free(groups);
    free(sums);
    return added;
}

static int by_share(const void *left, const void *right)
{
    const struct row *a = left;
    const struct row *b = right;
    if (a->self != b->self)
        return a->self < b->self ? 1 : -1;
    if (a->total != b->total)
        return a->total < b->total ? 1 : -1;
    return a->name != b->name ? (a->name > b->name ? 1 : -1) : (int)a->kind - (int)b->kind;
}

// The rows end up sorted, and can no longer be searched. The table's deinit is due either way.
static bool divide(const struct sight_view *view, const struct sight_outline *outline, struct shares *shares)
{
    *shares = (struct shares){ .rows = sight_libraries_start() };
    sight_id functions = view->profile->catalog.functions.last;
    sight_id *row_ids = calloc((size_t)functions + 1, sizeof *row_ids);
    bool divided = row_ids != NULL;
    for (sight_id id = 1; divided && id <= functions; id++)
        row_ids[id] = sight_library_row(view, &shares->rows, id);
    if (divided && shares->rows.last) {
        divided = add_stacks(view, outline, row_ids, &shares->rows);
        qsort(sight_table_row(&shares->rows, 1), shares->rows.last, sizeof(struct row), by_share);
    }
    shares->sum = outline->sum;
    free(row_ids);
    return divided && !shares->rows.failed;
}

static const char *name_of(const struct sight_view *view, const struct row *row)
{
    return row->name ? sight_base_name(sight_string(&view->profile->catalog, row->name))
                     : KIND_NAMES[row->kind];
}

static bool reaches(const struct shares *shares, const struct row *row, unsigned percent)
{
    return row->self && (double)row->self * 100 >= (double)shares->sum * percent;
}

void sight_libraries_text(const struct sight_view *view, const struct sight_outline *outline,
                          struct sight_buffer *out)
{
    struct shares shares;
    out->failed |= !divide(view, outline, &shares);
    sight_id shown = SIGHT_MIN(shares.rows.last, (sight_id)SHOWN_MAX);
    bool worth_telling = false;
    for (sight_id id = 1; id <= shown; id++) {
        const struct row *row = sight_table_row(&shares.rows, id);
        worth_telling |= row->name && reaches(&shares, row, WORTH_TELLING_PERCENT);
    }
    for (sight_id id = 1; worth_telling && id <= shown; id++) {
        const struct row *row = sight_table_row(&shares.rows, id);
        if (!reaches(&shares, row, SHOWN_PERCENT_MIN))
            break;
        sight_buffer_text(out, id == 1 ? "By gem or library: " : ", ");
        sight_text_printable(out, name_of(view, row));
        sight_buffer_printf(out, " %s",
                            sight_amount_percent((double)row->self, (double)shares.sum, false).text);
    }
    if (worth_telling)
        sight_buffer_byte(out, '\n');
    sight_table_deinit(&shares.rows);
}

void sight_library_name_json(const struct sight_view *view, const struct sight_table *rows, sight_id id,
                             struct sight_json *json)
{
    const struct row *row = sight_table_row(rows, id);
    sight_json_string(json, "name", name_of(view, row));
    sight_json_string(json, "kind", KIND_NAMES[row->kind]);
}

void sight_libraries_json(const struct sight_view *view, const struct sight_outline *outline,
                          struct sight_json *json)
{
    struct shares shares;
    json->out->failed |= !divide(view, outline, &shares);
    sight_json_array(json, "libraries");
    for (sight_id id = 1; id <= shares.rows.last; id++) {
        const struct row *row = sight_table_row(&shares.rows, id);
        if (!row->total)
            continue;
        sight_json_object(json, NULL);
        sight_library_name_json(view, &shares.rows, id, json);
        sight_json_string(json, "path",
                          row->kind == KIND_LIBRARY ? sight_string(&view->profile->catalog, row->name)
                                                    : NULL);
        sight_json_value(json, "self", view->options.metric, row->self);
        sight_json_value(json, "total", view->options.metric, row->total);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_table_deinit(&shares.rows);
}
