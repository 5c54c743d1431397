#include "findings/lock_contention.h"

#include <string.h>

#include "base/clock.h"
#include "base/words.h"
#include "findings/deadlock.h"
#include "findings/pools.h"

enum {
    MOST_GATES = 8
};

static const uint64_t LEAST_WAIT_NS = 100 * SIGHT_MS;
static const double LEAST_SHARE_OF_WINDOW = 0.1, LEAST_SHARE_OF_BUSY = 0.1;

static const double LEAST_OWNER_SHARE = 0.25;

// A method that takes a lock. Those whose owners are in one method make one finding, under their leader.
struct gate {
    sight_id method;
    sight_id queue_frame; // the line that waits on a Queue; 0 for any other wait
    sight_id leader;      // a gate's id; 0 when it is no finding
    bool pool, examined;
    uint64_t wait_ns, count;
    struct sight_charge waiter, owner;
    uint64_t owned_ns; // what the owner's value is a share of
    bool inferred;
};

struct contention {
    const struct sight_view *view;
    const struct sight_tallies *tallies;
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
        const struct sight_stack_facts *facts = &view->code.stacks[slice.stack];
        bool on_queue = slice.reason == SIGHT_REASON_QUEUE && facts->in_application && !facts->awaits_work;
        if (slice.state != SIGHT_STATE_LOCK && !on_queue)
            continue;
        sight_id id =
            sight_table_intern(&contention->gates, (sight_id[]){ gate_method(view, slice.stack),
                                                                 on_queue ? facts->site_frame : 0 });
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

static bool infer_pool(const struct contention *contention, sight_id id, struct sight_pool *pool)
{
    const struct gate *gate = gate_at(contention, id);
    bool *threads = calloc((size_t)contention->view->profile->threads.last + 1, sizeof *threads);
    struct sight_waiters waiters = { .stack = gate->waiter.stack,
                                     .thread = gate->waiter.thread,
                                     .threads = threads,
                                     .ns = gate->wait_ns,
                                     .count = gate->count };
    for (sight_id row = 1; threads && row <= contention->visits.last; row++) {
        const sight_id *visit = sight_table_row(&contention->visits, row);
        threads[visit[1]] |= visit[0] == id;
        waiters.thread_count += visit[0] == id;
    }
    bool whole = threads && sight_infer_pool(pool, contention->tallies, &waiters);
    free(threads);
    return whole;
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
    gate->pool = gate->queue_frame || view->code.stacks[gate->waiter.stack].reason == SIGHT_REASON_CONDVAR;
    if (sight_is_deadlocked(view, findings, sight_site_method(view, gate->waiter.stack)))
        return true;
    gate->owned_ns = sight_blame_sum(&contention->owners, id);
    if (!gate->pool && gate->owned_ns > gate->wait_ns / 4) {
        gate->owner = *sight_blame_culprit(&contention->owners, id);
    } else {
        struct sight_pool pool;
        if (!infer_pool(contention, id, &pool))
            return false;
        if (gate->pool && !pool.is_resource)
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

static bool add_finding(const struct contention *contention, const struct gate *gate,
                        struct sight_crowd crowd, struct sight_findings *findings)
{
    const struct sight_view *view = contention->view;
    struct sight_finding finding = { .kind = SIGHT_FINDING_LOCK_CONTENTION,
                                     .saving_ns = gate->wait_ns,
                                     .count = gate->count,
                                     .metric = SIGHT_METRIC_WALL,
                                     .thread = gate->waiter.thread,
                                     .stack = gate->waiter.stack,
                                     .explained = gate->waiter.stack };
    struct sight_lock_contention facts = {
        .crowd = crowd, .waiter = gate->waiter.stack, .pool = gate->pool, .inferred = gate->inferred
    };
    if (gate->owner.stack && (double)gate->owner.value >= LEAST_OWNER_SHARE * (double)gate->owned_ns) {
        facts.owner = finding.stack = gate->owner.stack;
        facts.owner_thread = finding.thread = gate->owner.thread;
        facts.owner_share = (double)gate->owner.value / (double)gate->owned_ns;
        finding.victim = sight_site_of(&view->code, gate->waiter.stack);
    }
    if (gate->pool && gate->owned_ns) {
        facts.in_use = (double)gate->owned_ns / (double)(view->to_ns - view->from_ns);
        facts.wanting = (double)(gate->owned_ns + gate->wait_ns) / (double)(view->to_ns - view->from_ns);
    }
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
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
    // A wait on a Queue counts as idle until it is known to be for a pool.
    if (view->code.stacks[gate->waiter.stack].state == SIGHT_STATE_IDLE)
        crowd.busy_ns += gate->wait_ns;
    double wait_ns = (double)gate->wait_ns;
    if (gate->wait_ns < LEAST_WAIT_NS ||
        wait_ns < LEAST_SHARE_OF_WINDOW * (double)(view->to_ns - view->from_ns) ||
        wait_ns < LEAST_SHARE_OF_BUSY * (double)crowd.busy_ns)
        return true;
    return add_finding(contention, gate, crowd, findings);
}

bool sight_find_lock_contention(const struct sight_view *view, struct sight_findings *findings)
{
    if (view->times.states_ns[SIGHT_STATE_LOCK] + view->times.states_ns[SIGHT_STATE_IDLE] +
            view->times.states_ns[SIGHT_STATE_IO] <
        LEAST_WAIT_NS)
        return true;
    struct contention contention = {
        .view = view,
        .tallies = &findings->tallies,
        .gates = SIGHT_TABLE(struct gate, offsetof(struct gate, leader)),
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
