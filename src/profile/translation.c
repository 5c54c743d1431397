#include "profile/translation.h"

#include <string.h>

enum {
    DENSE_ROOM_PER_ID = 16
};

struct pair {
    sight_id theirs, ours;
};

static bool define_sparse(struct sight_translation *translation, sight_id theirs, sight_id ours)
{
    if (!translation->sparse.row_size)
        translation->sparse = SIGHT_TABLE(struct pair, sizeof theirs);
    struct pair *pair = sight_table_upsert(&translation->sparse, &theirs);
    if (pair)
        pair->ours = ours;
    return pair != NULL;
}

bool sight_translation_define(struct sight_translation *translation, sight_id theirs, sight_id ours)
{
    if (!theirs)
        return true;
    if (theirs / DENSE_ROOM_PER_ID > translation->defined++)
        return define_sparse(translation, theirs, ours);
    size_t count = translation->dense.count;
    if (theirs >= count) {
        if (!SIGHT_RESERVE(&translation->dense, (size_t)theirs + 1))
            return false;
        memset(translation->dense.items + count, 0, (theirs - count) * sizeof(sight_id));
        translation->dense.count = (size_t)theirs + 1;
    }
    translation->dense.items[theirs] = ours;
    return true;
}

void sight_translation_deinit(struct sight_translation *translation)
{
    SIGHT_FREE(&translation->dense);
    sight_table_deinit(&translation->sparse);
}

sight_id sight_translate_sparse(const struct sight_translation *translation, sight_id theirs)
{
    sight_id row = sight_table_find(&translation->sparse, &theirs);
    return row ? ((const struct pair *)sight_table_row(&translation->sparse, row))->ours : 0;
}

size_t sight_translation_count(const struct sight_translation *translation)
{
    return translation->dense.count + translation->sparse.last;
}

sight_id *sight_translation_at(struct sight_translation *translation, size_t index)
{
    if (index < translation->dense.count)
        return &translation->dense.items[index];
    return &((struct pair *)sight_table_row(&translation->sparse,
                                            (sight_id)(index - translation->dense.count + 1)))
                ->ours;
}
