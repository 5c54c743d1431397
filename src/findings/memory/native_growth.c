#include "findings/memory/native_growth.h"

#include <string.h>

#include "analysis/labels.h"
#include "base/clock.h"
#include "findings/blame.h"
#include "findings/memory/sizes.h"

enum {
    LEAST_BYTES = 8000000,
    // A JIT also takes memory from malloc for what it knows of its code.
    BYTES_PER_BYTE_OF_CODE = 4,
    // Objects have small tables and structs from malloc that no reading counts.
    BYTES_PER_BYTE_OF_SLOTS = 3,
};

static const uint64_t LEAST_SPAN_NS = 700 * SIGHT_MS, LONG_SPAN_NS = 20 * SIGHT_SECOND;

// Whose memory a C method takes.
enum taker {
    TAKER_OBJECTS, // which readings count
    TAKER_VM,      // code, classes and stacks
    TAKER_EXTENSION,
    TAKERS,
};

static enum taker taker_of(const struct sight_view *view, const struct sight_slice *paging)
{
    static const char *const of_objects[] = { "String",  "Array",      "Hash",     "Set",
                                              "Integer", "Range",      "Struct",   "Enumerable",
                                              "Float",   "Enumerator", "StringIO", "Marshal" };
    static const char *const of_vm[] = { "Kernel",
                                         "BasicObject",
                                         "Module",
                                         "Class",
                                         "Regexp",
                                         "Symbol",
                                         "Thread",
                                         "Fiber",
                                         "Proc",
                                         "Binding",
                                         "RubyVM::InstructionSequence" };
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_function leaf = sight_function_at(catalog, sight_leaf_function(catalog, paging->stack));
    if (leaf.kind != SIGHT_FRAME_C_METHOD || paging->event->activity == SIGHT_ACTIVITY_GC)
        return TAKER_OBJECTS;
    const char *name = sight_string(catalog, leaf.name);
    size_t size = strcspn(name, "#.");
    for (size_t i = 0; i < SIGHT_COUNT(of_objects); i++) {
        if (strncmp(name, of_objects[i], size) == 0 && !of_objects[i][size])
            return TAKER_OBJECTS;
    }
    for (size_t i = 0; i < SIGHT_COUNT(of_vm); i++) {
        if (strncmp(name, of_vm[i], size) == 0 && !of_vm[i][size])
            return TAKER_VM;
    }
    return TAKER_EXTENSION;
}

static double figure(const struct sight_rss_reading *reading, enum sight_rss_figure which)
{
    return (double)reading->figures.bytes[which];
}

static bool is_thorough(const struct sight_rss_reading *reading)
{
    return sight_rss_knows(&reading->figures, SIGHT_RSS_OBJECT_BUFFERS) &&
           sight_rss_knows(&reading->figures, SIGHT_RSS_MALLOC_USED) ==
               sight_rss_knows(&reading->figures, SIGHT_RSS_MALLOC_FREE);
}

static double native_bytes(const struct sight_rss_reading *reading)
{
    return figure(reading, SIGHT_RSS_MALLOC_USED) + figure(reading, SIGHT_RSS_OTHER) -
           figure(reading, SIGHT_RSS_OBJECT_BUFFERS);
}

// What the process has gained from `first` to `last` that neither objects nor compiled code can account for.
static double unexplained_bytes(const struct sight_rss_reading *first, const struct sight_rss_reading *last)
{
    double code = figure(last, SIGHT_RSS_JIT) - figure(first, SIGHT_RSS_JIT);
    double slots = figure(last, SIGHT_RSS_RUBY_HEAP) - figure(first, SIGHT_RSS_RUBY_HEAP);
    double buffers = figure(last, SIGHT_RSS_OBJECT_BUFFERS) - figure(first, SIGHT_RSS_OBJECT_BUFFERS);
    return native_bytes(last) - native_bytes(first) - BYTES_PER_BYTE_OF_CODE * SIGHT_MAX(code, 0.0) -
           BYTES_PER_BYTE_OF_SLOTS * SIGHT_MAX(slots, 0.0) - SIGHT_MAX(buffers, 0.0) / 4;
}

struct levels {
    const struct sight_rss_level *items;
    size_t count;
};

// The least level from `time_ns` on, which leaves out garbage. Between two counts it is taken to move evenly.
static double floor_at(struct levels levels, uint64_t time_ns)
{
    const struct sight_rss_level *level = &levels.items[levels.count - 1];
    double least = (double)level->bytes;
    for (; level > levels.items && level[-1].time_ns >= time_ns; level--)
        least = SIGHT_MIN(least, (double)level[-1].bytes);
    if (level == levels.items || level->time_ns <= time_ns)
        return least;
    double earlier = SIGHT_MIN(least, (double)level[-1].bytes);
    return earlier + (least - earlier) * (double)(time_ns - level[-1].time_ns) /
                         (double)(level->time_ns - level[-1].time_ns);
}

// Whether they rise in each of the last three quarters of the process's life. The first may be its boot.
static bool keeps_rising(const struct sight_sizes *sizes, struct levels levels, double bytes_per_ns)
{
    uint64_t quarter_ns = (sizes->to_ns - sizes->from_ns) / 4;
    for (uint64_t quarter = 1; quarter < 4; quarter++) {
        uint64_t from_ns = sizes->from_ns + quarter * quarter_ns;
        double rise = floor_at(levels, from_ns + quarter_ns) - floor_at(levels, from_ns);
        if (rise < bytes_per_ns * (double)quarter_ns / 4)
            return false;
    }
    return true;
}

// The RSS stands still while a leak fills what a GC has freed, but the readings go on rising.
static bool readings_keep_rising(const struct sight_sizes *sizes, double bytes_per_ns)
{
    enum {
        MOST_READINGS = 64
    };
    struct sight_rss_level levels[MOST_READINGS];
    size_t count = 0;
    size_t stride = sizes->readings.count / MOST_READINGS + 1;
    for (size_t i = (sizes->readings.count - 1) % stride; i < sizes->readings.count; i += stride) {
        const struct sight_rss_reading *reading = &sizes->readings.items[i];
        if (is_thorough(reading))
            levels[count++] = (struct sight_rss_level){
                reading->time_ns, (uint64_t)SIGHT_MIN(SIGHT_MAX(native_bytes(reading), 0.0), 0x1p62)
            };
    }
    // Between two readings nothing is known, so the last quarter needs two.
    uint64_t quarter_ns = (sizes->to_ns - sizes->from_ns) / 4;
    return count > 4 && levels[count - 2].time_ns + quarter_ns >= sizes->to_ns &&
           keeps_rising(sizes, (struct levels){ levels, count }, bytes_per_ns) &&
           (double)levels[count - 1].bytes - (double)levels[count - 2].bytes >=
               bytes_per_ns * (double)(levels[count - 1].time_ns - levels[count - 2].time_ns) / 2;
}

struct span {
    const struct sight_rss_reading *first, *last;
};

// From the end of the first quarter, or as near to it as there are readings.
static struct span find_span(const struct sight_sizes *sizes)
{
    struct span span = { 0 };
    uint64_t quarter_ns = (sizes->to_ns - sizes->from_ns) / 4;
    SIGHT_EACH (reading, &sizes->readings)
        span.last = is_thorough(reading) ? reading : span.last;
    for (const struct sight_rss_reading *reading = sizes->readings.items; span.last && reading < span.last;
         reading++) {
        bool is_early = !span.first || span.first->time_ns < sizes->from_ns + quarter_ns;
        if (is_early && is_thorough(reading) &&
            reading->time_ns + SIGHT_MAX(quarter_ns, LEAST_SPAN_NS) <= span.last->time_ns)
            span.first = reading;
    }
    return span.first && span.last->time_ns >= sizes->from_ns + 2 * quarter_ns ? span : (struct span){ 0 };
}

// When the peak had risen by so much since `from_ns`.
static uint64_t time_of_rise(const struct sight_sizes *sizes, uint64_t from_ns, uint64_t bytes)
{
    SIGHT_EACH (paging, &sizes->pagings) {
        if (paging->time_ns >= from_ns && !(bytes = SIGHT_EXCESS(bytes, paging->weight)))
            return paging->time_ns;
    }
    return from_ns;
}

// Growth that comes in one step, or has ended, is no leak. In a short run only the rises of the peak show
// that, since the RSS is counted once a second.
static bool is_spread_out(const struct sight_sizes *sizes, struct span span, double bytes)
{
    uint64_t span_ns = span.last->time_ns - span.first->time_ns;
    uint64_t total = 0;
    uint64_t recent = 0; // within an eighth of the span
    uint64_t steepest = 0;
    uint64_t rises = 0;
    const struct sight_slice *oldest = NULL;
    SIGHT_EACH (paging, &sizes->pagings) {
        if (paging->time_ns - span.first->time_ns > span_ns)
            continue;
        total += paging->weight;
        recent += paging->weight;
        for (oldest = oldest ? oldest : paging; oldest->time_ns + span_ns / 8 < paging->time_ns; oldest++)
            recent -= oldest->weight;
        steepest = SIGHT_MAX(steepest, recent);
        rises += paging->weight != 0;
    }
    // An earlier spike may hide the growth from the peak.
    if (!rises || (double)total < bytes / 2 || span_ns > LONG_SPAN_NS)
        return true;
    uint64_t risen_ns = time_of_rise(sizes, span.first->time_ns, total / 20 * 19);
    uint64_t usual_gap_ns = (risen_ns - span.first->time_ns) / rises;
    uint64_t quarter_ns = (sizes->to_ns - sizes->from_ns) / 4;
    return steepest < total / 4 * 3 &&
           span.last->time_ns - risen_ns < SIGHT_MAX(quarter_ns, 4 * usual_gap_ns);
}

// A sample that fell in a fault stands for many. Where the machine does not tell, or none did, each sample
// has what the peak gained since the last.
static void weigh_pagings(const struct sight_sizes *sizes, uint64_t growth_bytes, struct sight_blame *takers,
                          struct sight_blame *endpoints)
{
    uint64_t from_ns = sizes->from_ns + (sizes->to_ns - sizes->from_ns) / 5;
    uint64_t caught = 0;
    SIGHT_EACH (paging, &sizes->pagings)
        caught += paging->time_ns >= from_ns ? paging->samples : 0;
    SIGHT_EACH (paging, &sizes->pagings) {
        if (paging->time_ns < from_ns)
            continue;
        struct sight_charge charge = {
            .group = taker_of(sizes->view, paging),
            .stack = paging->stack,
            .thread = paging->thread,
            .value = caught ? paging->samples * (growth_bytes / caught) + paging->weight / 8 : paging->weight,
        };
        sight_blame_add(takers, charge);
        if (charge.group == TAKER_EXTENSION)
            sight_blame_add(endpoints,
                            (struct sight_charge){ .group = sight_endpoint_of(&sizes->view->profile->catalog,
                                                                              paging->event->labels),
                                                   .value = charge.value });
    }
}

static bool report(const struct sight_view *view, struct sight_findings *findings,
                   struct sight_finding finding, struct sight_native_growth growth)
{
    SIGHT_EACH (other, &findings->list) {
        if (other->kind != finding.kind ||
            sight_site_method(view, other->stack) != sight_site_method(view, finding.stack))
            continue;
        struct sight_native_growth *known = other->facts;
        other->bytes += finding.bytes;
        other->bytes_per_second += finding.bytes_per_second;
        known->rss_bytes += growth.rss_bytes;
        known->processes++;
        return true;
    }
    return sight_findings_add(findings, view, finding, &growth, sizeof growth);
}

static bool blame_growth(const struct sight_sizes *sizes, struct sight_finding finding,
                         struct sight_native_growth growth, struct sight_findings *findings)
{
    struct sight_blame takers = sight_blame_start(sizes->view);
    struct sight_blame endpoints = takers;
    weigh_pagings(sizes, finding.bytes, &takers, &endpoints);
    bool whole = sight_blame_finish(&takers) && sight_blame_rank(&endpoints);
    const struct sight_charge *culprit = whole ? sight_blame_top(&takers, TAKER_EXTENSION) : NULL;
    if (culprit && culprit->value &&
        sight_blame_sum(&takers, TAKER_EXTENSION) > sight_blame_sum(&takers, TAKER_VM)) {
        finding.thread = culprit->thread;
        finding.stack = culprit->stack;
        growth.endpoint =
            endpoints.methods.items->value > endpoints.value / 2 ? endpoints.methods.items->group : 0;
        whole = report(sizes->view, findings, finding, growth);
    }
    sight_blame_deinit(&takers);
    sight_blame_deinit(&endpoints);
    return whole;
}

static bool search(const struct sight_sizes *sizes, void *findings)
{
    struct span span = find_span(sizes);
    if (!span.first)
        return true;
    uint64_t span_ns = span.last->time_ns - span.first->time_ns;
    uint64_t rss_bytes = sizes->levels.items[sizes->levels.count - 1].bytes;
    double bytes = native_bytes(span.last) - native_bytes(span.first);
    double unexplained = unexplained_bytes(span.first, span.last);
    if (unexplained < LEAST_BYTES || unexplained < bytes / 3 || unexplained < (double)rss_bytes / 20)
        return true;
    double bytes_per_ns = bytes / (double)span_ns;
    struct levels rss = { sizes->levels.items, sizes->levels.count };
    if (!(keeps_rising(sizes, rss, bytes_per_ns) && is_spread_out(sizes, span, bytes)) &&
        !readings_keep_rising(sizes, bytes_per_ns))
        return true;
    struct sight_finding finding = { .kind = SIGHT_FINDING_NATIVE_GROWTH,
                                     .bytes = (uint64_t)SIGHT_MIN(bytes, 0x1p62),
                                     .bytes_per_second = (uint64_t)SIGHT_MIN(
                                         bytes * (double)SIGHT_SECOND / (double)span_ns, 0x1p62),
                                     .metric = SIGHT_METRIC_CPU };
    struct sight_native_growth growth = {
        .span_ns = span_ns,
        .rss_bytes = rss_bytes,
        .is_from_malloc =
            figure(span.last, SIGHT_RSS_OTHER) - figure(span.first, SIGHT_RSS_OTHER) < bytes / 2,
        .processes = 1,
    };
    return blame_growth(sizes, finding, growth, findings);
}

bool sight_find_native_growth(const struct sight_view *view, struct sight_findings *findings)
{
    return sight_sizes_each(view, LEAST_BYTES, search, findings);
}
