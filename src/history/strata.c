#include "history/strata.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "analysis/labels.h"
#include "profile/latency.h"
#include "profile/step.h"

enum {
    DURATION_CLASSES_PER_DOUBLING = 16, // so requests that are summed differ by at most 4.4%
    EXACT_REPEATS = 8,
    // A busy server's threads wait far longer than they run, and most reports are of the running.
    CPU_WORTH = 4,
};

struct stratum {
    uint64_t time_ns;
    sight_id owner; // a thread, a pool or a process
    sight_id labels, name, attributes, stack;
    uint32_t repeats;
    uint16_t proportions;
    uint8_t kind, activity, step, state, reason, latency;
};

static bool is_kept(struct sight_kept_labels kept, const char *key, const char *value)
{
    size_t size = strlen(key);
    for (size_t i = 0; i < kept.count; i++) {
        const char *wanted = kept.items[i];
        if (strncmp(wanted, key, size) == 0 && wanted[size] == '=' && strcmp(wanted + size + 1, value) == 0)
            return true;
    }
    return false;
}

static sight_id extend(struct sight_catalog *catalog, sight_id labels, struct sight_label label, bool wanted)
{
    return wanted ? sight_intern_label(catalog, labels, label.key, label.value) : labels;
}

// A GC's cycle is a label on top of its phase, or under it.
static bool is_cycle(const struct sight_catalog *catalog, const bool *of_gc, sight_id id)
{
    return of_gc[id] && strcmp(sight_string(catalog, sight_label_at(catalog, id).key), "cycle") == 0;
}

static bool find_plain_labels(struct sight_strata *strata)
{
    struct sight_catalog *catalog = &strata->profile->catalog;
    sight_id last = catalog->labels.last;
    bool *of_gc = calloc((size_t)last + 1, sizeof *of_gc);
    strata->plain_labels = calloc((size_t)last + 1, sizeof *strata->plain_labels);
    bool whole = of_gc && strata->plain_labels;
    for (size_t i = 0; whole && i < strata->profile->events.count; i++) {
        const struct sight_event *event = &strata->profile->events.items[i];
        for (sight_id id = event->name == strata->gc ? event->attributes : 0; id;
             id = sight_label_at(catalog, id).parent)
            of_gc[id] = true;
    }
    for (sight_id id = 1; whole && id <= last; id++) {
        struct sight_label label = sight_label_at(catalog, id);
        const char *key = sight_string(catalog, label.key);
        bool wanted = (!sight_is_trace_key(key) && !is_cycle(catalog, of_gc, id)) ||
                      is_kept(strata->kept, key, sight_string(catalog, label.value));
        sight_id parent = strata->plain_labels[label.parent];
        strata->plain_labels[id] =
            wanted && parent == label.parent ? id : extend(catalog, parent, label, wanted);
    }
    free(of_gc);
    return whole;
}

static bool find_coarse_labels(struct sight_strata *strata)
{
    struct sight_catalog *catalog = &strata->profile->catalog;
    sight_id last = catalog->labels.last;
    strata->coarse_labels = calloc((size_t)last + 1, sizeof *strata->coarse_labels);
    strata->kept_labels = calloc((size_t)last + 1, sizeof *strata->kept_labels);
    if (!strata->coarse_labels || !strata->kept_labels)
        return false;
    for (sight_id id = 1; id <= last; id++) {
        struct sight_label label = sight_label_at(catalog, id);
        const char *key = sight_string(catalog, label.key);
        bool kept = is_kept(strata->kept, key, sight_string(catalog, label.value));
        strata->kept_labels[id] = extend(catalog, strata->kept_labels[label.parent], label, kept);
        strata->coarse_labels[id] =
            extend(catalog, strata->coarse_labels[label.parent], label, kept || sight_is_endpoint_key(key));
    }
    return true;
}

// Threads of one process whose names differ only in numbers, or that have none and started in one place.
static bool find_pools(struct sight_strata *strata)
{
    const struct sight_profile *profile = strata->profile;
    struct sight_table pools = SIGHT_SET(uint64_t[3]);
    strata->pools = calloc((size_t)profile->threads.last + 1, sizeof *strata->pools);
    for (sight_id id = 1; strata->pools && id <= profile->threads.last; id++) {
        const struct sight_thread *thread = sight_thread_at(profile, id);
        char letters[128];
        size_t size = 0;
        for (const char *at = sight_string(&profile->catalog, thread->name); *at && size < sizeof letters;
             at++) {
            if (!isdigit((unsigned char)*at))
                letters[size++] = *at;
        }
        uint64_t family = thread->name ? sight_hash(letters, size) : thread->origin;
        uint64_t place = (uint64_t)thread->process << 32 | thread->ractor;
        strata->pools[id] =
            sight_table_intern(&pools, (uint64_t[]){ place, family, thread->main || !family ? id : 0 });
    }
    bool whole = strata->pools && !pools.failed;
    sight_table_deinit(&pools);
    return whole;
}

bool sight_strata_init(struct sight_strata *strata, struct sight_profile *profile,
                       struct sight_kept_labels kept)
{
    struct sight_catalog *catalog = &profile->catalog;
    *strata = (struct sight_strata){ .profile = profile, .kept = kept, .table = SIGHT_SET(struct stratum) };
    strata->request = sight_intern_string(catalog, SIGHT_SPAN_REQUEST);
    strata->gc = sight_intern_string(catalog, SIGHT_SPAN_GC);
    return find_plain_labels(strata) && find_coarse_labels(strata) && find_pools(strata) &&
           sight_code_index_init(&strata->code, profile, &(struct sight_code_options){ 0 });
}

void sight_strata_deinit(struct sight_strata *strata)
{
    sight_code_index_deinit(&strata->code);
    free(strata->pools);
    free(strata->plain_labels);
    free(strata->coarse_labels);
    free(strata->kept_labels);
    sight_table_deinit(&strata->table);
}

static uint16_t doublings(uint64_t number)
{
    return number ? (uint16_t)(64 - __builtin_clzll(number)) : 0;
}

static bool is_mostly_cpu(const struct sight_event *event)
{
    return event->kind == SIGHT_EVENT_TIME && event->weight &&
           event->weight >= event->duration_ns / CPU_WORTH;
}

double sight_event_size(const struct sight_event *event)
{
    if (sight_kind_is_of_bytes(event->kind))
        return (double)event->weight;
    return is_mostly_cpu(event) ? CPU_WORTH * (double)event->weight : (double)event->duration_ns;
}

// A sum goes to one part's stack with all its amounts, by a draw that is fair for only one of them. So its
// parts must have them in like proportions, or one long wait would be given the count of a thousand short
// ones.
static uint16_t proportions_of(const struct sight_event *event)
{
    if (is_mostly_cpu(event))
        return 1 + (event->duration_ns < event->weight / CPU_WORTH);
    uint64_t amount = event->kind == SIGHT_EVENT_ALLOCATION ? event->weight : event->duration_ns;
    if (event->activity == SIGHT_ACTIVITY_READY || !event->count)
        return 0;
    return 3 + doublings(amount / event->count) / 3;
}

static void describe_span(const struct sight_strata *strata, const struct sight_event *event,
                          enum sight_exactness exactness, struct stratum *stratum)
{
    stratum->name = event->name;
    if (event->name == strata->gc) {
        stratum->attributes = event->attributes;
        return;
    }
    if (exactness >= SIGHT_EXACT_THREAD_TIME)
        stratum->owner = 0;
    if (event->name == strata->request) {
        uint64_t mean_ns = event->duration_ns / SIGHT_MAX(event->count, 1);
        stratum->proportions = (uint16_t)(log2((double)mean_ns + 1) * DURATION_CLASSES_PER_DOUBLING);
        stratum->latency = sight_latency_class(mean_ns);
        return;
    }
    // Those of version 1 have no longest run, and their texts mean something else.
    stratum->proportions = event->longest_ns != 0;
    stratum->attributes = exactness <= SIGHT_EXACT_ENDPOINTS ? event->attributes : 0;
    stratum->stack = exactness <= SIGHT_EXACT_POOLS ? event->stack : 0;
    bool exact = exactness <= SIGHT_EXACT_THREADS;
    stratum->latency = exact ? event->latency : 0;
    stratum->repeats = exact || event->repeats < EXACT_REPEATS
                           ? event->repeats
                           : (uint32_t)EXACT_REPEATS + doublings(event->repeats);
}

sight_id sight_stratum_of(struct sight_strata *strata, const struct sight_event *event,
                          struct sight_grain grain)
{
    enum sight_exactness exactness = grain.exactness;
    unsigned step = SIGHT_MAX(grain.step, event->step);
    struct stratum stratum = {
        .time_ns = sight_step_start_ns(step, event->time_ns),
        .owner = exactness <= SIGHT_EXACT_THREAD_TIME ? event->thread
                 : exactness == SIGHT_EXACT_POOLS     ? strata->pools[event->thread]
                 : exactness == SIGHT_EXACT_ENDPOINTS ? event->process
                                                      : 0,
        .labels = exactness <= SIGHT_EXACT_POOLS   ? event->labels
                  : exactness < SIGHT_EXACT_TOTALS ? strata->coarse_labels[event->labels]
                                                   : strata->kept_labels[event->labels],
        .stack = exactness == SIGHT_EXACT_STACKS ? event->stack : 0,
        .kind = event->kind,
        .activity = event->activity,
        .step = (uint8_t)step,
    };
    if (event->kind == SIGHT_EVENT_SPAN) {
        describe_span(strata, event, exactness, &stratum);
    } else {
        enum sight_reason reason;
        stratum.state = (uint8_t)sight_state_of(&strata->code, event, &reason);
        stratum.reason = (uint8_t)reason;
        stratum.proportions = proportions_of(event);
        stratum.name = exactness <= SIGHT_EXACT_THREADS ? event->name : 0;
    }
    return sight_table_intern(&strata->table, &stratum);
}
