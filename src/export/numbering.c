#include "export/numbering.h"

bool sight_numbering_init(struct sight_numbering *numbering, const struct sight_table *table)
{
    *numbering = (struct sight_numbering){
        .numbers = calloc((size_t)table->last + 1, sizeof(sight_id)),
        .ids = calloc((size_t)table->last + 1, sizeof(sight_id)),
    };
    return numbering->numbers && numbering->ids;
}

void sight_numbering_deinit(struct sight_numbering *numbering)
{
    free(numbering->numbers);
    free(numbering->ids);
    *numbering = (struct sight_numbering){ 0 };
}

void sight_numbering_keep(struct sight_numbering *numbering, sight_id last)
{
    for (; numbering->last > last; numbering->last--)
        numbering->numbers[numbering->ids[numbering->last]] = 0;
}

sight_id sight_path_trace(struct sight_path *path, const struct sight_catalog *catalog, sight_id stack,
                          const struct sight_numbering *known)
{
    path->stacks.count = 0;
    for (; stack && !(known && known->numbers[stack]); stack = sight_stack_at(catalog, stack).parent)
        path->failed |= !SIGHT_PUSH(&path->stacks, stack);
    return stack;
}
