#include "history/levels.h"

#include "profile/step.h"

struct level {
    uint64_t step_ns;
    sight_id process, counter; // the counter is a string; 0 for censuses
    uint64_t last_ns, highest, highest_ns;
    size_t last_events;
};

static struct level key_of(const struct sight_event *event, unsigned step)
{
    return (struct level){ .step_ns = sight_step_start_ns(step, event->time_ns),
                           .process = event->process,
                           .counter = event->kind == SIGHT_EVENT_COUNTER ? event->name : 0 };
}

// Gives how many events the last of each step have.
static size_t survey(const struct sight_profile *profile, enum sight_event_kind kind, unsigned step,
                     struct sight_table *levels)
{
    size_t events = 0;
    sight_table_clear(levels);
    SIGHT_EACH (event, &profile->events) {
        struct level key = key_of(event, step);
        struct level *level = event->kind == kind ? sight_table_upsert(levels, &key) : NULL;
        if (!level)
            continue;
        if (event->weight > level->highest) {
            level->highest = event->weight;
            level->highest_ns = event->time_ns;
        }
        if (event->time_ns > level->last_ns) {
            events -= level->last_events;
            level->last_events = 0;
            level->last_ns = event->time_ns;
        }
        level->last_events += event->time_ns == level->last_ns;
        events += event->time_ns == level->last_ns;
    }
    return events;
}

static bool thin(struct sight_profile *profile, enum sight_event_kind kind, unsigned step, size_t most_events)
{
    struct sight_table levels = SIGHT_TABLE(struct level, offsetof(struct level, last_ns));
    while (survey(profile, kind, step, &levels) > most_events && step < SIGHT_STEP_LAST)
        step++;
    bool whole = !levels.failed;
    size_t kept = 0;
    for (size_t i = 0; whole && levels.last && i < profile->events.count; i++) {
        const struct sight_event *event = &profile->events.items[i];
        struct level key = key_of(event, step);
        const struct level *level =
            event->kind == kind ? sight_table_row(&levels, sight_table_find(&levels, &key)) : NULL;
        if (!level || event->time_ns == level->last_ns ||
            (kind == SIGHT_EVENT_COUNTER && event->time_ns == level->highest_ns))
            profile->events.items[kept++] = *event;
    }
    if (whole && levels.last)
        profile->events.count = kept;
    sight_table_deinit(&levels);
    return whole;
}

bool sight_levels_thin(struct sight_profile *profile, unsigned step, size_t most_events)
{
    return thin(profile, SIGHT_EVENT_HEAP, step, most_events) &&
           thin(profile, SIGHT_EVENT_HOLDER, step, most_events / 2) &&
           thin(profile, SIGHT_EVENT_HELD, step, most_events / 2) &&
           thin(profile, SIGHT_EVENT_COUNTER, step, most_events / 4);
}
