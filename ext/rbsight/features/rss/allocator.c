#include "features/rss/allocator.h"

#include <dlfcn.h>
#include <stddef.h>

#include "base/array.h"

static int (*mallctl)(const char *name, void *value, size_t *size, void *new_value, size_t new_size);

// As struct mallinfo2, which older C libraries lack.
static struct glibc_totals {
    size_t others[7], used_bytes, rest[2];
} (*mallinfo2)(void);

static bool comes_with_malloc(void *function)
{
    Dl_info own;
    Dl_info mallocs;
    return function && dladdr(function, &own) && dladdr(dlsym(RTLD_DEFAULT, "malloc"), &mallocs) &&
           own.dli_fbase == mallocs.dli_fbase;
}

enum sight_allocator sight_allocator_find(void)
{
    void *control = dlsym(RTLD_DEFAULT, "mallctl");
    if (comes_with_malloc(control)) {
        mallctl = control;
        return SIGHT_ALLOCATOR_JEMALLOC;
    }
    mallinfo2 = dlsym(RTLD_DEFAULT, "mallinfo2");
    return comes_with_malloc(dlsym(RTLD_DEFAULT, "gnu_get_libc_version")) ? SIGHT_ALLOCATOR_GLIBC
                                                                          : SIGHT_ALLOCATOR_UNKNOWN;
}

const char *sight_allocator_name(enum sight_allocator allocator)
{
    static const char *const names[] = { NULL, "glibc", "jemalloc" };
    return names[allocator];
}

uint64_t sight_glibc_used_bytes(void)
{
    return mallinfo2 ? mallinfo2().used_bytes : 0;
}

static bool read_statistic(const char *name, size_t *value)
{
    size_t size = sizeof *value;
    return mallctl(name, value, &size, NULL, 0) == 0;
}

// A new epoch adds up counters, under one short lock after another. Both figures include pages that the
// program has never touched, so they are cut to what is resident and has no other owner.
void sight_jemalloc_claim(struct sight_rss_figures *figures)
{
    uint64_t epoch = 1;
    size_t allocated;
    size_t resident;
    if (mallctl("epoch", NULL, NULL, &epoch, sizeof epoch) != 0 ||
        !read_statistic("stats.allocated", &allocated) || !read_statistic("stats.resident", &resident))
        return;
    uint64_t total = SIGHT_MIN((uint64_t)resident, figures->bytes[SIGHT_RSS_OTHER]);
    uint64_t used = SIGHT_MIN((uint64_t)allocated, total);
    sight_rss_set(figures, SIGHT_RSS_MALLOC_USED, used);
    sight_rss_set(figures, SIGHT_RSS_MALLOC_FREE, total - used);
    figures->bytes[SIGHT_RSS_OTHER] -= total;
}
