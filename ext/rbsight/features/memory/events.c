#include "features/memory/events.h"

#include "base/clock.h"
#include "collector/sessions.h"
#include "features/memory/alloc.h"
#include "features/memory/heap.h"
#include "features/memory/sites.h"

enum {
    GROUPS_MAX = 20000,
    CENSUS_ROWS_PER_SECOND = 4000,
};

// The samples of one origin.
struct group {
    struct sight_origin origin;
    uint64_t objects, bytes;
    uint64_t first_ns, last_ns;
    double ages_ns; // summed over the objects
    uint32_t clusters, last_cluster;
    bool estimated;
};

static const char *const type_names[RUBY_T_MASK + 1] = {
    [RUBY_T_NONE] = "(unknown)",  [RUBY_T_OBJECT] = "Object",   [RUBY_T_CLASS] = "Class",
    [RUBY_T_MODULE] = "Module",   [RUBY_T_FLOAT] = "Float",     [RUBY_T_STRING] = "String",
    [RUBY_T_REGEXP] = "Regexp",   [RUBY_T_ARRAY] = "Array",     [RUBY_T_HASH] = "Hash",
    [RUBY_T_STRUCT] = "Struct",   [RUBY_T_BIGNUM] = "Integer",  [RUBY_T_FILE] = "IO",
    [RUBY_T_MATCH] = "MatchData", [RUBY_T_COMPLEX] = "Complex", [RUBY_T_RATIONAL] = "Rational",
    [RUBY_T_SYMBOL] = "Symbol",
};

void sight_memory_events_init(struct sight_memory_events *events, struct sight_collector *collector)
{
    *events = (struct sight_memory_events){ .collector = collector, .density = 1 };
    events->allocations = events->census = SIGHT_TABLE(struct group, sizeof(struct sight_origin));
}

void sight_memory_events_deinit(struct sight_memory_events *events)
{
    sight_table_deinit(&events->allocations);
    sight_table_deinit(&events->census);
}

static const char *name_class(struct sight_names *names, const struct sight_alloc_body *body)
{
    if (!body->klass)
        return type_names[body->type] ? type_names[body->type] : "(internal)";
    sight_id name = sight_names_class(names, body->klass);
    return name ? sight_string(&names->catalog, name) : "(anonymous)";
}

void sight_memory_collect(struct sight_memory_events *events, const struct sight_capture *capture,
                          struct sight_place place)
{
    struct sight_names *names = events->collector->names;
    const struct sight_alloc_body *body = sight_capture_body(capture);
    struct sight_named_stack ids = sight_place_ids(names, &place);
    ids.stack = sight_intern_stack(&names->catalog, ids.stack,
                                   sight_intern_marker(&names->catalog, name_class(names, body)));
    sight_heap_name(body->number, (struct sight_origin){ sight_object_of(capture->thread), capture->serial,
                                                         sight_place_of(names, ids.stack, ids.labels) });
}

static struct group *add_to_group(struct sight_table *groups, const struct sight_sampled_object *sample)
{
    struct group *group = sight_table_upsert(groups, &sample->origin);
    if (!group)
        return NULL;
    if (!group->objects)
        group->first_ns = sample->born_ns;
    group->last_ns = sample->born_ns;
    group->clusters += !group->objects || group->last_cluster != sample->cluster;
    group->last_cluster = sample->cluster;
    group->objects += sample->weight;
    group->bytes += sample->weight * sample->bytes;
    group->estimated |= sample->weight > 1;
    return group;
}

static void count_allocation(void *context, struct sight_sampled_object *sample)
{
    struct sight_memory_events *events = context;
    add_to_group(&events->allocations, sample);
}

// `event` has its kind and times. Returns whether the session wanted it.
static bool write_group(struct sight_memory_events *events, struct sight_session *session,
                        const struct group *group, struct sight_event event)
{
    if (!sight_session_wants(session, group->origin.thread, 0, 0))
        return false;
    event.thread = group->origin.serial;
    struct sight_names *names = events->collector->names;
    struct sight_place place = group->origin.place;
    struct sight_named_stack ids = sight_place_ids(names, &place);
    event.stack = sight_stack_at(&names->catalog, ids.stack).parent;
    event.labels = ids.labels;
    event.name = sight_function_at(&names->catalog, sight_leaf_function(&names->catalog, ids.stack)).name;
    event.count = (uint32_t)SIGHT_MIN(group->objects, (uint64_t)UINT32_MAX);
    event.weight = group->bytes;
    event.samples = session->asked.options.alloc_every == 1 && !group->estimated ? 0 : group->clusters;
    sight_writer_event(session->writer, &event);
    return true;
}

void sight_memory_write_allocations(struct sight_memory_events *events)
{
    SIGHT_EACH_SESSION(session, events->collector)
    {
        if (!session->writer ||
            !(session->asked.options.features & (SIGHT_FEATURE_ALLOC | SIGHT_FEATURE_HEAP)))
            continue;
        for (sight_id id = 1; id <= events->allocations.last; id++) {
            const struct group *group = sight_table_row(&events->allocations, id);
            if (group->first_ns >= session->started_ns)
                write_group(events, session, group,
                            (struct sight_event){ .kind = SIGHT_EVENT_ALLOCATION,
                                                  .time_ns = group->first_ns,
                                                  .duration_ns = group->last_ns - group->first_ns });
        }
    }
    sight_table_clear(&events->allocations);
}

void sight_memory_gather(struct sight_memory_events *events)
{
    sight_heap_dequeue(count_allocation, events);
    if (events->allocations.last > GROUPS_MAX)
        sight_memory_write_allocations(events);
}

void sight_memory_add_missed(struct sight_memory_events *events, uint64_t objects)
{
    uint64_t gathered = 0;
    for (sight_id id = 1; id <= events->allocations.last; id++)
        gathered += ((const struct group *)sight_table_row(&events->allocations, id))->objects;
    double share = SIGHT_MIN((double)objects / (double)(gathered + 1), 1.0);
    for (sight_id id = 1; id <= events->allocations.last; id++) {
        struct group *group = sight_table_row(&events->allocations, id);
        group->objects += (uint64_t)(share * (double)group->objects);
        group->bytes += (uint64_t)(share * (double)group->bytes);
    }
}

static void update_place(void *names, struct sight_sampled_object *sample)
{
    sight_place_ids(names, &sample->origin.place);
}

static void count_alive(void *context, struct sight_sampled_object *sample)
{
    struct sight_memory_events *events = context;
    if (sample->born_ns < events->since_ns ||
        !(sample->survivals || events->untested_too || sight_alloc_sites[sample->site].keeps > 0))
        return;
    struct group *group = add_to_group(&events->census, sample);
    if (group)
        group->ages_ns += (double)sample->weight * (double)SIGHT_EXCESS(events->now_ns, sample->born_ns);
}

// Returns the number of its rows.
static size_t write_census_for(struct sight_memory_events *events, struct sight_session *session)
{
    events->since_ns = session->started_ns;
    sight_table_clear(&events->census);
    sight_heap_each_alive(count_alive, events);
    struct sight_event event = { .kind = SIGHT_EVENT_HEAP, .time_ns = events->now_ns };
    size_t rows = 0;
    for (sight_id id = 1; id <= events->census.last; id++) {
        const struct group *group = sight_table_row(&events->census, id);
        event.duration_ns = (uint64_t)(group->ages_ns / (double)group->objects);
        rows += write_group(events, session, group, event);
    }
    // Without it, the census before would pass for the last.
    event.duration_ns = 0;
    if (!rows)
        sight_writer_event(session->writer, &event);
    return rows;
}

void sight_memory_write_census(struct sight_memory_events *events, uint64_t now_ns, bool boundary)
{
    // An object may outlive many editions.
    if (events->edition != events->collector->names->edition)
        sight_heap_each_alive(update_place, events->collector->names);
    events->edition = events->collector->names->edition;
    if (!boundary && now_ns < events->next_census_ns)
        return;
    events->now_ns = now_ns;
    events->untested_too = boundary;
    size_t rows = 0;
    SIGHT_EACH_SESSION(session, events->collector)
    {
        if (session->writer && session->asked.options.features & SIGHT_FEATURE_HEAP)
            rows += write_census_for(events, session);
    }
    events->next_census_ns =
        now_ns + (uint64_t)((double)rows / events->density) * SIGHT_SECOND / CENSUS_ROWS_PER_SECOND;
}
