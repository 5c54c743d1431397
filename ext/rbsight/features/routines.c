// A linker keeps each source file's code together, so two exported functions bound it even in a stripped
// Ruby. Where link-time optimisation has scattered it, the bounds fail their checks and nothing is told.
#include "features/routines.h"

#include <dlfcn.h>

#include "capture/shared.h"
#include "profile/event.h"

enum {
    MOST_BYTES = 96 << 10
};

#ifdef __GLIBC__
// A Ruby that was built for an old glibc calls this version of it, which has code of its own.
static const char old_memcpy[] = "memcpy";
#endif

static struct routine {
    const char *name;
    const char *first, *within, *last; // symbols, in that order; the last two are NULL for one function
    size_t size;
    uintptr_t start;
} routines[] = {
    { SIGHT_ROUTINE_MATCH, "onig_vsnprintf_with_pattern", "onig_match", "onig_scan", 0, 0 }, // regexec.c
    { SIGHT_ROUTINE_REGEXP, "onig_bbuf_init", "onig_compile", "onig_new", 0, 0 },            // regcomp.c
    { SIGHT_ROUTINE_REGEXP, "onig_null_warn", "onig_node_free", "onig_copy_syntax", 0, 0 },  // regparse.c
    // enc/unicode.c, for the flag i
    { SIGHT_ROUTINE_REGEXP, "onigenc_unicode_apply_all_case_fold",
      "onigenc_unicode_get_case_fold_codes_by_str", "onigenc_unicode_case_map", 0, 0 },
#ifdef __GLIBC__
    // dlsym gives the variant for this processor, whose loops for large sizes follow its entry.
    { SIGHT_ROUTINE_COPY, "memmove", NULL, NULL, 2048, 0 },
    { SIGHT_ROUTINE_COPY, old_memcpy, NULL, NULL, 2048, 0 },
    { SIGHT_ROUTINE_COPY, "memset", NULL, NULL, 512, 0 }, // Ruby 4.0 clears a String before it fills it
#endif
    { SIGHT_ROUTINE_PROTECT, "mprotect", NULL, NULL, 32, 0 },
};

static uintptr_t address_of(const char *symbol)
{
#ifdef __GLIBC__
    if (symbol == old_memcpy)
        return (uintptr_t)dlvsym(RTLD_DEFAULT, symbol, "GLIBC_2.2.5");
#endif
    return (uintptr_t)dlsym(RTLD_DEFAULT, symbol);
}

static void locate(struct routine *routine)
{
    uintptr_t start = address_of(routine->first);
    if (routine->last) {
        routine->size = address_of(routine->last) - start;
        if (routine->size > MOST_BYTES || address_of(routine->within) - start >= routine->size)
            return;
    }
    routine->start = start;
}

void sight_routines_prepare(void)
{
    static bool prepared;
    if (prepared)
        return;
    prepared = true;
    for (size_t i = 0; i < SIGHT_COUNT(routines); i++)
        locate(&routines[i]);
    // YJIT was an experiment in Ruby 3.1.
    sight_shared.offers_yjit =
        SIGHT_HAS_GVL_HOOKS &&
        rb_const_defined_at(rb_const_get(rb_cObject, rb_intern("RubyVM")), rb_intern("YJIT"));
}

const char *sight_routine_at(uintptr_t pc)
{
    for (size_t i = 0; i < SIGHT_COUNT(routines); i++) {
        if (routines[i].start && pc - routines[i].start < routines[i].size)
            return routines[i].name;
    }
    return NULL;
}
