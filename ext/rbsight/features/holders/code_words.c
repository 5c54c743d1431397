#include "features/holders/code_words.h"

#include "features/holders/ruby_internals.h"
#include "features/holders/variables.h"
#include "os/helper/forked_job.h"

struct scan {
    struct sight_table *words;
    VALUE iseq;
};

// It takes every word for an operand. One that is not may only let a name through that it happens to equal.
static void scan_instructions(void *data)
{
    const struct scan *scan = data;
    const struct sight_layout *layout = &sight_shared.layout;
    uintptr_t body = sight_load_word(scan->iseq, layout->iseq.body);
    const VALUE *words = body ? (const VALUE *)sight_load_word(body, layout->iseq.encoded) : NULL;
    for (uint32_t i = 0; words && i < *(const uint32_t *)(body + (uintptr_t)layout->iseq.size); i++) {
        if (RB_STATIC_SYM_P(words[i]))
            sight_table_intern(scan->words, &(ID){ words[i] >> RUBY_SPECIAL_SHIFT });
        else if (words[i] <= UINT32_MAX && (rb_is_instance_id(words[i]) || rb_is_class_id(words[i])))
            sight_table_intern(scan->words, &words[i]);
    }
}

static int scan_page(void *start, void *end, size_t stride, void *words)
{
    for (VALUE object = (VALUE)start; object < (VALUE)end; object += stride) {
        if (RB_BUILTIN_TYPE(object) == RUBY_T_IMEMO && strcmp(sight_internal_name(object), "iseq") == 0)
            sight_forked_job_try(scan_instructions, &(struct scan){ words, object });
    }
    return 0;
}

void sight_code_words_init(struct sight_table *words)
{
    *words = SIGHT_SET(ID);
    rb_objspace_each_objects(scan_page, words);
}
