#include "findings/heap_growth.h"

#include "base/clock.h"
#include "findings/memory/held_growth.h"
#include "findings/memory/method_growth.h"

// Of one holder or else one method, summed over the processes in which it grows.
struct growth {
    sight_id holder_stack, method;
    sight_id last_node; // that was added
    struct sight_finding finding;
    struct sight_heap_growth facts;
    double bytes_per_second;
    struct sight_squares squares;
};

struct search {
    const struct sight_view *view;
    struct sight_censuses censuses;
    struct sight_holders holders;
    struct sight_held_growth held;
    struct sight_table growths;
    struct sight_table judged;          // of nodes: holders that the walk found to grow
    const struct sight_holder **listed; // by node
};

// --thread, --label and --method choose among the censuses' objects, and not among a walk's.
static bool walks_can_judge(const struct sight_view *view)
{
    return !view->options.thread_glob && !view->options.label_count && !view->options.method;
}

static sight_id last_walk_of(const struct search *search, sight_id process)
{
    return sight_table_find(&search->holders.walks, (uint64_t[]){ search->view->walk_ns[process], process });
}

static bool is_at_the_end(const struct search *search, sight_id walk)
{
    const struct sight_heap_walk *row = sight_heap_walk_at(&search->holders, walk);
    struct sight_levels times = sight_levels_of(&search->censuses, (sight_id)row->process, 0);
    return times.count && row->time_ns + SIGHT_SECOND >= times.items[times.count - 1].time_ns &&
           row->time_ns == search->view->walk_ns[row->process];
}

static void insert_site(struct sight_growth_site *sites, struct sight_growth_site site)
{
    for (size_t i = 0; i < SIGHT_GROWTH_SITES; i++) {
        if (site.share > sites[i].share) {
            struct sight_growth_site smaller = sites[i];
            sites[i] = site;
            site = smaller;
        }
    }
}

// The culprit makes the collection's very entries, if the application does: that is nearest to where they are
// stored.
static void name_sites(const struct search *search, const struct sight_held_share *whole,
                       struct growth *growth)
{
    struct sight_held_site entries = { 0 };
    for (const struct sight_held_share *share = whole;
         (share = sight_held_share_next(&search->held, share));) {
        if (share->all.bytes)
            insert_site(growth->facts.sites,
                        (struct sight_growth_site){ share->all.stack,
                                                    (double)share->all.bytes / (double)whole->all.bytes });
        if (share->entries.samples >= SIGHT_LEAST_GROWTH_SAMPLES &&
            share->entries.bytes > SIGHT_MAX(entries.bytes, whole->entries.bytes / 4) &&
            search->view->code.stacks[share->entries.stack].in_application)
            entries = share->entries;
    }
    growth->finding.stack = entries.stack ? entries.stack : growth->facts.sites[0].stack;
    growth->facts.class_name = whole->all.class_name;
}

// The table's path, unless what grows is elsewhere in the holder.
static sight_id path_of_growth(const struct search *search, const struct sight_holder *holder)
{
    const double *recent = search->held.recent;
    sight_id end = sight_holder_path_end(&search->holders, holder->node, NULL);
    if (recent[end] < recent[holder->node] / 8)
        end = sight_holder_path_end(&search->holders, holder->node, recent);
    return sight_path_node_at(&search->holders, end)->stack;
}

static struct growth *add_holder(struct search *search, const struct sight_holder *holder, double rate)
{
    const struct sight_path_node *node = sight_path_node_at(&search->holders, holder->node);
    const struct sight_held_share *whole = sight_held_share_of(&search->held, node->walk, 0, holder->node);
    struct growth *growth = sight_table_upsert(&search->growths, (sight_id[]){ node->stack, 0 });
    if (!growth)
        return NULL;
    growth->bytes_per_second += rate;
    if (growth->last_node == holder->node)
        return growth;
    growth->last_node = holder->node;
    if (!growth->facts.processes++) {
        growth->facts.held_by = path_of_growth(search, holder);
        growth->facts.walked_ns = sight_heap_walk_at(&search->holders, node->walk)->time_ns;
        growth->facts.is_outdated = !is_at_the_end(search, node->walk);
        name_sites(search, whole, growth);
        if (!growth->finding.stack) {
            growth->finding.stack = holder->site;
            growth->facts.class_name = holder->class_name;
        }
    }
    growth->finding.bytes += holder->bytes;
    growth->finding.count += holder->objects;
    growth->facts.retained_bytes += holder->retained_bytes;
    growth->facts.samples += whole->samples;
    return growth;
}

// What a frame had may have gone to another holder, which then answers for it.
static bool was_handed_on(const struct search *search, const struct sight_holder *holder)
{
    sight_id walk = sight_path_node_at(&search->holders, holder->node)->walk;
    sight_id last = last_walk_of(search, (sight_id)sight_heap_walk_at(&search->holders, walk)->process);
    const struct sight_held_share *whole = sight_held_share_of(&search->held, walk, 0, holder->node);
    double kept = 0;
    for (const struct sight_held_share *share = whole;
         (share = sight_held_share_next(&search->held, share));) {
        double gained = sight_held_share_of(&search->held, last, share->method, 0)->bytes -
                        (sight_held_share_of(&search->held, walk, share->method, 0)->bytes - share->bytes);
        kept += SIGHT_MIN(gained, share->bytes);
    }
    return kept > whole->bytes / 2;
}

static void add_holders(struct search *search)
{
    SIGHT_EACH (holder, &search->holders.each) {
        search->listed[holder->node] = holder;
        double rate = walks_can_judge(search->view) ? sight_held_rate(&search->held, holder->node) : 0;
        if (rate <= 0 || holder->is_rest || (holder->ended && was_handed_on(search, holder)))
            continue;
        sight_table_intern(&search->judged, &holder->node);
        add_holder(search, holder, rate);
    }
}

static void add_method(struct search *search, const struct sight_method_growth *found)
{
    const struct sight_level *last = found->last;
    struct growth *growth = sight_table_upsert(&search->growths, (sight_id[]){ 0, last->method });
    if (!growth)
        return;
    if (!growth->facts.processes++) {
        growth->finding.thread = last->thread;
        growth->finding.stack = last->stack;
        growth->facts.class_name = last->class;
    }
    growth->finding.bytes += last->bytes;
    growth->finding.count += last->objects;
    growth->facts.samples += last->samples;
    growth->facts.unconfirmed |= !found->confirmed;
    growth->bytes_per_second += found->bytes_per_second;
    sight_squares_add(&growth->squares, last->squares);
}

// The one in the table that has most of what the method has allocated, by the latest walk that knows of one.
static const struct sight_holder *holder_of_method(const struct search *search,
                                                   const struct sight_level *level)
{
    for (sight_id walk = search->holders.walks.last; walk; walk--) {
        if (sight_heap_walk_at(&search->holders, walk)->process != level->process)
            continue;
        const struct sight_held_share *method = sight_held_share_of(&search->held, walk, level->method, 0);
        const struct sight_held_share *largest = sight_held_share_next(&search->held, method);
        if (largest && largest->bytes >= (double)level->bytes / 20 && search->listed[largest->holder])
            return search->listed[largest->holder];
    }
    return NULL;
}

// The censuses have the last word only on what no walk has seen out.
static void weigh_method(struct search *search, const struct sight_method_growth *found)
{
    sight_id walk = last_walk_of(search, found->last->process);
    const struct sight_held_share *method = sight_held_share_of(&search->held, walk, found->last->method, 0);
    const struct sight_holder *holder = holder_of_method(search, found->last);
    bool was_judged =
        holder && (sight_table_find(&search->judged, &holder->node) ||
                   (walks_can_judge(search->view) &&
                    is_at_the_end(search, sight_path_node_at(&search->holders, holder->node)->walk)));
    if (was_judged || (!found->confirmed && method->garbage_bytes > method->bytes / 2))
        return;
    struct growth *growth = holder ? add_holder(search, holder, found->bytes_per_second) : NULL;
    if (!holder)
        add_method(search, found);
    else if (growth && !growth->finding.stack)
        growth->finding.stack = found->last->stack;
}

static bool report(const struct sight_view *view, struct growth *growth, struct sight_findings *findings)
{
    struct sight_finding *finding = &growth->finding;
    finding->kind = SIGHT_FINDING_HEAP_GROWTH;
    finding->metric = SIGHT_METRIC_HEAP_BYTES;
    finding->bytes_per_second = (uint64_t)SIGHT_MIN(growth->bytes_per_second, 0x1p63);
    growth->facts.margin =
        sight_margin(growth->facts.held_by ? growth->facts.samples
                                           : sight_even_samples(finding->count, finding->bytes,
                                                                growth->facts.samples, growth->squares));
    return sight_findings_add(findings, view, *finding, &growth->facts, sizeof growth->facts);
}

bool sight_find_heap_growth(const struct sight_view *view, struct sight_findings *findings)
{
    if (!view->kind_counts[SIGHT_EVENT_HEAP] || sight_view_is_of_dumps(view))
        return true;
    struct search search = { .view = view,
                             .growths = SIGHT_TABLE(struct growth, offsetof(struct growth, last_node)),
                             .judged = SIGHT_SET(sight_id) };
    sight_method_growths methods = { 0 };
    bool whole =
        sight_censuses_init(&search.censuses, view) && sight_holders_init(&search.holders, view) &&
        sight_held_growth_init(&search.held, &search.holders, &search.censuses) &&
        sight_find_method_growths(view, &search.censuses, &methods) &&
        (search.listed = calloc((size_t)search.holders.nodes.last + 1, sizeof(const struct sight_holder *)));
    if (whole)
        add_holders(&search);
    for (size_t i = 0; whole && i < methods.count; i++)
        weigh_method(&search, &methods.items[i]);
    whole = whole && !search.growths.failed && !search.judged.failed;
    for (sight_id id = 1; whole && id <= search.growths.last; id++)
        whole = report(view, sight_table_row(&search.growths, id), findings);
    SIGHT_FREE(&methods);
    free((void *)search.listed);
    sight_table_deinit(&search.judged);
    sight_table_deinit(&search.growths);
    sight_held_growth_deinit(&search.held);
    sight_holders_deinit(&search.holders);
    sight_censuses_deinit(&search.censuses);
    return whole;
}
