#include "findings/memory/held_growth.h"

#include <math.h>

#include "base/clock.h"

enum {
    LAST = SIGHT_RISE_POINTS - 1,
    QUARTER = LAST / 4,
    ENOUGH_SAMPLES = 200,
};

static const double LEAST_PACE = 0.8, MOST_PACE = 3;
static const double CHURN_SLACK = 1.5; // its estimate is the least of two, and rests on few samples

const struct sight_held_share *sight_held_share_of(const struct sight_held_growth *growth, sight_id walk,
                                                   sight_id method, sight_id holder)
{
    static const struct sight_held_share none;
    sight_id id = sight_table_find(&growth->shares, (sight_id[]){ walk, method, holder });
    return id ? sight_table_row(&growth->shares, id) : &none;
}

const struct sight_held_share *sight_held_share_next(const struct sight_held_growth *growth,
                                                     const struct sight_held_share *share)
{
    return share->next ? sight_table_row(&growth->shares, share->next) : NULL;
}

static bool find_spans(struct sight_held_growth *growth)
{
    growth->working = sight_working_times(growth->holders->view);
    for (sight_id id = 1; growth->working && id <= growth->holders->walks.last; id++) {
        const struct sight_heap_walk *walk = sight_heap_walk_at(growth->holders, id);
        const struct sight_working_time *time = &growth->working[walk->process];
        growth->spans[id] =
            (struct sight_growth_span){ time->from_ns, SIGHT_MIN(time->to_ns, walk->time_ns) };
    }
    return growth->working;
}

static uint64_t time_at(struct sight_growth_span span, size_t point)
{
    return span.from_ns + SIGHT_EXCESS(span.to_ns, span.from_ns) / LAST * point;
}

static size_t point_after_birth(struct sight_growth_span span, const struct sight_event *event)
{
    double place = (double)SIGHT_EXCESS(SIGHT_EXCESS(event->time_ns, event->age_ns), span.from_ns) /
                   (double)(SIGHT_EXCESS(span.to_ns, span.from_ns) + 1);
    return (size_t)ceil(SIGHT_MIN(place, 1.0) * LAST);
}

static void add_to_site(struct sight_held_site *site, const struct sight_event *event)
{
    site->bytes += event->weight;
    site->samples += event->samples;
    if (event->weight >= site->largest)
        *site =
            (struct sight_held_site){ site->bytes, site->samples, event->weight, event->stack, event->name };
}

static void add_to_share(struct sight_held_growth *growth, const sight_id key[3],
                         const struct sight_event *event, sight_id node)
{
    struct sight_held_share *share = sight_table_upsert(&growth->shares, key);
    size_t point = point_after_birth(growth->spans[key[0]], event);
    if (!share)
        return;
    (node ? share->born : share->garbage)[point] += (double)event->weight;
    *(node ? &share->bytes : &share->garbage_bytes) += (double)event->weight;
    share->samples += node ? event->samples : 0;
    if (!node || point <= QUARTER)
        return;
    add_to_site(&share->all, event);
    if (sight_path_is_of_entries(growth->holders, node))
        add_to_site(&share->entries, event);
}

static void add_events(struct sight_held_growth *growth)
{
    const struct sight_holders *holders = growth->holders;
    const struct sight_view *view = holders->view;
    const struct sight_event *event;
    sight_id walk;
    sight_id node;
    for (size_t next = 0; (event = sight_holders_next(holders, SIGHT_EVENT_HELD, &next, &walk, &node));) {
        sight_id method = sight_site_method(view, event->stack ? event->stack : view->unsampled);
        sight_id holder = sight_path_node_at(holders, node)->holder;
        if (method)
            add_to_share(growth, (sight_id[]){ walk, method, 0 }, event, node);
        if (!method || !node)
            continue;
        add_to_share(growth, (sight_id[]){ walk, 0, holder }, event, node);
        add_to_share(growth, (sight_id[]){ walk, method, holder }, event, node);
        if (point_after_birth(growth->spans[walk], event) > QUARTER)
            growth->recent[node] += (double)event->weight;
    }
    for (sight_id id = holders->nodes.last; id; id--)
        growth->recent[sight_path_node_at(holders, id)->parent] += growth->recent[id];
}

static void link_shares(struct sight_held_growth *growth)
{
    struct sight_table *shares = &growth->shares;
    for (sight_id id = 1; id <= shares->last; id++) {
        struct sight_held_share *share = sight_table_row(shares, id);
        if (!share->method || !share->holder)
            continue;
        struct sight_held_share *of_holder =
            sight_table_upsert(shares, (sight_id[]){ share->walk, 0, share->holder });
        struct sight_held_share *of_method =
            sight_table_upsert(shares, (sight_id[]){ share->walk, share->method, 0 });
        share->next = of_holder->next;
        of_holder->next = id;
        if (!of_method->next || share->bytes > sight_held_share_next(growth, of_method)->bytes)
            of_method->next = id;
    }
}

bool sight_held_growth_init(struct sight_held_growth *growth, const struct sight_holders *holders,
                            const struct sight_censuses *censuses)
{
    *growth = (struct sight_held_growth){
        .holders = holders,
        .censuses = censuses,
        .shares = SIGHT_TABLE(struct sight_held_share, 3 * sizeof(sight_id)),
        .spans = calloc((size_t)holders->walks.last + 1, sizeof *growth->spans),
        .recent = calloc((size_t)holders->nodes.last + 1, sizeof *growth->recent),
        .floors = calloc((size_t)censuses->levels.last + 1, sizeof *growth->floors),
    };
    if (!growth->spans || !growth->recent || !growth->floors || (holders->walks.last && !find_spans(growth)))
        return false;
    add_events(growth);
    if (!growth->shares.failed)
        link_shares(growth);
    return !growth->shares.failed;
}

void sight_held_growth_deinit(struct sight_held_growth *growth)
{
    sight_table_deinit(&growth->shares);
    free(growth->spans);
    free(growth->working);
    free(growth->recent);
    free(growth->floors);
}

static double floor_at(struct sight_levels times, const double *floors, uint64_t time_ns)
{
    size_t after = 0;
    while (after < times.count && times.items[after].time_ns <= time_ns)
        after++;
    if (!after || after == times.count)
        return after ? floors[after - 1] : 0;
    const struct sight_level *before = &times.items[after - 1];
    double part = (double)(time_ns - before->time_ns) / (double)(before[1].time_ns - before->time_ns);
    return floors[after - 1] + part * (floors[after] - floors[after - 1]);
}

// What was dropped made room for something later. So a holder answers for it by its part of what the method's
// holders have gained since, and for all of it if it has next to nothing from before.
static double part_of(const struct sight_held_share *share, double own, const struct sight_held_share *method,
                      double held)
{
    return own < share->bytes / 10 ? 1 : (share->bytes - own) / SIGHT_MAX(method->bytes - held, 1.0);
}

// Of the holder's methods, what was alive at each point and is not held now. The walk has that garbage which
// no GC has freed yet, and the censuses have the rest.
static void add_dropped(const struct sight_held_growth *growth, const struct sight_held_share *share,
                        struct sight_levels times, double dropped[SIGHT_RISE_POINTS])
{
    const struct sight_held_share *method = sight_held_share_of(growth, share->walk, share->method, 0);
    sight_find_floors(times, sight_levels_of(growth->censuses, times.items->process, share->method),
                      growth->floors);
    double held = 0;
    double garbage = 0;
    double own = 0;
    double part = 0;
    for (size_t point = 0; point <= LAST; point++) {
        held += method->born[point];
        garbage += method->garbage[point];
        own += share->born[point];
        double alive = floor_at(times, growth->floors, time_at(growth->spans[share->walk], point));
        part = own < share->bytes ? part_of(share, own, method, held) : part;
        dropped[point] += SIGHT_MAX(alive - held, garbage) * part;
    }
}

// What the holder's methods drop in step with what they keep never was the holder's.
static double churn_of(const double *held, const double *dropped)
{
    double churn = INFINITY;
    for (size_t to = 3 * (size_t)QUARTER; to <= LAST; to += QUARTER)
        churn = SIGHT_MIN(churn, (dropped[to] - dropped[to - QUARTER]) / (held[to] - held[to - QUARTER] + 1));
    return SIGHT_MAX(churn, 0.0) * CHURN_SLACK;
}

// For a walk that was not the end: the holder's methods must have gone on at about its rate.
static bool goes_on(const struct sight_held_growth *growth, const struct sight_held_share *holder,
                    struct sight_levels times, double rate)
{
    uint64_t end_ns = times.items[times.count - 1].time_ns;
    double alive = 0;
    for (const struct sight_held_share *share = holder; (share = sight_held_share_next(growth, share));) {
        const struct sight_held_share *method = sight_held_share_of(growth, share->walk, share->method, 0);
        struct sight_levels levels = sight_levels_of(growth->censuses, times.items->process, share->method);
        if (levels.count && levels.items[levels.count - 1].time_ns == end_ns && method->bytes > 0)
            alive += (double)levels.items[levels.count - 1].bytes * share->bytes / method->bytes;
    }
    uint64_t later_ns =
        SIGHT_EXCESS(end_ns, sight_heap_walk_at(growth->holders, holder->walk)->time_ns + SIGHT_SECOND);
    return !later_ns || alive >= holder->bytes + rate / 2.5 * (double)later_ns / (double)SIGHT_SECOND;
}

static double sampled_rate(const struct sight_held_growth *growth, sight_id holder)
{
    sight_id walk = sight_path_node_at(growth->holders, holder)->walk;
    const struct sight_held_share *whole = sight_held_share_of(growth, walk, 0, holder);
    struct sight_growth_span span = growth->spans[walk];
    struct sight_levels times =
        sight_levels_of(growth->censuses, (sight_id)sight_heap_walk_at(growth->holders, walk)->process, 0);
    if (whole->bytes < SIGHT_LEAST_GROWTH_BYTES || whole->samples < SIGHT_LEAST_GROWTH_SAMPLES ||
        !times.count || span.to_ns < span.from_ns + SIGHT_LEAST_GROWTH_NS / 2 ||
        times.items[times.count - 1].time_ns < span.from_ns + SIGHT_LEAST_GROWTH_NS)
        return 0;
    struct sight_levels earlier = times;
    while (earlier.count > 1 &&
           earlier.items[earlier.count - 1].time_ns > sight_heap_walk_at(growth->holders, walk)->time_ns)
        earlier.count--;
    double dropped[SIGHT_RISE_POINTS] = { 0 };
    for (const struct sight_held_share *share = whole; (share = sight_held_share_next(growth, share));)
        add_dropped(growth, share, earlier, dropped);
    double held[SIGHT_RISE_POINTS];
    for (size_t point = 0; point <= LAST; point++)
        held[point] = whole->born[point] + (point ? held[point - 1] : 0);

    // The most that the holder can have had at each point.
    double churn = churn_of(held, dropped);
    double most[SIGHT_RISE_POINTS];
    struct sight_level points[SIGHT_RISE_POINTS];
    for (size_t point = 0; point <= LAST; point++) {
        most[point] =
            SIGHT_MIN(held[point] + SIGHT_MAX(dropped[point] - churn * held[point], 0.0), held[LAST]);
        points[point].time_ns = time_at(span, point);
    }
    double rate = sight_steady_rate((struct sight_rise){ points, most, SIGHT_RISE_POINTS },
                                    (span.to_ns - span.from_ns) / SIGHT_SECOND);
    return rate > 0 && goes_on(growth, whole, times, rate) ? rate : 0;
}

static double used_bytes_of(const struct sight_path_node *node, bool with_all_below)
{
    return (double)(with_all_below ? node->used_bytes : node->own_used_bytes);
}

// What a holder had at a walk, and how far its process had come.
struct measure {
    const struct sight_path_node *node; // NULL at the start, when it is taken to be empty
    uint64_t time_ns;
    double bytes, work;
};

static struct measure measure_at(const struct sight_held_growth *growth, const struct sight_path_node *holder,
                                 const struct sight_path_node *node, uint64_t time_ns)
{
    const struct sight_working_time *time =
        &growth->working[sight_heap_walk_at(growth->holders, holder->walk)->process];
    return (struct measure){ node, time_ns, node ? used_bytes_of(node, holder->gathers) : 0,
                             sight_work_done(time, time_ns) };
}

// At the latest walk that is a fifth of the time before `later`, and not at the very start.
static struct measure measure_before(const struct sight_held_growth *growth,
                                     const struct sight_path_node *holder, struct measure later)
{
    const struct sight_holders *holders = growth->holders;
    uint64_t from_ns = growth->spans[holder->walk].from_ns;
    uint64_t fifth_ns = SIGHT_EXCESS(later.time_ns, from_ns) / 5;
    for (sight_id id = later.node->walk - 1; id; id--) {
        const struct sight_heap_walk *walk = sight_heap_walk_at(holders, id);
        if (walk->process != sight_heap_walk_at(holders, holder->walk)->process ||
            walk->time_ns + fifth_ns >= later.time_ns)
            continue;
        sight_id node = sight_table_find(&holders->nodes, (sight_id[]){ id, holder->stack });
        if (node && walk->time_ns >= from_ns + fifth_ns / 4)
            return measure_at(growth, holder, sight_path_node_at(holders, node), walk->time_ns);
        break;
    }
    return measure_at(growth, holder, NULL, from_ns);
}

static double pace_between(struct measure from, struct measure to)
{
    return to.work > from.work ? (to.bytes - from.bytes) / (to.work - from.work) : 0;
}

// Samples say little of a holder that has few, or that gains no objects, as when one String is appended to.
// The sizes at two walks then decide: what has filled up is slower after the first, and what came at once
// faster.
double sight_held_rate(const struct sight_held_growth *growth, sight_id holder)
{
    const struct sight_path_node *node = sight_path_node_at(growth->holders, holder);
    const struct sight_held_share *whole = sight_held_share_of(growth, node->walk, 0, holder);
    struct sight_growth_span span = growth->spans[node->walk];
    double bytes = (double)(node->gathers ? node->bytes : node->own_bytes);
    if (bytes < SIGHT_LEAST_GROWTH_BYTES)
        return 0;
    double sampled = sampled_rate(growth, holder) * SIGHT_MIN(bytes / (whole->bytes + 1), 1.0);
    struct measure last = measure_at(growth, node, node, span.to_ns);
    struct measure middle = measure_before(growth, node, last);
    if (!middle.node || span.to_ns < span.from_ns + SIGHT_LEAST_GROWTH_NS)
        return sampled;
    double gain = last.bytes - middle.bytes;
    double rate = gain * (double)SIGHT_SECOND / (double)(last.time_ns - middle.time_ns);
    if (sampled > 0)
        return rate > sampled / 3 ? rate : 0;
    if (whole->samples >= ENOUGH_SAMPLES && node->objects > middle.node->objects + middle.node->objects / 4)
        return 0;
    // Of a frame that has ended, two sizes do not tell a leak from a large piece of work.
    const struct sight_heap_walk *walk = sight_heap_walk_at(growth->holders, node->walk);
    if (walk->time_ns != growth->holders->view->walk_ns[walk->process])
        return 0;
    double pace = pace_between(middle, last);
    double first_pace = pace_between(measure_before(growth, node, middle), middle);
    return gain >= SIGHT_LEAST_GROWTH_BYTES && pace >= first_pace * LEAST_PACE &&
                   pace <= first_pace * MOST_PACE
               ? rate
               : 0;
}
