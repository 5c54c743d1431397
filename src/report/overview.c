#include "report/overview.h"

#include <string.h>

#include "analysis/busy.h"
#include "analysis/margins.h"
#include "analysis/notes.h"
#include "base/clock.h"
#include "report/screen/holdups.h"

// Busy time counts this many times as much as idle time towards where a thread is.
static const uint64_t BUSY_WEIGHT = 20;

static const uint64_t WHERE_DRAWS = 4096;

struct group_key {
    sight_id family, ractor, ractor_name;
    uint32_t state;
};

// By thread and by process: the place of its row, from 1.
struct places {
    sight_id *groups, *processes;
};

bool sight_thread_is_shown(const struct sight_view *view, sight_id thread)
{
    const struct sight_view_thread *row = &view->threads[thread];
    return row->selected && (row->times.cpu_ns || sight_times_wall_ns(&row->times));
}

double sight_actual_rate(const struct sight_usage *usage)
{
    return usage->tick_span_ns ? (double)usage->ticks * (double)SIGHT_SECOND / (double)usage->tick_span_ns
                               : 0;
}

static enum sight_state main_state(const struct sight_times *times)
{
    enum sight_state most = SIGHT_STATE_IDLE;
    for (enum sight_state state = 0; state < SIGHT_STATES; state++)
        most = times->states_ns[state] > times->states_ns[most] ? state : most;
    return most;
}

static bool add_processes(struct sight_overview *overview, struct places places)
{
    const struct sight_view *view = overview->view;
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        if (!sight_view_has_process(view, id))
            continue;
        if (!SIGHT_PUSH(&overview->processes, (struct sight_process_row){ .process = id }))
            return false;
        places.processes[id] = (sight_id)overview->processes.count;
        const struct sight_usage *usage = &sight_process_at(view->profile, id)->usage;
        overview->usage.cpu_ns += usage->cpu_ns;
        overview->usage.overhead_cpu_ns += usage->overhead_cpu_ns;
        overview->usage.ticks += usage->ticks;
        overview->usage.tick_span_ns += usage->tick_span_ns;
    }
    for (sight_id id = 1; id <= view->profile->losses.last; id++)
        overview->lost_samples += ((struct sight_loss *)sight_table_row(&view->profile->losses, id))->samples;
    return true;
}

static bool add_thread(struct sight_overview *overview, sight_id id, struct sight_table *keys,
                       struct places places)
{
    const struct sight_view_thread *threads = overview->view->threads;
    const struct sight_thread *thread = sight_thread_at(overview->view->profile, id);
    const struct sight_times *times = &threads[id].times;
    struct group_key key = { threads[id].family, thread->ractor, thread->ractor_name, main_state(times) };
    sight_id place = places.groups[id] = sight_table_intern(keys, &key);
    if (!place ||
        (place > overview->groups.count &&
         !SIGHT_PUSH(&overview->groups, (struct sight_thread_group){ .thread = id, .same_name = true })))
        return false;
    struct sight_thread_group *group = &overview->groups.items[place - 1];
    group->count++;
    group->same_name &= threads[group->thread].name == threads[id].name;
    sight_times_add(&group->times, times);
    group->idle = sight_times_are_idle(&group->times);

    struct sight_process_row *process = &overview->processes.items[places.processes[thread->process] - 1];
    process->thread_count++;
    sight_times_add(&process->times, times);
    overview->thread_count++;
    sight_times_add(&overview->times, times);
    return true;
}

static bool add_threads(struct sight_overview *overview, struct places places)
{
    struct sight_table keys = SIGHT_SET(struct group_key);
    bool whole = true;
    for (sight_id id = 1; whole && id <= overview->view->profile->threads.last; id++)
        whole = !sight_thread_is_shown(overview->view, id) || add_thread(overview, id, &keys, places);
    sight_table_deinit(&keys);
    return whole;
}

static bool add_counters(struct sight_overview *overview, struct places places)
{
    const struct sight_view *view = overview->view;
    uint64_t(*latest_ns)[2] = calloc(overview->processes.count + 1, sizeof *latest_ns);
    if (!latest_ns)
        return false;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_COUNTER, &slice);) {
        sight_id place = places.processes[slice.event->process];
        const char *name = sight_string(&view->profile->catalog, slice.event->name);
        if (!place)
            continue;
        struct sight_process_row *row = &overview->processes.items[place - 1];
        bool rss = strcmp(name, SIGHT_COUNTER_RSS) == 0;
        // The kernel's peak is of the process's whole life, so it may lie before a window that starts later.
        if (rss || (!view->from_ns && strcmp(name, SIGHT_COUNTER_PEAK_RSS) == 0))
            row->peak_rss_bytes = SIGHT_MAX(row->peak_rss_bytes, slice.weight);
        if (!rss && strcmp(name, SIGHT_COUNTER_HEAP) != 0)
            continue;
        if (slice.time_ns >= latest_ns[place][rss]) {
            latest_ns[place][rss] = slice.time_ns;
            *(rss ? &row->rss_bytes : &row->heap_bytes) = slice.weight;
        }
    }
    free(latest_ns);
    return true;
}

static sight_id top_stack(const struct sight_blame *blame, sight_id group)
{
    const struct sight_charge *top = sight_blame_culprit(blame, group);
    return top ? top->stack : 0;
}

// Only the largest site matters, so the many small amounts of a large recording are thinned to about
// WHERE_DRAWS, each kept with a chance in proportion to its size.
static void add_thinned(struct sight_blame *blame, struct sight_charge charge, uint64_t whole, uint64_t seed)
{
    uint64_t quantum = whole / WHERE_DRAWS + 1;
    if (charge.value < quantum && (!charge.value || sight_hash(&seed, sizeof seed) % quantum >= charge.value))
        return;
    charge.value = SIGHT_MAX(charge.value, quantum);
    sight_blame_add(blame, charge);
}

// A thread is where it spends its time. A process is where it spends its CPU time.
static void blame_time(struct sight_overview *overview, struct places places, struct sight_blame *threads,
                       struct sight_blame *processes)
{
    const struct sight_view *view = overview->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        const struct sight_event *ahead = sight_view_ahead(view, &slice);
        if (ahead->activity >= SIGHT_ACTIVITY_READY)
            __builtin_prefetch(&view->code.stacks[ahead->stack].caller_method);
        struct sight_charge charge = { 0,           slice.stack,   slice.thread, slice.duration_ns,
                                       slice.count, slice.samples, { 0, 0 } };
        if (slice.state == SIGHT_STATE_GVL || slice.state == SIGHT_STATE_LOCK ||
            slice.state == SIGHT_STATE_IO || sight_is_held_up(overview, &slice)) {
            charge.group = view->code.stacks[slice.stack].caller_method * SIGHT_STATES + slice.state;
            sight_blame_add(&overview->waits, charge);
        }
        if (!slice.event->stack)
            continue;
        const struct sight_times *times = &view->threads[slice.thread].times;
        charge.group = slice.thread;
        charge.value =
            SIGHT_MAX(slice.duration_ns, slice.weight) / (slice.state == SIGHT_STATE_IDLE ? BUSY_WEIGHT : 1);
        add_thinned(threads, charge,
                    sight_times_busy_ns(times) + times->states_ns[SIGHT_STATE_IDLE] / BUSY_WEIGHT +
                        times->cpu_ns,
                    slice.next);
        charge.group = slice.event->process;
        charge.value = slice.weight;
        add_thinned(processes, charge,
                    overview->processes.items[places.processes[charge.group] - 1].times.cpu_ns, slice.next);
    }
}

static bool find_wheres(struct sight_overview *overview, struct places places)
{
    const struct sight_view *view = overview->view;
    struct sight_blame threads = sight_blame_start(view);
    struct sight_blame groups = sight_blame_start(view);
    struct sight_blame processes = sight_blame_start(view);
    blame_time(overview, places, &threads, &processes);
    bool whole = sight_blame_finish(&threads) && sight_blame_finish(&processes);
    SIGHT_EACH (charge, &threads.methods) {
        struct sight_charge regrouped = *charge;
        regrouped.group = places.groups[charge->group];
        sight_blame_add(&groups, regrouped);
    }
    whole = whole && sight_blame_finish(&groups);
    for (sight_id id = 1; id <= view->profile->threads.last; id++)
        overview->thread_wheres[id] = top_stack(&threads, id);
    for (sight_id place = 1; place <= overview->groups.count; place++)
        overview->groups.items[place - 1].where = top_stack(&groups, place);
    SIGHT_EACH (row, &overview->processes)
        row->where = top_stack(&processes, row->process);
    sight_blame_deinit(&threads);
    sight_blame_deinit(&groups);
    sight_blame_deinit(&processes);
    return whole;
}

static int compare_processes(const void *left, const void *right)
{
    const struct sight_process_row *a = left;
    const struct sight_process_row *b = right;
    if (a->times.cpu_ns != b->times.cpu_ns)
        return a->times.cpu_ns > b->times.cpu_ns ? -1 : 1;
    return (a->process > b->process) - (a->process < b->process);
}

static int compare_groups(const void *left, const void *right)
{
    const struct sight_thread_group *a = left;
    const struct sight_thread_group *b = right;
    uint64_t a_ns = a->times.cpu_ns + sight_times_busy_ns(&a->times) / a->count;
    uint64_t b_ns = b->times.cpu_ns + sight_times_busy_ns(&b->times) / b->count;
    if (a->idle != b->idle)
        return a->idle - b->idle;
    return a_ns != b_ns ? (a_ns < b_ns) - (a_ns > b_ns) : (a->thread > b->thread) - (a->thread < b->thread);
}

static bool add_rows(struct sight_overview *overview)
{
    const struct sight_profile *profile = overview->view->profile;
    struct places places = {
        .groups = calloc((size_t)profile->threads.last + 1, sizeof *places.groups),
        .processes = calloc((size_t)profile->processes.last + 1, sizeof *places.processes),
    };
    overview->thread_wheres = calloc((size_t)profile->threads.last + 1, sizeof *overview->thread_wheres);
    bool whole = places.groups && places.processes && overview->thread_wheres &&
                 add_processes(overview, places) && add_threads(overview, places) &&
                 add_counters(overview, places) && find_wheres(overview, places);
    free(places.groups);
    free(places.processes);
    if (overview->processes.count)
        qsort(overview->processes.items, overview->processes.count, sizeof *overview->processes.items,
              compare_processes);
    if (whole && overview->groups.count)
        qsort(overview->groups.items, overview->groups.count, sizeof *overview->groups.items, compare_groups);
    return whole;
}

static bool add_sites(struct sight_overview *overview)
{
    const struct sight_view *view = overview->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_FIBER_WAIT, &slice);) {
        if (!view->code.stacks[slice.stack].awaits_work)
            sight_blame_add(
                &overview->fiber_waits,
                (struct sight_charge){
                    0, slice.stack, slice.thread, slice.duration_ns, slice.count, slice.samples, { 0, 0 } });
    }
    sight_blame_memory(&overview->allocations, SIGHT_EVENT_ALLOCATION);
    sight_blame_memory(&overview->heap, SIGHT_EVENT_HEAP);
    return sight_blame_rank(&overview->waits) && sight_blame_rank(&overview->fiber_waits) &&
           sight_blame_rank(&overview->allocations) && sight_blame_rank(&overview->heap);
}

static bool add_requests(struct sight_overview *overview)
{
    const struct sight_view *view = overview->view;
    struct sight_endpoints endpoints;
    bool whole = sight_endpoints_init(&endpoints, view) && sight_label_groups_init(&overview->labels, view) &&
                 sight_tests_init(&overview->tests, view) &&
                 sight_statements_init(&overview->statements, view, &endpoints) &&
                 (!view->options.tail || sight_tails_init(&overview->tails, view, &endpoints));
    sight_endpoints_deinit(&endpoints);
    return whole;
}

static int by_own(const void *left, const void *right)
{
    const struct sight_method *a = left;
    const struct sight_method *b = right;
    if (a->own != b->own)
        return a->own > b->own ? -1 : 1;
    return a->total != b->total ? (a->total < b->total) - (a->total > b->total)
                                : (a->function > b->function) - (a->function < b->function);
}

static bool put_application_first(struct sight_overview *overview)
{
    struct sight_methods *methods = &overview->methods;
    struct sight_method *ordered = calloc(methods->count + 1, sizeof *ordered);
    if (!ordered)
        return false;
    size_t count = 0;
    for (size_t i = 0; i < methods->count; i++) {
        if (sight_method_is_application(overview->view, &methods->items[i]))
            ordered[count++] = methods->items[i];
    }
    qsort(ordered, count, sizeof *ordered, by_own);
    overview->application_method_count = count;
    for (size_t i = 0; i < methods->count; i++) {
        if (!sight_method_is_application(overview->view, &methods->items[i]))
            ordered[count++] = methods->items[i];
    }
    free(methods->items);
    methods->items = ordered;
    return true;
}

bool sight_overview_init(struct sight_overview *overview, const struct sight_view *view,
                         enum sight_whole whole_of, struct sight_error *err)
{
    *overview = (struct sight_overview){ .view = view };
    overview->waits = overview->fiber_waits = overview->allocations = overview->heap =
        sight_blame_start(view);
    if (!sight_findings_init(&overview->findings, view, err) ||
        !(whole_of == SIGHT_OF_BUSY_TIME
              ? sight_outline_init_busy(&overview->outline, view, &overview->resting_ns, err)
              : sight_outline_init(&overview->outline, view, err)) ||
        !sight_methods_init(&overview->methods, view, &overview->outline, true, err) ||
        !sight_methods_weigh_samples(&overview->methods, view, err))
        return false;
    sight_write_notes(view, &overview->notes);
    if (!overview->outline.sum)
        sight_explain_emptiness(view, &overview->emptiness);
    bool whole = put_application_first(overview) && add_rows(overview) && add_sites(overview) &&
                 add_requests(overview) && sight_holders_init(&overview->holders, view) &&
                 sight_gc_init(&overview->gc, view) && sight_rss_readings_init(&overview->rss, view) &&
                 sight_requires_init(&overview->requires, view);
    if (view->options.metric == SIGHT_METRIC_SAMPLES)
        overview->times.samples = overview->outline.sum;
    return (whole && !overview->notes.failed && !overview->emptiness.failed) || sight_fail_memory(err);
}

void sight_overview_deinit(struct sight_overview *overview)
{
    SIGHT_FREE(&overview->processes);
    SIGHT_FREE(&overview->groups);
    free(overview->thread_wheres);
    sight_findings_deinit(&overview->findings);
    sight_outline_deinit(&overview->outline);
    sight_methods_deinit(&overview->methods);
    sight_blame_deinit(&overview->waits);
    sight_blame_deinit(&overview->fiber_waits);
    sight_blame_deinit(&overview->allocations);
    sight_blame_deinit(&overview->heap);
    sight_holders_deinit(&overview->holders);
    sight_label_groups_deinit(&overview->labels);
    sight_statements_deinit(&overview->statements);
    sight_tails_deinit(&overview->tails);
    SIGHT_FREE(&overview->rss);
    sight_tests_deinit(&overview->tests);
    sight_requires_deinit(&overview->requires);
    sight_gc_deinit(&overview->gc);
    sight_buffer_deinit(&overview->notes);
    sight_buffer_deinit(&overview->emptiness);
}
