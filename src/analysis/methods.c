#include "analysis/methods.h"

#include "analysis/rollup.h"

struct group {
    sight_id name, file;
    uint32_t line;
    sight_id frame; // the one that stands for it
    uint64_t direct, total;
};

// Gives each frame the id of its method in `table`.
static bool group_frames(const struct sight_view *view, const struct sight_outline *outline, bool fold_blocks,
                         struct sight_table *table, sight_id *groups)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_rollup *frames = sight_roll_up(outline, NULL, (size_t)catalog->frames.last + 1);
    for (sight_id id = 1; frames && id <= catalog->frames.last; id++) {
        if (!frames[id].total)
            continue;
        struct sight_frame frame = sight_latest_frame(&view->code, id);
        const struct sight_function_facts *facts = &view->code.functions[frame.function];
        struct group key = { .name = fold_blocks ? facts->method : facts->name };
        if (view->options.lines) {
            key.file = sight_function_at(catalog, frame.function).file;
            key.line = frame.line;
        }
        groups[id] = sight_table_intern(table, &key);
        if (!groups[id])
            break;
        struct group *group = sight_table_row(table, groups[id]);
        uint64_t direct = SIGHT_MAX(frames[id].self, frames[id].own);
        if (direct > group->direct || (direct == group->direct && frames[id].total > group->total))
            *group = (struct group){ key.name, key.file, key.line, id, direct, frames[id].total };
    }
    bool grouped = frames && !table->failed;
    free(frames);
    return grouped;
}

static int compare_methods(const void *left, const void *right)
{
    const struct sight_method *a = left;
    const struct sight_method *b = right;
    if (a->self != b->self)
        return a->self > b->self ? -1 : 1;
    if (a->total != b->total)
        return a->total > b->total ? -1 : 1;
    return (a->function > b->function) - (a->function < b->function);
}

bool sight_methods_init(struct sight_methods *methods, const struct sight_view *view,
                        const struct sight_outline *outline, bool fold_blocks, struct sight_error *err)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_table table = SIGHT_TABLE(struct group, offsetof(struct group, frame));
    sight_id *groups = calloc((size_t)catalog->frames.last + 1, sizeof *groups);
    struct sight_rollup *rollups = groups && group_frames(view, outline, fold_blocks, &table, groups)
                                       ? sight_roll_up(outline, groups, (size_t)table.last + 1)
                                       : NULL;
    *methods = (struct sight_methods){
        .items = rollups ? calloc((size_t)table.last + 1, sizeof *methods->items) : NULL,
    };
    for (sight_id id = 1; rollups && methods->items && id <= table.last; id++) {
        const struct group *group = sight_table_row(&table, id);
        struct sight_frame frame = sight_latest_frame(&view->code, group->frame);
        struct sight_rollup sums = rollups[id];
        methods->items[methods->count++] = (struct sight_method){
            group->name, frame.function,    frame.line,       sums.self,          sums.own,
            sums.total,  sums.self_samples, sums.own_samples, sums.total_samples, 0
        };
    }
    free(groups);
    free(rollups);
    sight_table_deinit(&table);
    if (!methods->items)
        return sight_fail_memory(err);
    qsort(methods->items, methods->count, sizeof *methods->items, compare_methods);
    return true;
}

void sight_methods_deinit(struct sight_methods *methods)
{
    free(methods->items);
    *methods = (struct sight_methods){ 0 };
}

bool sight_method_is_application(const struct sight_view *view, const struct sight_method *method)
{
    return view->code.functions[method->function].owner == SIGHT_OWNER_APPLICATION;
}

uint64_t sight_method_value(const struct sight_view *view, const struct sight_method *method,
                            uint64_t *samples)
{
    bool application = sight_method_is_application(view, method);
    if (samples)
        *samples = application ? method->own_samples : method->self_samples;
    return application ? method->own : method->self;
}
