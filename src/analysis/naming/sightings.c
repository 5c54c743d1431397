#include "analysis/naming/sightings.h"

struct life {
    sight_id process, host, directory;
    uint32_t era;
    uint64_t started_ns, ended_ns, era_started_ns;
};

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static int by_home_and_start(const void *left, const void *right)
{
    const struct life *a = left;
    const struct life *b = right;
    if (a->host != b->host || a->directory != b->directory)
        return a->host != b->host ? COMPARE(a->host, b->host) : COMPARE(a->directory, b->directory);
    return a->started_ns != b->started_ns ? COMPARE(a->started_ns, b->started_ns)
                                          : COMPARE(a->process, b->process);
}

static int by_era_and_start(const void *left, const void *right)
{
    const struct life *a = left;
    const struct life *b = right;
    return a->era_started_ns != b->era_started_ns ? COMPARE(a->era_started_ns, b->era_started_ns)
                                                  : by_home_and_start(a, b);
}

static void find_eras(struct life *lives, size_t count)
{
    qsort(lives, count, sizeof *lives, by_home_and_start);
    struct life era = { 0 };
    for (struct life *life = lives; life < lives + count; life++) {
        if (!era.era || life->host != era.host || life->directory != era.directory ||
            life->started_ns > era.ended_ns) {
            era = *life;
            era.era = life->process;
        }
        era.ended_ns = SIGHT_MAX(era.ended_ns, life->ended_ns);
        life->era = era.era;
        life->era_started_ns = era.started_ns;
    }
    qsort(lives, count, sizeof *lives, by_era_and_start);
}

// Fills in `ranks`, by process, and the eras of those ranks. An era's number is its first rank.
static bool rank_processes(const struct sight_profile *profile, uint32_t ranks_before, uint32_t *ranks,
                           uint32_t *eras)
{
    size_t count = profile->processes.last;
    struct life *lives = calloc(count + 1, sizeof *lives);
    if (!lives)
        return false;
    for (sight_id id = 1; id <= count; id++) {
        const struct sight_process *process = sight_process_at(profile, id);
        lives[id - 1] = (struct life){
            .process = id,
            .host = sight_label_value(&profile->catalog, process->properties, SIGHT_PROPERTY_HOST),
            .directory = sight_label_value(&profile->catalog, process->properties, SIGHT_PROPERTY_DIRECTORY),
            .started_ns = process->started_ns,
            .ended_ns = process->ended_ns,
        };
    }
    find_eras(lives, count);
    for (uint32_t i = 0; i < count; i++) {
        uint32_t rank = ranks[lives[i].process] = ranks_before + i + 1;
        eras[rank] = i && lives[i].era == lives[i - 1].era ? eras[rank - 1] : rank;
    }
    free(lives);
    return true;
}

// `functions` gives the ids to file the profile's own under; NULL when they are the same.
static bool follow_stacks(struct sight_sightings *sightings, const struct sight_profile *profile,
                          const uint32_t *ranks, const sight_id *functions)
{
    const struct sight_catalog *catalog = &profile->catalog;
    struct sight_sighting *stacks = calloc((size_t)catalog->stacks.last + 1, sizeof *stacks);
    if (!stacks)
        return false;
    SIGHT_EACH (event, &profile->events) {
        struct sight_sighting here = { ranks[event->process], ranks[event->process] };
        sight_sighting_add(&stacks[event->stack], here);
        sight_sighting_add(&stacks[event->cause_stack], here);
    }
    for (sight_id id = catalog->stacks.last; id; id--) {
        __builtin_prefetch(&stacks[sight_parent_behind(catalog, id)]);
        sight_id function = sight_leaf_function(catalog, id);
        sight_sighting_add(&stacks[sight_stack_at(catalog, id).parent], stacks[id]);
        sight_sighting_add(&sightings->functions[functions ? functions[function] : function], stacks[id]);
    }
    free(stacks);
    return true;
}

static bool add_profile(struct sight_sightings *sightings, const struct sight_profile *profile,
                        uint32_t ranks_before, const sight_id *functions)
{
    uint32_t *ranks = calloc((size_t)profile->processes.last + 1, sizeof *ranks);
    bool added = ranks && rank_processes(profile, ranks_before, ranks, sightings->eras) &&
                 follow_stacks(sightings, profile, ranks, functions);
    free(ranks);
    return added;
}

bool sight_sightings_init(struct sight_sightings *sightings, const struct sight_profile *profile,
                          const struct sight_earlier_code *earlier)
{
    uint32_t earlier_ranks = earlier ? earlier->profile->processes.last : 0;
    *sightings = (struct sight_sightings){
        .functions = calloc((size_t)profile->catalog.functions.last + 1, sizeof *sightings->functions),
        .eras = calloc((size_t)earlier_ranks + profile->processes.last + 2, sizeof *sightings->eras),
        .earlier_ranks = earlier_ranks,
    };
    if (!sightings->functions || !sightings->eras)
        return false;
    if (earlier || profile->processes.last > 1)
        return (!earlier || add_profile(sightings, earlier->profile, 0, earlier->functions)) &&
               add_profile(sightings, profile, earlier_ranks, NULL);
    sightings->eras[1] = 1;
    for (sight_id id = 1; id <= profile->catalog.functions.last; id++)
        sightings->functions[id] = (struct sight_sighting){ 1, 1 };
    return true;
}

void sight_sightings_deinit(struct sight_sightings *sightings)
{
    free(sightings->functions);
    free(sightings->eras);
}

void sight_sighting_add(struct sight_sighting *sum, struct sight_sighting more)
{
    // Zero, for never, wraps around to the highest rank.
    sum->first = SIGHT_MIN(sum->first - 1, more.first - 1) + 1;
    sum->last = SIGHT_MAX(sum->last, more.last);
}

bool sight_met_in_process(struct sight_sighting a, struct sight_sighting b)
{
    return a.first == b.first || a.first == b.last || a.last == b.first || a.last == b.last;
}

bool sight_met_in_era(const struct sight_sightings *sightings, struct sight_sighting a,
                      struct sight_sighting b)
{
    const uint32_t *eras = sightings->eras;
    return sight_met_in_process((struct sight_sighting){ eras[a.first], eras[a.last] },
                                (struct sight_sighting){ eras[b.first], eras[b.last] });
}

enum sight_sides sight_sides_of(const struct sight_sightings *sightings, struct sight_sighting seen)
{
    if (seen.first > sightings->earlier_ranks)
        return SIGHT_SEEN_LATER;
    return seen.last > sightings->earlier_ranks ? SIGHT_SEEN_ON_BOTH : SIGHT_SEEN_EARLIER;
}
