// Threads spend much of their busy time waiting for a Mutex, a Monitor or a pool.
#include <string.h>

#include "analysis/phrases.h"
#include "base/clock.h"
#include "base/words.h"
#include "findings/deadlock.h"
#include "findings/pools.h"

enum {
    MOST_GATES = 8
};

static const uint64_t LEAST_WAIT_NS = 100 * SIGHT_MS;
static const double LEAST_SHARE_OF_WINDOW = 0.1, LEAST_SHARE_OF_BUSY = 0.1;

// A method that takes a lock. Those whose owners are in one method make one finding, under their leader.
struct gate {
    sight_id method;
    sight_id leader; // a gate's id; 0 when it is no finding
    bool condvar, examined;
    uint64_t wait_ns, count;
    struct sight_charge waiter, owner;
    uint64_t owned_ns; // what the owner's value is a share of
    bool inferred;
};

struct contention {
    const struct sight_view *view;
    struct sight_table gates;
    struct sight_table visits;          // of { gate, thread }
    struct sight_blame waiters, owners; // by gate
};

static struct gate *gate_at(const struct contention *contention, sight_id id)
{
    return sight_table_row(&contention->gates, id);
}

// The innermost method that is not part of the locks themselves.
static sight_id gate_method(const struct sight_view *view, sight_id stack)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    for (sight_id id = stack; id; id = sight_stack_at(catalog, id).parent) {
        const struct sight_function_facts *facts = &view->code.functions[sight_leaf_function(catalog, id)];
        const char *file =
            sight_string(catalog, sight_function_at(catalog, sight_leaf_function(catalog, id)).file);
        if (facts->owner != SIGHT_OWNER_NATIVE && !facts->wait && *file && *file != '<' &&
            strcmp(sight_base_name(file), "monitor.rb") != 0)
            return facts->method;
    }
    return sight_site_method(view, stack);
}

static bool gather(struct contention *contention)
{
    const struct sight_view *view = contention->view;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_TIME, &slice);) {
        if (slice.state != SIGHT_STATE_LOCK)
            continue;
        sight_id method = gate_method(view, slice.stack);
        sight_id id = sight_table_intern(&contention->gates, &method);
        if (!id || !sight_table_intern(&contention->visits, (sight_id[]){ id, slice.thread }))
            return false;
        gate_at(contention, id)->wait_ns += slice.duration_ns;
        gate_at(contention, id)->count += slice.count;
        const struct sight_event *event = slice.event;
        sight_blame_add(
            &contention->waiters,
            (struct sight_charge){ id, slice.stack, slice.thread, slice.duration_ns, 0, 0, { 0, 0 } });
        if (event->cause_stack)
            sight_blame_add(
                &contention->owners,
                (struct sight_charge){
                    id, event->cause_stack, event->cause_thread, slice.duration_ns, 0, 0, { 0, 0 } });
    }
    return sight_blame_finish(&contention->waiters) && sight_blame_finish(&contention->owners);
}

static sight_id worst_unexamined(const struct contention *contention)
{
    sight_id worst = 0;
    for (sight_id id = 1; id <= contention->gates.last; id++) {
        if (!gate_at(contention, id)->examined &&
            gate_at(contention, id)->wait_ns > gate_at(contention, worst)->wait_ns)
            worst = id;
    }
    return worst;
}

static sight_id sole_waiter(const struct contention *contention, sight_id gate)
{
    sight_id thread = 0;
    for (sight_id row = 1; row <= contention->visits.last; row++) {
        const sight_id *visit = sight_table_row(&contention->visits, row);
        if (visit[0] == gate && thread)
            return 0;
        thread = visit[0] == gate ? visit[1] : thread;
    }
    return thread;
}

static sight_id culprit_method(const struct sight_view *view, const struct gate *gate)
{
    return sight_site_method(view, gate->owner.stack ? gate->owner.stack : gate->waiter.stack);
}

static bool examine(struct contention *contention, sight_id id, const struct sight_findings *findings)
{
    const struct sight_view *view = contention->view;
    struct gate *gate = gate_at(contention, id);
    gate->examined = true;
    gate->waiter = *sight_blame_culprit(&contention->waiters, id);
    gate->condvar = view->code.stacks[gate->waiter.stack].reason == SIGHT_REASON_CONDVAR;
    if (sight_is_deadlocked(view, findings, sight_site_method(view, gate->waiter.stack)))
        return true;
    gate->owned_ns = sight_blame_sum(&contention->owners, id);
    if (!gate->condvar && gate->owned_ns > gate->wait_ns / 4) {
        gate->owner = *sight_blame_culprit(&contention->owners, id);
    } else {
        struct sight_pool pool;
        if (!sight_infer_pool(&pool, view, gate->waiter.stack, sole_waiter(contention, id), gate->wait_ns,
                              gate->count))
            return false;
        if (gate->condvar && !pool.is_resource)
            return true;
        gate->owner = pool.holder;
        gate->owned_ns = pool.held_ns;
        gate->inferred = true;
    }
    sight_id leader = 1;
    while (leader <= contention->gates.last &&
           (gate_at(contention, leader)->leader != leader ||
            culprit_method(view, gate_at(contention, leader)) != culprit_method(view, gate)))
        leader++;
    gate->leader = leader <= contention->gates.last ? leader : id;
    if (gate->leader != id) {
        gate_at(contention, leader)->wait_ns += gate->wait_ns;
        gate_at(contention, leader)->count += gate->count;
    }
    return true;
}

static void describe(const struct sight_view *view, const struct gate *gate, const struct sight_crowd *crowd,
                     struct sight_finding *finding)
{
    struct sight_site waiter = sight_site_of(&view->code, gate->waiter.stack);
    finding->saving_ns = gate->wait_ns;
    finding->count = gate->count;
    finding->metric = SIGHT_METRIC_WALL;
    sight_buffer_printf(&finding->message, "%s waited for a %s in %s %s of %s busy time",
                        sight_phrase_crowd(view, crowd).text, gate->condvar ? "pool" : "lock",
                        waiter.function,
                        sight_amount_percent((double)gate->wait_ns, (double)crowd->busy_ns, false).text,
                        crowd->count > 1 ? "their" : "its");
    if (gate->count)
        sight_buffer_printf(&finding->message, ": %s", sight_phrase_waits(gate->count, gate->wait_ns).text);
    if (!gate->owner.stack) {
        sight_finding_blame(finding, view, gate->waiter.thread, gate->waiter.stack);
        sight_finding_add_evidence(finding, "Waiting in %s", sight_phrase_site(view, waiter).text);
        return;
    }
    sight_finding_blame(finding, view, gate->owner.thread, gate->owner.stack);
    finding->victim = waiter;
    sight_finding_add_evidence(
        finding, "%s by %s in %s (%s of the %s)", gate->inferred ? "Probably held" : "Held",
        sight_phrase_threads(view, gate->owner.thread, 1).text,
        sight_phrase_site(view, finding->culprit).text,
        sight_amount_percent((double)gate->owner.value, (double)gate->owned_ns, false).text,
        gate->inferred ? "holding" : "waiting");
    // A shared method such as Db#query says little without its caller.
    const char *caller =
        sight_string(&view->profile->catalog, view->code.stacks[gate->owner.stack].caller_method);
    if (*caller && *caller != '<' && caller != waiter.function)
        sight_finding_add_evidence(finding, "That was called from %s", caller);
}

static bool report(const struct contention *contention, sight_id id, struct sight_findings *findings)
{
    const struct sight_view *view = contention->view;
    const struct gate *gate = gate_at(contention, id);
    bool *seen = calloc((size_t)view->profile->threads.last + 1, sizeof *seen);
    if (!seen)
        return false;
    struct sight_crowd crowd = { 0 };
    for (sight_id row = 1; row <= contention->visits.last; row++) {
        const sight_id *visit = sight_table_row(&contention->visits, row);
        if (gate_at(contention, visit[0])->leader == id && !seen[visit[1]]) {
            seen[visit[1]] = true;
            sight_crowd_add(&crowd, view, visit[1]);
        }
    }
    free(seen);
    double wait_ns = (double)gate->wait_ns;
    if (gate->wait_ns < LEAST_WAIT_NS ||
        wait_ns < LEAST_SHARE_OF_WINDOW * (double)(view->to_ns - view->from_ns) ||
        wait_ns < LEAST_SHARE_OF_BUSY * (double)crowd.busy_ns)
        return true;
    struct sight_finding *finding =
        sight_findings_begin(findings, SIGHT_FINDING_LOCK_CONTENTION,
                             gate->condvar ? "give the resource back sooner, or make the pool larger"
                                           : "move the slow work out of the lock, or split the lock");
    if (finding)
        describe(view, gate, &crowd, finding);
    return finding != NULL;
}

bool sight_find_lock_contention(const struct sight_view *view, struct sight_findings *findings)
{
    if (view->times.states_ns[SIGHT_STATE_LOCK] < LEAST_WAIT_NS)
        return true;
    struct contention contention = {
        .view = view,
        .gates = SIGHT_TABLE(struct gate, sizeof(sight_id)),
        .visits = SIGHT_SET(sight_id[2]),
        .waiters = sight_blame_start(view),
        .owners = sight_blame_start(view),
    };
    bool whole = gather(&contention);
    for (size_t i = 0; whole && i < MOST_GATES; i++) {
        sight_id id = worst_unexamined(&contention);
        if (!id || gate_at(&contention, id)->wait_ns < (view->to_ns - view->from_ns) / 50)
            break;
        whole = examine(&contention, id, findings);
    }
    for (sight_id id = 1; whole && id <= contention.gates.last; id++)
        whole = gate_at(&contention, id)->leader != id || report(&contention, id, findings);
    sight_table_deinit(&contention.gates);
    sight_table_deinit(&contention.visits);
    sight_blame_deinit(&contention.waiters);
    sight_blame_deinit(&contention.owners);
    return whole;
}
