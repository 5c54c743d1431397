#include "findings/memory/memory_spike.h"

#include <string.h>

#include "analysis/labels.h"
#include "base/clock.h"
#include "findings/blame.h"
#include "findings/memory/sizes.h"
#include "profile/step.h"

enum {
    LEAST_BYTES = 48000000,
    // Ruby lets about so much garbage pile up between GCs, so a lesser rise that stays proves nothing.
    LEAST_UNCONFIRMED_BYTES = 150000000,
};

static const uint64_t LONGEST_LULL_NS = SIGHT_SECOND, LONGEST_EXIT_NS = 400 * SIGHT_MS;
static const double LEAST_CULPRIT_SHARE = 0.7, MOST_STRAY_SHARE = 0.02;

// Samples that raised the peak one after another.
struct rise {
    const struct sight_slice *first, *last;
    uint64_t bytes;
    sight_id thread; // that took most of it
};

// An application method that was on the stack during the rise.
struct suspect {
    sight_id method;
    sight_id site;  // of its outermost frame, at the largest of its samples
    sight_id stack; // of that sample
    uint64_t bytes, largest;
    uint64_t from_ns, to_ns; // its first and last sample on the rise's thread
    size_t depth;
    const struct sight_slice *counted;
};

// All but the memory that malloc and Ruby's heap have free.
static uint64_t needed_bytes(const struct sight_rss_figures *figures)
{
    const uint64_t *bytes = figures->bytes;
    uint64_t slots =
        sight_rss_knows(figures, SIGHT_RSS_OBJECT_SLOTS) ? bytes[SIGHT_RSS_OBJECT_SLOTS] : UINT64_MAX;
    return sight_rss_total(figures) - bytes[SIGHT_RSS_MALLOC_FREE] -
           SIGHT_EXCESS(bytes[SIGHT_RSS_RUBY_HEAP], slots);
}

// The least that the process is known to have needed after `time_ns`.
static uint64_t least_after(const struct sight_sizes *sizes, uint64_t time_ns)
{
    uint64_t least = sizes->peak_bytes;
    SIGHT_EACH (level, &sizes->levels)
        least = level->time_ns > time_ns ? SIGHT_MIN(least, level->bytes) : least;
    SIGHT_EACH (reading, &sizes->readings)
        least = reading->time_ns > time_ns ? SIGHT_MIN(least, needed_bytes(&reading->figures)) : least;
    return least;
}

// How long after `time_ns` the process was last seen to need more than `bytes`, before it first needed less.
static uint64_t held_ns(const struct sight_sizes *sizes, uint64_t time_ns, uint64_t bytes)
{
    uint64_t until_ns = time_ns;
    SIGHT_EACH (reading, &sizes->readings) {
        if (reading->time_ns <= time_ns)
            continue;
        if (needed_bytes(&reading->figures) <= bytes)
            break;
        if (sight_rss_knows(&reading->figures, SIGHT_RSS_OBJECT_SLOTS))
            until_ns = reading->time_ns;
    }
    return until_ns - time_ns;
}

// On a crowded machine, a thread may wait for long between two samples of one call.
static uint64_t grace_ns(const struct sight_slice *earlier, const struct sight_slice *later,
                         const struct sight_view *view)
{
    bool is_same = earlier->thread == later->thread && earlier->event->labels == later->event->labels &&
                   view->threads[later->thread].times.states_ns[SIGHT_STATE_STARVED] >
                       view->threads[later->thread].times.cpu_ns;
    return is_same ? 3 * LONGEST_LULL_NS : 0;
}

static struct rise largest_rise(const struct sight_sizes *sizes)
{
    struct rise largest = { 0 };
    struct rise rise = { 0 };
    SIGHT_EACH (paging, &sizes->pagings) {
        if (!paging->weight)
            continue;
        if (!rise.first ||
            paging->time_ns > rise.last->time_ns + LONGEST_LULL_NS + grace_ns(rise.last, paging, sizes->view))
            rise = (struct rise){ .first = paging };
        rise.last = paging;
        rise.bytes += paging->weight;
        largest = rise.bytes > largest.bytes ? rise : largest;
    }
    return largest;
}

// Later calls that come as high may each add a little.
static void drop_trickle(struct rise *rise)
{
    uint64_t least_bytes = rise->bytes - rise->bytes / 25;
    for (; rise->last > rise->first && rise->bytes - rise->last->weight >= least_bytes; rise->last--)
        rise->bytes -= rise->last->weight;
}

// Leaves out the start, up to the level that the process stays at: that may well be its boot.
static void keep_top(struct rise *rise, uint64_t bytes)
{
    for (; rise->first < rise->last && rise->bytes - rise->first->weight >= bytes; rise->first++)
        rise->bytes -= rise->first->weight;
}

// The thread, or else the labels, that most of the rise's bytes are under. `whole` is cleared when out of
// memory.
static struct sight_charge most_of(const struct sight_view *view, const struct rise *rise, bool by_thread,
                                   bool *whole)
{
    struct sight_blame blame = sight_blame_start(view);
    for (const struct sight_slice *paging = rise->first; paging <= rise->last; paging++) {
        sight_id group =
            by_thread ? paging->thread : sight_endpoint_of(&view->profile->catalog, paging->event->labels);
        sight_blame_add(&blame, (struct sight_charge){ .group = group, .value = paging->weight });
    }
    *whole &= sight_blame_rank(&blame);
    struct sight_charge most =
        *whole && blame.methods.count ? blame.methods.items[0] : (struct sight_charge){ 0 };
    sight_blame_deinit(&blame);
    return most;
}

static void list_suspects(const struct sight_view *view, const struct rise *rise,
                          struct sight_table *suspects)
{
    for (const struct sight_slice *paging = rise->first; paging <= rise->last; paging++) {
        size_t depth = 0;
        for (sight_id site = view->code.stacks[paging->stack].site; site;
             site = sight_caller_site(&view->code, site))
            depth++;
        for (sight_id site = view->code.stacks[paging->stack].site; site && paging->weight;
             site = sight_caller_site(&view->code, site)) {
            struct suspect *suspect = sight_table_upsert(suspects, &view->code.stacks[site].site_method);
            if (!suspect)
                return;
            if (paging->weight >= suspect->largest) {
                suspect->largest = paging->weight;
                suspect->site = site;
                suspect->stack = paging->stack;
                suspect->depth = depth;
            }
            depth--;
            suspect->bytes += suspect->counted == paging ? 0 : paging->weight;
            suspect->counted = paging;
            if (paging->thread == rise->thread) {
                suspect->from_ns = suspect->from_ns ? suspect->from_ns : paging->time_ns;
                suspect->to_ns = paging->time_ns;
            }
        }
    }
}

// The innermost site of the stack that is in the method; 0 for none.
static sight_id site_in(const struct sight_view *view, sight_id stack, sight_id method)
{
    sight_id site = view->code.stacks[stack].site;
    while (site && view->code.stacks[site].site_method != method)
        site = sight_caller_site(&view->code, site);
    return site;
}

// A file's top level is always on the stack, so it counts only at the suspect's line.
static bool is_under(const struct sight_view *view, sight_id stack, const struct suspect *suspect)
{
    const struct sight_stack_facts *stacks = view->code.stacks;
    if (stacks[suspect->site].in_method)
        return site_in(view, stack, suspect->method);
    sight_id site = stacks[stack].site;
    while (site && stacks[site].site_frame != stacks[suspect->site].site_frame)
        site = sight_caller_site(&view->code, site);
    return site;
}

struct presence {
    uint64_t within_ns, stray_ns; // between its first and last sample: under it, and elsewhere
    uint64_t unhindered_ns;       // of `within_ns`: not waiting for a CPU or the GVL, as is all of `stray_ns`
    uint64_t before_ns, after_ns; // under it
    uint64_t until_ns;            // when it was last seen
};

static struct presence presence_of(const struct sight_view *view, sight_id thread,
                                   const struct suspect *suspect)
{
    struct presence presence = { 0 };
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        if (slice.thread != thread || !slice.event->stack)
            continue;
        uint64_t middle_ns = slice.time_ns + slice.duration_ns / 2;
        bool within = middle_ns >= suspect->from_ns && middle_ns <= suspect->to_ns;
        bool waits =
            slice.event->activity == SIGHT_ACTIVITY_STARVED || slice.event->activity == SIGHT_ACTIVITY_READY;
        if (!is_under(view, slice.stack, suspect)) {
            presence.stray_ns += within && !waits ? slice.duration_ns : 0;
            continue;
        }
        *(within                         ? &presence.within_ns
          : middle_ns < suspect->from_ns ? &presence.before_ns
                                         : &presence.after_ns) += slice.duration_ns;
        presence.unhindered_ns += within && !waits ? slice.duration_ns : 0;
        presence.until_ns = SIGHT_MAX(presence.until_ns, slice.time_ns + slice.duration_ns);
    }
    return presence;
}

static int compare_suspects(const void *left, const void *right)
{
    const struct suspect *a = left;
    const struct suspect *b = right;
    return a->depth != b->depth ? (a->depth < b->depth ? 1 : -1)
                                : (a->method > b->method) - (a->method < b->method);
}

static bool has_attribute(const struct sight_view *view, const struct sight_slice *span, const char *key,
                          const char *value)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    return strcmp(sight_string(catalog, sight_label_value(catalog, span->event->attributes, key)), value) ==
           0;
}

static size_t count_gcs(const struct sight_sizes *sizes, const struct rise *rise)
{
    const struct sight_view *view = sizes->view;
    size_t count = 0;
    for (struct sight_slice span = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &span);)
        count += span.event->process == sizes->process && span.time_ns >= rise->first->time_ns &&
                 span.time_ns <= rise->last->time_ns && sight_is_span(view, &span, SIGHT_SPAN_GC) &&
                 has_attribute(view, &span, "phase", "mark");
    return count;
}

static bool is_method_of(const struct sight_view *view, sight_id stack, const char *const *prefixes)
{
    const char *name = sight_site_at(&view->code, stack).function;
    while (*prefixes && strncmp(name, *prefixes, strlen(*prefixes)) != 0)
        prefixes++;
    return *prefixes;
}

// Whether an iterator calls it to make one String or Array. It may then have every sample, and return all the
// same.
static bool makes_one_piece(const struct sight_view *view, const struct suspect *suspect)
{
    static const char *const makers[] = { "String#", "Array#", "Random", NULL };
    static const char *const iterators[] = { "Array#", "Enumera", "Range#", "Integer#", "Hash#", NULL };
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id block = sight_stack_at(catalog, suspect->site).parent;
    return view->code.stacks[suspect->stack].site == suspect->site &&
           (suspect->stack == suspect->site || is_method_of(view, suspect->stack, makers)) &&
           is_method_of(view, sight_stack_at(catalog, block).parent, iterators);
}

// The innermost method that has most of the rise and did not return during it. One that did, again and again,
// made the pieces that its caller gathered. Reorders the table.
static const struct suspect *find_builder(const struct sight_sizes *sizes, const struct rise *rise,
                                          struct sight_table *suspects, struct presence *presence)
{
    enum {
        MOST_TRIES = 8
    };
    const struct sight_view *view = sizes->view;
    // One allocation sets off one GC at most.
    bool has_many_pieces = count_gcs(sizes, rise) > 1;
    const struct suspect *builder = NULL;
    if (suspects->last)
        qsort(sight_table_row(suspects, 1), suspects->last, sizeof *builder, compare_suspects);
    for (sight_id id = 1, tries = 0; id <= suspects->last && tries < MOST_TRIES; id++) {
        const struct suspect *suspect = sight_table_row(suspects, id);
        if ((double)suspect->bytes < LEAST_CULPRIT_SHARE * (double)rise->bytes)
            continue;
        tries++;
        builder = suspect;
        *presence = presence_of(view, rise->thread, suspect);
        if ((double)presence->stray_ns <= MOST_STRAY_SHARE * (double)presence->unhindered_ns &&
            !(has_many_pieces && makes_one_piece(view, suspect)))
            break;
    }
    return builder;
}

// Where most pages were taken under the method: in it, or with `innermost` in whatever it called. A sample
// that fell in a fault says where; any other only when.
static sight_id busiest_stack(const struct sight_view *view, const struct rise *rise, sight_id method,
                              bool innermost, bool *whole)
{
    struct sight_blame blame = sight_blame_start(view);
    for (const struct sight_slice *paging = rise->first; paging <= rise->last; paging++) {
        sight_id site = site_in(view, paging->stack, method);
        if (site)
            sight_blame_add(&blame,
                            (struct sight_charge){ .stack = innermost ? paging->stack : site,
                                                   .value = paging->weight / (paging->samples ? 1 : 4) });
    }
    *whole &= sight_blame_rank(&blame);
    sight_id stack = *whole && blame.methods.count ? blame.methods.items[0].stack : 0;
    sight_blame_deinit(&blame);
    return stack;
}

// Whether one request took most of the rise, and what it left has met no major GC yet.
static bool awaits_major_gc(const struct sight_sizes *sizes, struct rise *rise)
{
    const struct sight_view *view = sizes->view;
    struct rise within = { 0 };
    uint64_t ended_ns = 0;
    uint64_t major_gc_ns = 0;
    for (struct sight_slice span = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &span);) {
        if (span.event->process != sizes->process)
            continue;
        if (sight_is_span(view, &span, SIGHT_SPAN_GC) && has_attribute(view, &span, "kind", "major") &&
            has_attribute(view, &span, "phase", "mark"))
            major_gc_ns = SIGHT_MAX(major_gc_ns, span.time_ns);
        if (span.thread != rise->thread || span.count != 1 || span.time_ns > rise->last->time_ns ||
            span.time_ns + span.duration_ns < rise->first->time_ns ||
            !sight_is_span(view, &span, SIGHT_SPAN_REQUEST))
            continue;
        struct rise part = { .thread = rise->thread };
        for (const struct sight_slice *paging = rise->first; paging <= rise->last; paging++) {
            if (paging->time_ns - span.time_ns > span.duration_ns)
                continue;
            part.first = part.first ? part.first : paging;
            part.last = paging;
            part.bytes += paging->thread == rise->thread ? paging->weight : 0;
        }
        ended_ns = part.bytes > within.bytes ? span.time_ns + span.duration_ns : ended_ns;
        within = part.bytes > within.bytes ? part : within;
    }
    if (within.bytes < SIGHT_MAX((uint64_t)LEAST_UNCONFIRMED_BYTES, sizes->peak_bytes / 3) ||
        major_gc_ns > ended_ns)
        return false;
    *rise = within;
    return true;
}

// While it was built, the spike was a growing heap. What is more than the process needed later has gone.
static void drop_its_growth(const struct sight_view *view, sight_id method, uint64_t later_bytes,
                            struct sight_findings *findings)
{
    size_t kept = 0;
    SIGHT_EACH (other, &findings->list) {
        if (other->kind == SIGHT_FINDING_HEAP_GROWTH && other->bytes > later_bytes &&
            site_in(view, other->stack, method))
            free(other->facts);
        else
            findings->list.items[kept++] = *other;
    }
    findings->list.count = kept;
}

// Of processes with one culprit, the largest spike stands for all.
static bool report(const struct sight_view *view, struct sight_findings *findings,
                   struct sight_finding finding, struct sight_memory_spike spike)
{
    SIGHT_EACH (other, &findings->list) {
        if (other->kind != finding.kind ||
            sight_site_method(view, other->stack) != sight_site_method(view, finding.stack))
            continue;
        struct sight_memory_spike *known = other->facts;
        spike.processes += known->processes;
        known->processes = spike.processes;
        if (finding.bytes > other->bytes) {
            other->bytes = finding.bytes;
            *known = spike;
        }
        return true;
    }
    return sight_findings_add(findings, view, finding, &spike, sizeof spike);
}

// The garbage of a program's main loop also piles up and goes, though not very high, nor without GCs on the
// way.
static bool is_routine_garbage(const struct sight_sizes *sizes, const struct rise *rise,
                               struct presence presence)
{
    uint64_t life_ns = sizes->to_ns - sizes->from_ns;
    uint64_t all_ns = presence.before_ns + presence.within_ns + presence.after_ns;
    bool runs_to_the_end =
        all_ns > life_ns / 2 && presence.until_ns + SIGHT_MIN(life_ns / 10, LONGEST_EXIT_NS) > sizes->to_ns;
    if (runs_to_the_end && presence.within_ns > life_ns / 4 * 3)
        return true;
    return rise->bytes < 2 * LEAST_UNCONFIRMED_BYTES &&
           (presence.after_ns > life_ns / 2 || runs_to_the_end) && count_gcs(sizes, rise) > 0;
}

static bool blame_rise(const struct sight_sizes *sizes, const struct rise *rise,
                       struct sight_memory_spike spike, struct sight_findings *findings)
{
    const struct sight_view *view = sizes->view;
    struct sight_table suspects = SIGHT_TABLE(struct suspect, sizeof(sight_id));
    struct presence presence = { 0 };
    struct rise body = *rise;
    drop_trickle(&body);
    keep_top(&body, body.bytes - body.bytes / 25);
    list_suspects(view, &body, &suspects);
    bool whole = !suspects.failed;
    const struct suspect *builder = whole ? find_builder(sizes, &body, &suspects, &presence) : NULL;
    sight_id method = builder ? builder->method : 0;
    sight_table_deinit(&suspects);
    if (!method || is_routine_garbage(sizes, &body, presence))
        return whole;
    if (spike.later_bytes)
        drop_its_growth(view, method, spike.later_bytes, findings);
    spike.time_ns = body.first->time_ns;
    struct sight_charge endpoint = most_of(view, rise, false, &whole);
    spike.endpoint = endpoint.value > rise->bytes / 2 ? endpoint.group : 0;
    spike.busiest = busiest_stack(view, rise, method, true, &whole);
    struct sight_finding finding = { .kind = SIGHT_FINDING_MEMORY_SPIKE,
                                     .count = 1,
                                     .bytes = rise->bytes,
                                     .metric = SIGHT_METRIC_CPU,
                                     .thread = rise->thread,
                                     .stack = busiest_stack(view, rise, method, false, &whole) };
    return whole && report(view, findings, finding, spike);
}

static bool search(const struct sight_sizes *sizes, void *findings)
{
    struct rise rise = largest_rise(sizes);
    if (rise.bytes < LEAST_BYTES)
        return true;
    // A later rise may have taken the peak further.
    uint64_t top_bytes = sizes->peak_bytes;
    for (const struct sight_slice *later = rise.last + 1; later < sizes->pagings.items + sizes->pagings.count;
         later++)
        top_bytes = SIGHT_EXCESS(top_bytes, later->weight);
    // A sum lies anywhere in its step.
    uint8_t step = rise.last->event->step;
    uint64_t risen_ns = rise.last->time_ns + (step ? sight_step_ns(step) : 0);
    uint64_t later_bytes = least_after(sizes, risen_ns);
    uint64_t freed_bytes = SIGHT_EXCESS(top_bytes, later_bytes);
    bool is_freed =
        freed_bytes >= LEAST_BYTES && freed_bytes >= top_bytes / 4 &&
        held_ns(sizes, risen_ns, later_bytes + freed_bytes / 2) <= (sizes->to_ns - sizes->from_ns) / 3 * 2;
    if (is_freed)
        keep_top(&rise, freed_bytes);
    bool whole = true;
    rise.thread = most_of(sizes->view, &rise, true, &whole).group;
    if (!whole || (!is_freed && !awaits_major_gc(sizes, &rise)))
        return whole;
    struct sight_memory_spike spike = { .peak_bytes = top_bytes,
                                        .later_bytes = is_freed ? later_bytes : 0,
                                        .kept_bytes = sizes->levels.items[sizes->levels.count - 1].bytes,
                                        .processes = 1 };
    return blame_rise(sizes, &rise, spike, findings);
}

bool sight_find_memory_spike(const struct sight_view *view, struct sight_findings *findings)
{
    return sight_sizes_each(view, LEAST_BYTES, search, findings);
}
