#include "findings/gvl_contention.h"

#include <math.h>

#include "base/clock.h"
#include "findings/blame.h"

static const uint64_t LEAST_WAIT_NS = 100 * SIGHT_MS;
// Of a process's time. On a crowded machine, threads wait for a CPU and look as if they waited for a GVL that
// nobody holds: hence the least holding.
static const double LEAST_WAIT_SHARE = 0.1, LEAST_HOLD_SHARE = 0.1;
static const double LEAST_SHARE_OF_BUSY = 0.2;
// A family that runs no application code and takes less of the window's CPU time is only housekeeping.
static const double LEAST_CPU_SHARE = 0.05;

static const double LEAST_HOLDER_SHARE = 0.25;

struct family {
    sight_id name, thread;
    size_t count;
    struct sight_times times;
    uint64_t crowding_ns; // the part of its waits in which the holder had no CPU
    size_t processes;
    bool runs_application;
};

struct contention {
    const struct sight_view *view;
    struct sight_table families;
    sight_id *family_ids; // by thread; 0 outside the crowded processes
    const struct family *worst;
    struct sight_times victims;
    size_t victim_count;
    struct sight_blame holders, waiters;
};

static uint64_t wait_ns(const struct sight_times *times)
{
    return times->states_ns[SIGHT_STATE_GVL];
}

// Of a process's waits for the GVL, the share that an idle machine would not have: its holders wanted a CPU.
static double crowding(const struct sight_times *process)
{
    uint64_t starved_ns = process->states_ns[SIGHT_STATE_STARVED];
    return (double)starved_ns / (double)SIGHT_MAX(starved_ns + process->cpu_ns, 1);
}

// Holding counts whatever the filters, which may have left only the waiters.
static bool is_crowded(const struct sight_view *view, sight_id process, const struct sight_times *times)
{
    double span_ns = (double)sight_view_process_ns(view, process);
    span_ns =
        SIGHT_MAX(span_ns - (double)times->states_ns[SIGHT_STATE_STARVED], span_ns * (1 - crowding(times)));
    uint64_t held_ns = times->states_ns[SIGHT_STATE_RUBY] + times->states_ns[SIGHT_STATE_GC];
    bool partial = view->options.thread_glob || view->options.label_count;
    return wait_ns(times) && (double)wait_ns(times) * (1 - crowding(times)) >= LEAST_WAIT_SHARE * span_ns &&
           (partial || (double)held_ns >= LEAST_HOLD_SHARE * span_ns);
}

static bool gather_families(struct contention *contention)
{
    const struct sight_view *view = contention->view;
    const struct sight_profile *profile = view->profile;
    struct sight_times *processes = calloc((size_t)profile->processes.last + 1, sizeof *processes);
    if (!processes)
        return false;
    for (sight_id id = 1; id <= profile->threads.last; id++)
        sight_times_add(&processes[sight_thread_at(profile, id)->process], &view->threads[id].times);
    for (sight_id id = 1; id <= profile->threads.last; id++) {
        sight_id process = sight_thread_at(profile, id)->process;
        if (!view->threads[id].selected || !is_crowded(view, process, &processes[process]))
            continue;
        contention->family_ids[id] = sight_table_intern(&contention->families, &view->threads[id].family);
        if (!contention->family_ids[id])
            break;
        struct family *family = sight_table_row(&contention->families, contention->family_ids[id]);
        family->processes += !family->count || sight_thread_at(profile, family->thread)->process != process;
        family->crowding_ns +=
            (uint64_t)(crowding(&processes[process]) * (double)wait_ns(&view->threads[id].times));
        family->thread = id;
        family->count++;
        sight_times_add(&family->times, &view->threads[id].times);
    }
    free(processes);
    return !contention->families.failed;
}

static bool is_victim(const struct sight_view *view, const struct family *family)
{
    uint64_t busy_ns = sight_times_busy_ns(&family->times) - family->times.states_ns[SIGHT_STATE_STARVED];
    return wait_ns(&family->times) &&
           (double)(wait_ns(&family->times) - family->crowding_ns) >=
               LEAST_SHARE_OF_BUSY * (double)(busy_ns - family->crowding_ns) &&
           (family->runs_application ||
            (double)family->times.cpu_ns >= LEAST_CPU_SHARE * (double)(view->to_ns - view->from_ns));
}

static void find_victims(struct contention *contention)
{
    const struct sight_view *view = contention->view;
    size_t undecided = contention->families.last;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        sight_id id = contention->family_ids[slice.thread];
        struct family *family = sight_table_row(&contention->families, id);
        if (!id || family->runs_application || !view->code.stacks[slice.stack].in_application)
            continue;
        family->runs_application = true;
        if (!--undecided)
            break;
    }
    for (sight_id id = 1; id <= contention->families.last; id++) {
        const struct family *family = sight_table_row(&contention->families, id);
        if (!is_victim(view, family))
            continue;
        sight_times_add(&contention->victims, &family->times);
        contention->victim_count += family->count;
        if (!contention->worst || wait_ns(&family->times) > wait_ns(&contention->worst->times))
            contention->worst = family;
    }
}

// Samplers that cannot tell the holder of each wait still know who held the GVL at all.
enum {
    BY_CAUSE,
    BY_HOLDING
};

static bool blame_holders(struct contention *contention)
{
    const struct sight_view *view = contention->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        const struct sight_event *event = slice.event;
        if (!contention->family_ids[slice.thread])
            continue;
        struct sight_charge charge = { BY_HOLDING, event->stack, slice.thread, slice.duration_ns, slice.count,
                                       0,          { 0, 0 } };
        if (event->stack && (slice.state == SIGHT_STATE_RUBY || slice.state == SIGHT_STATE_GC))
            sight_blame_add(&contention->holders, charge);
        const struct family *family =
            sight_table_row(&contention->families, contention->family_ids[slice.thread]);
        if (slice.state != SIGHT_STATE_GVL || !is_victim(view, family))
            continue;
        charge.group = BY_CAUSE;
        if (event->stack && family == contention->worst)
            sight_blame_add(&contention->waiters, charge);
        charge.stack = event->cause_stack;
        charge.thread = event->cause_thread;
        if (charge.stack)
            sight_blame_add(&contention->holders, charge);
    }
    return sight_blame_finish(&contention->holders) && sight_blame_finish(&contention->waiters);
}

// Where the thread's block is, if the application started it.
static sight_id starter_of(const struct sight_view *view, sight_id stack)
{
    sight_id site = view->code.stacks[stack].in_application ? view->code.stacks[stack].site : 0;
    while (site && sight_caller_site(&view->code, site))
        site = sight_caller_site(&view->code, site);
    return sight_stack_at(&view->profile->catalog, site).parent ? 0 : site;
}

static void name_holder(const struct contention *contention, struct sight_finding *finding,
                        struct sight_gvl_contention *facts)
{
    const struct sight_view *view = contention->view;
    uint64_t known_ns = sight_blame_sum(&contention->holders, BY_CAUSE);
    facts->by_cause =
        known_ns >= finding->saving_ns / 4 || !sight_blame_top(&contention->holders, BY_HOLDING);
    sight_id group = facts->by_cause ? BY_CAUSE : BY_HOLDING;
    const struct sight_charge *holder = sight_blame_culprit(&contention->holders, group);
    if (!holder)
        return;
    double known = (double)sight_blame_sum(&contention->holders, group);
    facts->holder_thread = holder->thread;
    facts->holder_stack = holder->stack;
    facts->holder_share = (double)holder->value / (facts->by_cause ? (double)finding->saving_ns : known);
    facts->stands_out = (double)holder->value >= LEAST_HOLDER_SHARE * known;
    facts->each_other =
        view->threads[holder->thread].family == contention->worst->name && contention->worst->count > 1;
    finding->metric = facts->by_cause ? SIGHT_METRIC_GVL_CAUSED : SIGHT_METRIC_GVL_WAIT;
    finding->stack = facts->stands_out ? holder->stack : starter_of(view, holder->stack);
    finding->thread = finding->stack ? holder->thread : 0;
}

// A thread that needs the GVL for a share of its time leaves room for so many in all.
static size_t enough_threads(const struct sight_times *times)
{
    const uint64_t *states = times->states_ns;
    double held_ns = (double)SIGHT_MAX(times->ruby_cpu_ns + times->gc_cpu_ns, 1);
    return (size_t)fmin(round(1 + (double)(states[SIGHT_STATE_IO] + states[SIGHT_STATE_NATIVE]) / held_ns),
                        1e6);
}

static bool report(const struct contention *contention, struct sight_findings *findings)
{
    const struct sight_view *view = contention->view;
    const struct family *worst = contention->worst;
    struct sight_finding finding = { .kind = SIGHT_FINDING_GVL_CONTENTION,
                                     .saving_ns = wait_ns(&contention->victims),
                                     .count = contention->victims.gvl_waits,
                                     .metric = SIGHT_METRIC_GVL_CAUSED };
    struct sight_gvl_contention facts = {
        .thread = worst->thread,
        .threads = worst->count,
        .other_threads = contention->victim_count - worst->count,
        .times = worst->times,
        .threads_each = worst->count / worst->processes,
        .enough_threads = enough_threads(&worst->times),
    };
    name_holder(contention, &finding, &facts);
    const struct sight_charge *waiter = sight_blame_culprit(&contention->waiters, BY_CAUSE);
    if (waiter)
        finding.victim = sight_site_of(&view->code, waiter->stack);
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

bool sight_find_gvl_contention(const struct sight_view *view, struct sight_findings *findings)
{
    struct contention contention = {
        .view = view,
        .families = SIGHT_TABLE(struct family, sizeof(sight_id)),
        .family_ids = calloc((size_t)view->profile->threads.last + 1, sizeof(sight_id)),
        .holders = sight_blame_start(view),
        .waiters = sight_blame_start(view),
    };
    bool whole = contention.family_ids && gather_families(&contention);
    if (whole && contention.families.last)
        find_victims(&contention);
    uint64_t lost_ns = wait_ns(&contention.victims);
    if (contention.worst && lost_ns >= LEAST_WAIT_NS && lost_ns >= (view->to_ns - view->from_ns) / 20)
        whole = blame_holders(&contention) && report(&contention, findings);
    sight_table_deinit(&contention.families);
    free(contention.family_ids);
    sight_blame_deinit(&contention.holders);
    sight_blame_deinit(&contention.waiters);
    return whole;
}
