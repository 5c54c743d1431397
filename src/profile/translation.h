// What the ids of one type in one stream are called in a profile. Ids are nearly always dense, and then a
// lookup is one load. Others go to a hash table, so that memory follows the count of ids and not their size.
#pragma once

#include "base/array.h"
#include "base/table.h"

// All zeros is an empty one.
struct sight_translation {
    SIGHT_ARRAY(sight_id) dense; // by their id; 0 where it has none
    struct sight_table sparse;
    size_t defined;
};

// False when out of memory.
bool sight_translation_define(struct sight_translation *translation, sight_id theirs, sight_id ours);
void sight_translation_deinit(struct sight_translation *translation);
sight_id sight_translate_sparse(const struct sight_translation *translation, sight_id theirs);

// For going through the profile's ids, some of which may be 0.
size_t sight_translation_count(const struct sight_translation *translation);
sight_id *sight_translation_at(struct sight_translation *translation, size_t index);

// 0 for 0, and for an id that was not defined.
static inline sight_id sight_translate(const struct sight_translation *translation, sight_id theirs)
{
    sight_id ours = theirs < translation->dense.count ? translation->dense.items[theirs] : 0;
    return ours || !theirs ? ours : sight_translate_sparse(translation, theirs);
}

static inline void sight_translation_prefetch(const struct sight_translation *translation, sight_id theirs)
{
    if (theirs < translation->dense.count)
        __builtin_prefetch(&translation->dense.items[theirs]);
}
