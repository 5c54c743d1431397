#include "history/digest.h"

#include <string.h>

#include "analysis/changes/pulses.h"
#include "analysis/view.h"
#include "history/levels.h"
#include "profile/compact.h"
#include "profile/latency.h"
#include "profile/step.h"

enum {
    MOST_STEPS = 512,
    LEAST_STEPS = 12, // in the input, before exactness gives way
    LEAST_COMPACTED_ROWS = 1 << 20,
    ROWS_PER_STRING = 4, // by their memory
    MOST_IN_FLIGHT = SIGHT_DIGEST_BATCH / 8,
};

// A request's span is written at its end, which its time must wait for to learn its latency.
static const uint64_t LONGEST_IN_FLIGHT_NS = 30 * SIGHT_SECOND;

struct events {
    struct sight_event *items;
    size_t count, capacity;
};

static bool touches(struct sight_span window, const struct sight_event *event)
{
    uint64_t length_ns = event->step || event->kind == SIGHT_EVENT_HEAP ? 0 : event->duration_ns;
    return event->time_ns < window.to_ns &&
           (event->time_ns >= window.from_ns || length_ns > window.from_ns - event->time_ns);
}

static void sift(struct sight_digest *digest)
{
    struct sight_profile *profile = digest->profile;
    if (digest->window.from_ns || digest->window.to_ns != UINT64_MAX) {
        size_t kept = digest->sifted;
        for (size_t i = kept; i < profile->events.count; i++) {
            if (touches(digest->window, &profile->events.items[i]))
                profile->events.items[kept++] = profile->events.items[i];
        }
        profile->events.count = kept;
    }
    digest->sifted = profile->events.count;
}

static bool set_aside_in_flight(struct sight_digest *digest, struct events *in_flight)
{
    struct sight_profile *profile = digest->profile;
    uint64_t *ended_ns = calloc((size_t)profile->threads.last + 1, sizeof *ended_ns); // of its last request
    if (!ended_ns)
        return false;
    sight_id request = sight_intern_string(&profile->catalog, SIGHT_SPAN_REQUEST);
    for (size_t i = digest->summed; i < profile->events.count; i++) {
        const struct sight_event *event = &profile->events.items[i];
        if (event->name == request && !event->step)
            ended_ns[event->thread] = SIGHT_MAX(ended_ns[event->thread], event->time_ns + event->duration_ns);
    }
    size_t kept = digest->summed;
    for (size_t i = kept; i < profile->events.count; i++) {
        const struct sight_event *event = &profile->events.items[i];
        uint64_t end_ns = event->time_ns + event->duration_ns;
        bool waits = !event->latency && event->labels && !event->step && event->kind == SIGHT_EVENT_TIME &&
                     end_ns > ended_ns[event->thread] && in_flight->count < MOST_IN_FLIGHT &&
                     end_ns + LONGEST_IN_FLIGHT_NS > sight_process_at(profile, event->process)->ended_ns;
        if (!waits || !SIGHT_PUSH(in_flight, *event))
            profile->events.items[kept++] = *event;
    }
    profile->events.count = kept;
    free(ended_ns);
    return true;
}

// Its cycle's number is about to go. A cycle begins with marking, which may come in several spans.
static void count_cycle(const struct sight_catalog *catalog, struct sight_event *span, sight_id *last_cycle)
{
    sight_id cycle = sight_label_value(catalog, span->attributes, "cycle");
    bool marks =
        strcmp(sight_string(catalog, sight_label_value(catalog, span->attributes, "phase")), "mark") == 0;
    span->samples = marks && cycle && cycle != *last_cycle;
    *last_cycle = marks ? cycle : *last_cycle;
}

static void cut_to_window(struct sight_event *event, struct sight_span window)
{
    struct sight_slice slice = { .event = event,
                                 .time_ns = event->time_ns,
                                 .duration_ns = event->duration_ns,
                                 .weight = event->weight,
                                 .count = event->count,
                                 .samples = event->samples };
    sight_slice_clip(&slice, window.from_ns, window.to_ns);
    event->time_ns = slice.time_ns;
    event->duration_ns = slice.duration_ns;
    event->weight = slice.weight;
    event->count = slice.count;
    event->samples = slice.samples;
}

// Takes from a recorded event what is its alone, and places it by its middle.
static void make_plain(const struct sight_strata *strata, struct sight_event *event, sight_id *last_cycles)
{
    if (event->name == strata->gc && event->kind == SIGHT_EVENT_SPAN)
        count_cycle(&strata->profile->catalog, event, &last_cycles[event->process]);
    if (event->name == strata->gc || event->name == strata->request)
        event->longest_ns = event->duration_ns / SIGHT_MAX(event->count, 1);
    event->time_ns += event->duration_ns / 2;
    event->labels = strata->plain_labels[event->labels];
    event->attributes = strata->plain_labels[event->attributes];
    event->tid = event->fiber = 0;
}

static bool prepare_batch(struct sight_digest *digest, const struct sight_strata *strata)
{
    struct sight_profile *profile = digest->profile;
    sight_id *endpoints = sight_find_endpoints(&profile->catalog);
    sight_id *last_cycles = calloc((size_t)profile->processes.last + 1, sizeof *last_cycles);
    struct sight_pulse_counter counter = { &strata->code, endpoints, &profile->pulses, digest->pulse_step,
                                           0 };
    bool whole = endpoints && last_cycles;
    size_t kept = digest->summed;
    for (size_t i = kept; whole && i < profile->events.count; i++) {
        struct sight_event *event = &profile->events.items[i];
        digest->dropped_spells |= event->kind == SIGHT_EVENT_SPELL;
        if (!event->step && sight_kind_adds_up(event->kind)) {
            cut_to_window(event, digest->window);
            sight_pulses_count(&counter, event);
            make_plain(strata, event, last_cycles);
        }
        if (event->kind != SIGHT_EVENT_SPELL && kept++ != i)
            profile->events.items[kept - 1] = *event;
    }
    profile->events.count = kept;
    free(endpoints);
    free(last_cycles);
    return whole;
}

static bool strata_fit(struct sight_strata *strata, struct sight_grain grain, size_t most)
{
    sight_table_clear(&strata->table);
    SIGHT_EACH (event, &strata->profile->events) {
        if (sight_kind_adds_up(event->kind) && sight_stratum_of(strata, event, grain) > most)
            return false;
    }
    return true;
}

// The shortest step of which the events span at most `count`.
static unsigned step_for(const struct sight_profile *profile, size_t count)
{
    struct sight_span span = { UINT64_MAX, 0 };
    SIGHT_EACH (event, &profile->events)
        span = (struct sight_span){ SIGHT_MIN(span.from_ns, event->time_ns),
                                    SIGHT_MAX(span.to_ns, event->time_ns) };
    unsigned step = SIGHT_STEP_SECOND;
    while (step < SIGHT_STEP_LAST && SIGHT_EXCESS(span.to_ns, span.from_ns) / count > sight_step_ns(step))
        step++;
    return step;
}

// Time gives way first, down to a dozen steps. Then threads do, and what users ask by only after all of time.
static void choose_grain(struct sight_digest *digest, struct sight_strata *strata, size_t most_sums)
{
    unsigned shortest =
        SIGHT_MAX(SIGHT_MAX(digest->grain.step, digest->finest.step), step_for(digest->profile, MOST_STEPS));
    digest->grain.exactness = SIGHT_MAX(digest->grain.exactness, digest->finest.exactness);
    unsigned usual =
        SIGHT_MAX(SIGHT_MAX(shortest, (unsigned)SIGHT_STEP_MINUTE), step_for(digest->profile, LEAST_STEPS));
    unsigned longest = SIGHT_MAX(usual, step_for(digest->profile, 1));
    for (struct sight_grain *grain = &digest->grain;; grain->exactness++) {
        size_t most =
            (size_t)((double)most_sums * (grain->exactness == SIGHT_EXACT_STACKS ? 1 : digest->strata_share));
        grain->step = grain->exactness < SIGHT_EXACT_POOLS ? usual : longest;
        if (!strata_fit(strata, *grain, most) && grain->exactness < SIGHT_EXACT_TOTALS)
            continue;
        unsigned fitting = grain->step;
        for (grain->step = shortest; grain->step < fitting && !strata_fit(strata, *grain, most);)
            grain->step++;
        return;
    }
}

static bool sum_all(struct sight_digest *digest, struct sight_strata *strata, size_t most_sums)
{
    struct sight_profile *profile = digest->profile;
    choose_grain(digest, strata, most_sums);
    bool whole =
        sight_levels_thin(profile, digest->grain.step, most_sums / 4) &&
        sight_events_sum(strata, 0, &profile->events.count, digest->grain, most_sums, &digest->lightness);
    digest->least_sums = profile->events.count;
    return whole;
}

static bool put_back(struct sight_profile *profile, const struct events *in_flight)
{
    bool whole = true;
    SIGHT_EACH (event, in_flight)
        whole = whole && SIGHT_PUSH(&profile->events, *event);
    return whole;
}

// Pulses are cheaply made coarser down to a minute, and beyond it only at need.
static bool limit_pulses(struct sight_digest *digest, size_t most_sums)
{
    struct sight_table *pulses = &digest->profile->pulses;
    return sight_pulses_coarsen(pulses, &digest->pulse_step, SIGHT_STEP_MINUTE, most_sums / 8) &&
           sight_pulses_coarsen(pulses, &digest->pulse_step, SIGHT_STEP_LAST, most_sums);
}

// With a `most_sums`, the sums so far are summed anew. Else they are only when they have grown too many.
static bool sum_batch(struct sight_digest *digest, bool last, size_t most_sums)
{
    struct sight_profile *profile = digest->profile;
    struct sight_strata strata = { 0 };
    struct events in_flight = { 0 };
    bool first = !digest->grain.step;
    sift(digest);
    digest->pulse_step = SIGHT_MAX(digest->pulse_step, (unsigned)SIGHT_STEP_SECOND);
    bool whole = !profile->events.count ||
                 (sight_latency_assign(&profile->catalog, profile->events.items + digest->summed,
                                       profile->events.count - digest->summed) &&
                  (last || set_aside_in_flight(digest, &in_flight)) &&
                  sight_strata_init(&strata, profile, digest->kept) && prepare_batch(digest, &strata) &&
                  (first || sight_events_sum(&strata, digest->summed, &profile->events.count, digest->grain,
                                             SIZE_MAX, &digest->lightness)));
    if (whole && profile->events.count &&
        (first || most_sums ||
         profile->events.count > SIGHT_MAX(digest->most_sums, digest->least_sums / 2 * 3)))
        whole = sum_all(digest, &strata, most_sums ? most_sums : digest->most_sums / 8 * 5);
    digest->summed = profile->events.count;
    whole = whole && put_back(profile, &in_flight) &&
            limit_pulses(digest, most_sums ? most_sums : digest->most_sums);
    digest->sifted = profile->events.count;
    sight_strata_deinit(&strata);
    SIGHT_FREE(&in_flight);
    return whole;
}

static size_t rows_of(const struct sight_catalog *catalog)
{
    return (size_t)catalog->stacks.last + catalog->labels.last +
           (size_t)ROWS_PER_STRING * catalog->strings.last;
}

static bool compact(struct sight_digest *digest, struct sight_reader *reader)
{
    bool whole = sight_profile_compact(digest->profile, reader);
    digest->compacted_rows = rows_of(&digest->profile->catalog);
    return whole;
}

static bool compact_if_due(struct sight_digest *digest, struct sight_reader *reader)
{
    return rows_of(&digest->profile->catalog) <
               digest->compacted_rows + SIGHT_MAX(digest->compacted_rows / 2, (size_t)LEAST_COMPACTED_ROWS) ||
           compact(digest, reader);
}

// The times of a file without dates are settled only at the end.
static bool has_dates(const struct sight_profile *profile)
{
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        if (!sight_process_at(profile, id)->started_ns)
            return false;
    }
    return true;
}

bool sight_digest_more(void *context, struct sight_reader *reader)
{
    struct sight_digest *digest = context;
    struct sight_profile *profile = digest->profile;
    size_t most = digest->grain.step ? digest->summed + SIGHT_DIGEST_BATCH : digest->most_recorded;
    if (profile->events.count <= most || profile->events.count < digest->sifted + SIGHT_DIGEST_BATCH / 8 ||
        !has_dates(profile))
        return true;
    sift(digest);
    return (profile->events.count <= most || sum_batch(digest, false, 0)) && compact_if_due(digest, reader);
}

bool sight_digest_finish(struct sight_digest *digest)
{
    return !digest->grain.step || (sum_batch(digest, true, 0) && compact(digest, NULL));
}

bool sight_digest_shrink(struct sight_digest *digest, size_t most_sums)
{
    return sum_batch(digest, true, most_sums);
}
