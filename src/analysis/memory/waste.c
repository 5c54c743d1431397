#include "analysis/memory/waste.h"

enum {
    LEAST_BYTES = 48000000
};

static const double LEAST_SHARE = 0.3;

uint64_t sight_wasted_bytes(const struct sight_rss_figures *figures, enum sight_waste_kind kind)
{
    const uint64_t *bytes = figures->bytes;
    if (kind == SIGHT_WASTE_SHARING)
        return SIGHT_EXCESS(bytes[SIGHT_RSS_INHERITED], bytes[SIGHT_RSS_STILL_INHERITED]);
    if (kind == SIGHT_WASTE_MALLOC)
        return bytes[SIGHT_RSS_MALLOC_FREE];
    return sight_rss_knows(figures, SIGHT_RSS_OBJECT_SLOTS)
               ? SIGHT_EXCESS(bytes[SIGHT_RSS_RUBY_HEAP], bytes[SIGHT_RSS_OBJECT_SLOTS])
               : 0;
}

struct sight_waste sight_waste_of(const struct sight_rss_readings *readings, enum sight_waste_kind kind)
{
    struct sight_waste waste = { 0 };
    SIGHT_EACH (reading, readings) {
        const struct sight_rss_figures *figures = &reading->figures;
        bool is_last =
            reading + 1 == readings->items + readings->count || reading[1].process != reading->process;
        uint64_t bytes = sight_wasted_bytes(figures, kind);
        uint64_t rss_bytes = sight_rss_total(figures);
        if (!is_last || bytes < LEAST_BYTES || (double)bytes < LEAST_SHARE * (double)rss_bytes)
            continue;
        waste.processes++;
        waste.bytes += bytes;
        waste.of_bytes += kind == SIGHT_WASTE_SHARING ? figures->bytes[SIGHT_RSS_INHERITED] : rss_bytes;
        if (!waste.worst || bytes > sight_wasted_bytes(&waste.worst->figures, kind))
            waste.worst = reading;
    }
    return waste;
}
