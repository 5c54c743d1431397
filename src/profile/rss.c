#include "profile/rss.h"

#define NAMED(name)         \
    {                       \
        name, name "_bytes" \
    }

static const struct {
    const char *figure, *counter;
} names[SIGHT_RSS_FIGURES] = {
    [SIGHT_RSS_RUBY_HEAP] = NAMED("ruby_heap"),
    [SIGHT_RSS_MALLOC_USED] = NAMED("malloc_used"),
    [SIGHT_RSS_MALLOC_FREE] = NAMED("malloc_free"),
    [SIGHT_RSS_JIT] = NAMED("jit"),
    [SIGHT_RSS_FILES] = NAMED("files"),
    [SIGHT_RSS_PROFILER] = NAMED("profiler"),
    [SIGHT_RSS_OTHER] = NAMED("other"),
    [SIGHT_RSS_SHARED] = NAMED("shared"),
    [SIGHT_RSS_INHERITED] = NAMED("inherited"),
    [SIGHT_RSS_STILL_INHERITED] = NAMED("still_inherited"),
    [SIGHT_RSS_OBJECT_SLOTS] = NAMED("object_slot"),
    [SIGHT_RSS_OBJECT_BUFFERS] = NAMED("object_buffer"),
};

const char *sight_rss_figure_name(enum sight_rss_figure figure)
{
    return names[figure].figure;
}

const char *sight_rss_counter_name(enum sight_rss_figure figure)
{
    return names[figure].counter;
}

uint64_t sight_rss_total(const struct sight_rss_figures *figures)
{
    uint64_t total = 0;
    for (enum sight_rss_figure part = 0; part < SIGHT_RSS_PARTS; part++)
        total += figures->bytes[part];
    return total;
}
