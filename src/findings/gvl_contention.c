// Threads that are ready to run spend much of their busy time waiting for the GVL.
#include "analysis/phrases.h"
#include "base/clock.h"
#include "findings/blame.h"
#include "findings/findings.h"

static const uint64_t LEAST_WAIT_NS = 100 * SIGHT_MS;
// Of a process's time. On a crowded machine, threads wait for a CPU and look as if they waited for a GVL that
// nobody holds: hence the least holding.
static const double LEAST_WAIT_SHARE = 0.1, LEAST_HOLD_SHARE = 0.1;
static const double LEAST_SHARE_OF_BUSY = 0.2;
// A family that runs no application code and takes less of the window's CPU time is only housekeeping.
static const double LEAST_CPU_SHARE = 0.05;

struct family {
    sight_id name, thread;
    size_t count;
    struct sight_times times;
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

// Holding counts whatever the filters, which may have left only the waiters.
static bool is_crowded(const struct sight_view *view, sight_id process, const struct sight_times *times)
{
    double span_ns = (double)sight_view_process_ns(view, process);
    uint64_t held_ns = times->states_ns[SIGHT_STATE_RUBY] + times->states_ns[SIGHT_STATE_GC];
    bool partial = view->options.thread_glob || view->options.label_count;
    return wait_ns(times) && (double)wait_ns(times) >= LEAST_WAIT_SHARE * span_ns &&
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
        family->thread = id;
        family->count++;
        sight_times_add(&family->times, &view->threads[id].times);
    }
    free(processes);
    return !contention->families.failed;
}

static bool is_victim(const struct sight_view *view, const struct family *family)
{
    return wait_ns(&family->times) &&
           (double)wait_ns(&family->times) >=
               LEAST_SHARE_OF_BUSY * (double)sight_times_busy_ns(&family->times) &&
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

static void name_holder(const struct contention *contention, struct sight_finding *finding)
{
    const struct sight_view *view = contention->view;
    uint64_t known_ns = sight_blame_sum(&contention->holders, BY_CAUSE);
    bool by_cause = known_ns >= finding->saving_ns / 4 || !sight_blame_top(&contention->holders, BY_HOLDING);
    const struct sight_charge *holder =
        sight_blame_culprit(&contention->holders, by_cause ? BY_CAUSE : BY_HOLDING);
    if (!holder)
        return;
    sight_finding_blame(finding, view, holder->thread, holder->stack);
    bool each_other =
        view->threads[holder->thread].family == contention->worst->name && contention->worst->count > 1;
    double whole_ns =
        (double)(by_cause ? finding->saving_ns : sight_blame_sum(&contention->holders, BY_HOLDING));
    sight_finding_add_evidence(finding, "Held by %s in %s (%s of the %s)",
                               each_other ? "each other" : sight_phrase_threads(view, holder->thread, 1).text,
                               sight_phrase_site(view, finding->culprit).text,
                               sight_amount_percent((double)holder->value, whole_ns, false).text,
                               by_cause ? "waiting" : "holding");
    if (each_other)
        finding->suggestion = "make this code cheaper, or run more processes with fewer threads each";
    if (!by_cause)
        finding->metric = SIGHT_METRIC_GVL_WAIT;
}

static void describe(const struct contention *contention, struct sight_finding *finding)
{
    const struct sight_view *view = contention->view;
    const struct family *worst = contention->worst;
    double worst_ns = (double)wait_ns(&worst->times);
    finding->saving_ns = wait_ns(&contention->victims);
    finding->count = contention->victims.gvl_waits;
    finding->metric = SIGHT_METRIC_GVL_CAUSED;
    sight_buffer_printf(
        &finding->message, "%s waited for the GVL %s of %s busy time",
        sight_phrase_threads(view, worst->thread, worst->count).text,
        sight_amount_percent(worst_ns, (double)sight_times_busy_ns(&worst->times), false).text,
        worst->count > 1 ? "their" : "its");
    if (worst->times.gvl_waits)
        sight_buffer_printf(&finding->message, ": %s",
                            sight_phrase_waits(worst->times.gvl_waits, wait_ns(&worst->times)).text);
    name_holder(contention, finding);
    const struct sight_charge *waiter = sight_blame_culprit(&contention->waiters, BY_CAUSE);
    if (waiter)
        finding->victim = sight_site_of(&view->code, waiter->stack);
    double others_ns = (double)finding->saving_ns - worst_ns;
    if (others_ns > worst_ns / 10)
        sight_finding_add_evidence(
            finding, "%s waited %s too",
            sight_phrase_count(contention->victim_count - worst->count, "other thread", "other threads").text,
            sight_amount_ns(others_ns).text);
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
    if (contention.worst && lost_ns >= LEAST_WAIT_NS && lost_ns >= (view->to_ns - view->from_ns) / 20) {
        struct sight_finding *finding =
            blame_holders(&contention)
                ? sight_findings_begin(findings, SIGHT_FINDING_GVL_CONTENTION,
                                       "move this work to another process, or make it cheaper")
                : NULL;
        if (finding)
            describe(&contention, finding);
        whole = finding != NULL;
    }
    sight_table_deinit(&contention.families);
    free(contention.family_ids);
    sight_blame_deinit(&contention.holders);
    sight_blame_deinit(&contention.waiters);
    return whole;
}
