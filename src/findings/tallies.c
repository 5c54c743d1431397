#include "findings/tallies.h"

#include <string.h>

#include "analysis/changes/pulses.h"
#include "findings/loops.h"

static void describe_stacks(struct sight_tallies *tallies)
{
    const struct sight_view *view = tallies->view;
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = 1; id <= catalog->stacks.last; id++) {
        __builtin_prefetch(&tallies->stacks[sight_parent_ahead(catalog, id)]);
        sight_id function = sight_leaf_function(catalog, id);
        const struct sight_function_facts *facts = &view->code.functions[function];
        struct sight_stack_roles roles = tallies->stacks[sight_stack_at(catalog, id).parent];
        bool own = facts->owner == SIGHT_OWNER_APPLICATION;
        roles.called = own ? 0 : roles.called | tallies->roles[function];
        roles.loading = own ? roles.loading && facts->script
                            : roles.loading || tallies->roles[function] & SIGHT_DOES_REQUIRE;
        roles.linear_distance = tallies->roles[function] & SIGHT_DOES_LINEAR_WORK
                                    ? 1
                                    : (uint8_t)(roles.linear_distance + (roles.linear_distance != 0));
        tallies->stacks[id] = roles;
    }
}

static void add_cpu(struct sight_tallies *tallies, sight_id endpoint, const struct sight_slice *slice)
{
    static const char *const routines[SIGHT_ROUTINES] = { SIGHT_ROUTINE_MATCH, SIGHT_ROUTINE_REGEXP,
                                                          SIGHT_ROUTINE_COPY, SIGHT_ROUTINE_PROTECT,
                                                          SIGHT_ROUTINE_COMPILED };
    const struct sight_view *view = tallies->view;
    struct sight_cpu_tally *row = sight_table_upsert(&tallies->cpu, (sight_id[]){ endpoint, slice->stack });
    if (!row)
        return;
    tallies->cpu_ns += slice->weight;
    row->thread = slice->thread;
    row->ns += slice->weight;
    row->gc_ns += slice->state == SIGHT_STATE_GC ? slice->weight : 0;
    row->late_ns +=
        slice->time_ns + slice->duration_ns / 2 >= view->from_ns / 2 + view->to_ns / 2 ? slice->weight : 0;
    for (size_t i = 0; slice->event->name && i < SIGHT_ROUTINES; i++) {
        if (strcmp(sight_string(&view->profile->catalog, slice->event->name), routines[i]) == 0)
            row->routine_ns[i] += slice->weight;
    }
}

static void add_wait(struct sight_tallies *tallies, sight_id endpoint, const struct sight_slice *slice)
{
    struct sight_wait_tally *row =
        sight_table_upsert(&tallies->waits, (sight_id[]){ endpoint, slice->stack, slice->thread });
    if (!row)
        return;
    row->first_ns = row->sightings++ ? SIGHT_MIN(row->first_ns, slice->time_ns) : slice->time_ns;
    row->last_ns = SIGHT_MAX(row->last_ns, slice->time_ns + slice->duration_ns);
    row->cpu_ns += slice->weight;
    if (slice->state == SIGHT_STATE_IO || slice->state == SIGHT_STATE_IDLE) {
        row->ns += slice->duration_ns;
        row->count += slice->count;
        row->longest_ns = SIGHT_MAX(row->longest_ns, slice->count == 1 ? slice->duration_ns : 0);
    }
}

static void add_slices(struct sight_tallies *tallies, const sight_id *endpoints)
{
    const uint32_t telling = SIGHT_DOES_WRITE | SIGHT_DOES_CONNECT | SIGHT_DOES_ACCEPT | SIGHT_DOES_SPAWN;
    const struct sight_view *view = tallies->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        __builtin_prefetch(&tallies->stacks[sight_view_ahead(view, &slice)->stack]);
        sight_id endpoint = endpoints[slice.event->labels];
        if (slice.weight)
            add_cpu(tallies, endpoint, &slice);
        if (slice.state == SIGHT_STATE_IO || slice.state == SIGHT_STATE_IDLE ||
            tallies->stacks[slice.stack].called & telling)
            add_wait(tallies, endpoint, &slice);
        bool own = slice.state != SIGHT_STATE_STARVED && slice.state != SIGHT_STATE_GVL &&
                   slice.state != SIGHT_STATE_LOCK;
        struct sight_endpoint_tally *row =
            endpoint && own ? sight_table_upsert(&tallies->endpoints, &endpoint) : NULL;
        if (row)
            row->own_ns += slice.duration_ns;
    }
}

static void add_paging(struct sight_tallies *tallies, const sight_id *endpoints)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(tallies->view, SIGHT_EVENT_PAGING, &slice);) {
        sight_id id =
            sight_table_find(&tallies->cpu, (sight_id[]){ endpoints[slice.event->labels], slice.stack });
        if (id)
            ((struct sight_cpu_tally *)sight_table_row(&tallies->cpu, id))->paged_bytes += slice.weight;
    }
}

static void count_requests(struct sight_tallies *tallies, const sight_id *endpoints)
{
    for (struct sight_slice slice = { 0 }; sight_view_next_of(tallies->view, SIGHT_EVENT_SPAN, &slice);) {
        struct sight_endpoint_tally *row =
            sight_is_span(tallies->view, &slice, SIGHT_SPAN_REQUEST)
                ? sight_table_upsert(&tallies->endpoints, &endpoints[slice.event->labels])
                : NULL;
        if (row)
            row->requests += slice.count;
    }
}

static uint64_t lasting_ns(const struct sight_view *view)
{
    uint64_t starved_ns = 0;
    for (sight_id id = 1; id <= view->profile->threads.last; id++)
        starved_ns = SIGHT_MAX(starved_ns, view->threads[id].times.states_ns[SIGHT_STATE_STARVED]);
    return SIGHT_EXCESS(view->to_ns - view->from_ns, starved_ns);
}

bool sight_tallies_init(struct sight_tallies *tallies, const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    *tallies = (struct sight_tallies){
        .view = view,
        .roles = sight_find_roles(view),
        .stacks = calloc((size_t)catalog->stacks.last + 1, sizeof *tallies->stacks),
        .cpu = SIGHT_TABLE(struct sight_cpu_tally, offsetof(struct sight_cpu_tally, thread)),
        .waits = SIGHT_TABLE(struct sight_wait_tally, offsetof(struct sight_wait_tally, sightings)),
        .endpoints = SIGHT_TABLE(struct sight_endpoint_tally, sizeof(sight_id)),
        .lasting_ns = lasting_ns(view),
    };
    sight_id *endpoints = sight_find_endpoints(catalog);
    tallies->loops = tallies->roles ? sight_find_loops(view, tallies->roles) : NULL;
    bool whole = endpoints && tallies->loops && tallies->stacks;
    if (whole) {
        describe_stacks(tallies);
        add_slices(tallies, endpoints);
        add_paging(tallies, endpoints);
        count_requests(tallies, endpoints);
    }
    free(endpoints);
    return whole && !tallies->cpu.failed && !tallies->waits.failed && !tallies->endpoints.failed;
}

void sight_tallies_deinit(struct sight_tallies *tallies)
{
    free(tallies->roles);
    free(tallies->stacks);
    free(tallies->loops);
    sight_table_deinit(&tallies->cpu);
    sight_table_deinit(&tallies->waits);
    sight_table_deinit(&tallies->endpoints);
}

struct sight_endpoint_tally sight_endpoint_tally_of(const struct sight_tallies *tallies, sight_id endpoint)
{
    sight_id id = sight_table_find(&tallies->endpoints, &endpoint);
    return id ? *(struct sight_endpoint_tally *)sight_table_row(&tallies->endpoints, id)
              : (struct sight_endpoint_tally){ 0 };
}

sight_id sight_outermost_call(const struct sight_tallies *tallies, sight_id stack, uint32_t roles)
{
    sight_id call = 0;
    for (; tallies->stacks[stack].called & roles;
         stack = sight_stack_at(&tallies->view->profile->catalog, stack).parent)
        call = stack;
    return call;
}
