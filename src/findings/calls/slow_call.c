#include "findings/calls/slow_call.h"

#include "base/clock.h"
#include "findings/blame.h"
#include "findings/calls/replies.h"
#include "findings/gvl_contention.h"
#include "findings/loops.h"

enum {
    MOST_SUSPECTS = 24,
    SLOWER = 3,         // times the mean of the same method's other callers
    WAIT_PER_CPU = 15,  // a call that brings a batch is followed by more work than that
    LEAST_PARALLEL = 3, // threads
};

static const uint64_t LEAST_NS = 250 * SIGHT_MS;
static const uint64_t SLOW_NS = 100 * SIGHT_MS, SLOWISH_NS = 20 * SIGHT_MS, LONG_SLEEP_NS = 40 * SIGHT_MS;
static const double LEAST_SHARE = 0.45, LEAST_RUN_SHARE = 0.3;

// The waits of one endpoint at one stack.
struct suspect {
    sight_id endpoint, stack;
    sight_id thread;
    uint64_t ns, count, longest_ns;
    bool examined;
};

struct inquiry {
    const struct sight_tallies *tallies;
    const struct sight_table *suspects;
    const struct suspect *suspect;
    struct sight_slow_call facts;
    struct sight_finding finding;
    uint64_t count, cpu_ns;
    bool outweighed; // by another stack under the culprit, which is examined by itself
};

static uint64_t mean_ns(const struct suspect *suspect)
{
    return suspect->ns / SIGHT_MAX(suspect->count, 1);
}

// The block that IO.popen or Open3 yields to waits for the subprocess as well.
static bool is_in_subprocess_call(const struct sight_tallies *tallies, sight_id stack)
{
    const struct sight_view *view = tallies->view;
    sight_id site = view->code.stacks[stack].site;
    sight_id outer = sight_stack_at(&view->profile->catalog, site).parent;
    return (tallies->stacks[stack].called | tallies->stacks[outer].called) & SIGHT_DOES_SPAWN;
}

static enum sight_call_kind kind_of(const struct sight_tallies *tallies, sight_id stack)
{
    const struct sight_stack_facts *facts = &tallies->view->code.stacks[stack];
    if (!facts->in_application || facts->awaits_work || facts->in_scheduler || tallies->stacks[stack].loading)
        return SIGHT_CALL_NONE;
    if (facts->reason == SIGHT_REASON_SLEEP)
        return SIGHT_CALL_SLEEP;
    if (is_in_subprocess_call(tallies, stack) || tallies->stacks[stack].called & SIGHT_DOES_REAP)
        return SIGHT_CALL_SUBPROCESS;
    return facts->state == SIGHT_STATE_IO && facts->reason == SIGHT_REASON_IO ? SIGHT_CALL_REMOTE
                                                                              : SIGHT_CALL_NONE;
}

static sight_id frame_of(const struct sight_view *view, sight_id stack)
{
    return sight_stack_at(&view->profile->catalog, stack).frame;
}

static bool is_under_frame(const struct sight_view *view, sight_id stack, sight_id frame)
{
    sight_id site = view->code.stacks[stack].site;
    while (site && frame_of(view, site) != frame)
        site = sight_caller_site(&view->code, site);
    return site != 0;
}

// A method that others call too, and quickly, is only the way out. The culprit is its slow caller.
static void find_culprit(struct inquiry *inquiry)
{
    const struct sight_view *view = inquiry->tallies->view;
    const struct suspect *suspect = inquiry->suspect;
    sight_id site = view->code.stacks[suspect->stack].site;
    inquiry->finding.stack = site;
    uint64_t others_ns = 0;
    uint64_t others = 0;
    SIGHT_EACH_ROW (const struct suspect, other, inquiry->suspects) {
        if (!other->count || mean_ns(other) * SLOWER > mean_ns(suspect) ||
            view->code.stacks[other->stack].site_frame != frame_of(view, site))
            continue;
        sight_id own = site;
        for (sight_id at = view->code.stacks[other->stack].site;
             own && at && frame_of(view, own) == frame_of(view, at); at = sight_caller_site(&view->code, at))
            own = sight_caller_site(&view->code, own);
        if (!own || own == site)
            continue;
        others_ns += other->ns;
        others += other->count;
        if (!sight_is_script(view, own))
            inquiry->finding.stack = SIGHT_MIN(inquiry->finding.stack, own);
    }
    inquiry->facts.others_mean_ns = others ? others_ns / others : 0;
}

static uint64_t own_ns(const struct sight_times *times)
{
    const uint64_t *states = times->states_ns;
    return states[SIGHT_STATE_RUBY] + states[SIGHT_STATE_NATIVE] + states[SIGHT_STATE_GC] +
           states[SIGHT_STATE_IO] + states[SIGHT_STATE_LOCK];
}

static bool add_up(struct inquiry *inquiry)
{
    const struct sight_tallies *tallies = inquiry->tallies;
    const struct sight_view *view = tallies->view;
    struct sight_slow_call *facts = &inquiry->facts;
    struct sight_table threads = SIGHT_SET(sight_id);
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        if (!row->ns ||
            view->code.stacks[row->stack].site_frame != view->code.stacks[facts->stack].site_frame ||
            kind_of(tallies, row->stack) != facts->kind ||
            !is_under_frame(view, row->stack, frame_of(view, inquiry->finding.stack)))
            continue;
        inquiry->outweighed |= row->endpoint == facts->endpoint && row->ns > inquiry->suspect->ns;
        inquiry->finding.saving_ns += row->ns;
        inquiry->finding.count += row->count;
        if (row->endpoint != facts->endpoint)
            continue;
        facts->part_ns += row->ns;
        inquiry->count += row->count;
        facts->whole_ns += view->code.stacks[row->stack].state == SIGHT_STATE_IDLE ? row->ns : 0;
        sight_id known = threads.last;
        if (sight_table_intern(&threads, &row->thread) > known) {
            sight_crowd_add(&facts->crowd, view, row->thread);
            facts->whole_ns += own_ns(&view->threads[row->thread].times);
            inquiry->cpu_ns += view->threads[row->thread].times.cpu_ns;
        }
    }
    if (facts->endpoint)
        facts->whole_ns = SIGHT_MAX(facts->part_ns, sight_endpoint_tally_of(tallies, facts->endpoint).own_ns);
    bool whole = !threads.failed;
    sight_table_deinit(&threads);
    return whole;
}

static bool is_under_method(const struct sight_view *view, sight_id stack, sight_id method)
{
    sight_id site = view->code.stacks[stack].site;
    while (site && sight_site_method(view, site) != method)
        site = sight_caller_site(&view->code, site);
    return site != 0;
}

static bool is_within(const struct sight_view *view, sight_id stack, sight_id site)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    if (!sight_is_script(view, site))
        return is_under_method(view, stack, sight_site_method(view, site));
    while (stack && sight_leaf_function(catalog, stack) != sight_leaf_function(catalog, site))
        stack = sight_stack_at(catalog, stack).parent;
    return stack != 0;
}

// Sleeps that follow exceptions, which were raised within the sleeping method or its caller, are a retry's.
// All blocks of a script go by one name, so there they must be within the very block.
static bool follows_exceptions(struct inquiry *inquiry)
{
    const struct sight_view *view = inquiry->tallies->view;
    sight_id site = view->code.stacks[inquiry->suspect->stack].site;
    sight_id outer = sight_caller_site(&view->code, site);
    sight_id caller = outer && !sight_is_script(view, outer) ? view->code.stacks[site].caller_method : 0;
    uint64_t raises = 0;
    sight_id class_name = 0;
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_RAISE, &slice);) {
        if (view->threads[slice.thread].family == view->threads[inquiry->suspect->thread].family &&
            (is_within(view, slice.stack, site) || (caller && is_under_method(view, slice.stack, caller)))) {
            raises += slice.count;
            class_name = slice.event->name;
        }
    }
    bool follows = raises > 1 && inquiry->count > 1 && raises >= inquiry->finding.count / 2 &&
                   raises <= 4 * inquiry->finding.count;
    inquiry->facts.retried = follows ? class_name : 0;
    return follows;
}

// The most calls at one stack within the method.
static uint64_t calls_within(const struct inquiry *inquiry, sight_id method)
{
    const struct sight_tallies *tallies = inquiry->tallies;
    uint64_t most = 0;
    SIGHT_EACH_ROW (const struct suspect, other, inquiry->suspects) {
        if (kind_of(tallies, other->stack) != SIGHT_CALL_SLEEP &&
            is_under_method(tallies->view, other->stack, method))
            most = SIGHT_MAX(most, other->count);
    }
    return most;
}

// A poller makes as many calls as it sleeps, or a multiple. After the attempt that succeeds, nobody sleeps.
static bool lies_between_attempts(const struct inquiry *inquiry)
{
    const struct suspect *suspect = inquiry->suspect;
    const struct sight_stack_facts *facts = &inquiry->tallies->view->code.stacks[suspect->stack];
    uint64_t calls = calls_within(inquiry, facts->site_method);
    calls = calls || !facts->caller_method ? calls : calls_within(inquiry, facts->caller_method);
    bool backs_off = (double)suspect->longest_ns >= 1.25 * (double)mean_ns(suspect);
    return calls >= suspect->count + SIGHT_MAX(suspect->count / 7, 3) &&
           (backs_off || calls + 3 <= 2 * suspect->count);
}

// A loop that sleeps itself, or through one method that does nothing else, keeps its pace. A sleep further
// down is a cost of each item.
static bool is_costly_sleep(struct inquiry *inquiry)
{
    const struct sight_tallies *tallies = inquiry->tallies;
    const struct sight_view *view = tallies->view;
    sight_id stack = inquiry->suspect->stack;
    if (follows_exceptions(inquiry) || inquiry->facts.endpoint)
        return true;
    if (inquiry->facts.part_ns < LONG_SLEEP_NS * inquiry->count ||
        sight_is_script(view, view->code.stacks[stack].site))
        return false;
    if (lies_between_attempts(inquiry))
        return true;
    sight_id loop = tallies->loops[stack];
    while (tallies->loops[loop] && !sight_is_driver(view, tallies->loops, tallies->loops[loop], stack))
        loop = tallies->loops[loop];
    if (!loop || sight_is_driver(view, tallies->loops, loop, stack))
        return false;
    size_t depth = sight_method_depth(view, stack) - sight_method_depth(view, loop);
    return depth > 1 ||
           (depth == 1 && calls_within(inquiry, sight_site_method(view, stack)) >= inquiry->count / 2 + 1);
}

static bool is_slow_reply(const struct inquiry *inquiry)
{
    const struct sight_tallies *tallies = inquiry->tallies;
    const struct sight_view *view = tallies->view;
    const struct sight_slow_call *facts = &inquiry->facts;
    sight_id stack = inquiry->suspect->stack;
    uint64_t mean = facts->part_ns / SIGHT_MAX(inquiry->count, 1);
    bool alone = facts->crowd.count < LEAST_PARALLEL && facts->part_ns >= WAIT_PER_CPU * inquiry->cpu_ns;
    if (mean < (facts->others_mean_ns || facts->endpoint || alone ? SLOWISH_NS : SLOW_NS) ||
        sight_is_batched(view, tallies->roles, stack, tallies->loops[stack]))
        return false;
    enum sight_turn turn =
        facts->endpoint ? SIGHT_TURN_ASKS : sight_turn_of(tallies, inquiry->suspect->thread, stack);
    if (turn != SIGHT_TURN_UNKNOWN)
        return turn == SIGHT_TURN_ASKS;
    return facts->others_mean_ns ||
           (inquiry->count > 1 && sight_method_depth(view, stack) > (tallies->loops[stack] ? 0 : 2));
}

// A parent that waits for the workers that it has forked loses no time by it.
static bool is_slow_subprocess(const struct inquiry *inquiry)
{
    const struct sight_tallies *tallies = inquiry->tallies;
    const struct sight_view *view = tallies->view;
    bool recorded = view->profile->processes.last > 1;
    if (!recorded || inquiry->facts.endpoint)
        return true;
    return is_in_subprocess_call(tallies, inquiry->suspect->stack) &&
           (inquiry->count > 2 || sight_method_depth(view, inquiry->suspect->stack) > 0);
}

static bool stands_out(struct inquiry *inquiry)
{
    const struct sight_slow_call *facts = &inquiry->facts;
    if (inquiry->outweighed || facts->part_ns < LEAST_NS ||
        (double)facts->part_ns < LEAST_SHARE * (double)facts->whole_ns ||
        (!facts->endpoint && (double)facts->part_ns < LEAST_RUN_SHARE * (double)inquiry->tallies->lasting_ns))
        return false;
    return facts->kind == SIGHT_CALL_SLEEP    ? is_costly_sleep(inquiry)
           : facts->kind == SIGHT_CALL_REMOTE ? is_slow_reply(inquiry)
                                              : is_slow_subprocess(inquiry);
}

static bool is_reported(const struct sight_view *view, const struct sight_findings *findings,
                        sight_id culprit)
{
    SIGHT_EACH (finding, &findings->list) {
        if (finding->kind == SIGHT_FINDING_SLOW_CALL &&
            sight_site_method(view, finding->stack) == sight_site_method(view, culprit))
            return true;
    }
    return false;
}

// A client beside its own server waits for as long as that server waits for the GVL.
static bool awaits_the_gvls_victims(const struct inquiry *inquiry, const struct sight_findings *findings)
{
    if (inquiry->facts.kind != SIGHT_CALL_REMOTE || inquiry->facts.endpoint)
        return false;
    const struct sight_view *view = inquiry->tallies->view;
    SIGHT_EACH (finding, &findings->list) {
        if (finding->kind != SIGHT_FINDING_GVL_CONTENTION || finding->saving_ns < inquiry->facts.part_ns / 2)
            continue;
        const struct sight_gvl_contention *contention = finding->facts;
        return view->threads[contention->thread].family != view->threads[inquiry->suspect->thread].family &&
               sight_may_serve(inquiry->tallies, contention->thread);
    }
    return false;
}

static bool examine(const struct sight_table *suspects, const struct suspect *suspect,
                    struct sight_findings *findings)
{
    const struct sight_tallies *tallies = &findings->tallies;
    struct inquiry inquiry = {
        .tallies = tallies,
        .suspects = suspects,
        .suspect = suspect,
        .facts = { .kind = kind_of(tallies, suspect->stack),
                   .endpoint = suspect->endpoint,
                   .stack = suspect->stack },
        .finding = { .kind = SIGHT_FINDING_SLOW_CALL,
                     .metric = SIGHT_METRIC_WALL,
                     .thread = suspect->thread,
                     .explained = suspect->stack },
    };
    find_culprit(&inquiry);
    if (is_reported(tallies->view, findings, inquiry.finding.stack))
        return true;
    if (inquiry.finding.stack != tallies->view->code.stacks[suspect->stack].site)
        inquiry.finding.victim = sight_site_of(&tallies->view->code, suspect->stack);
    return add_up(&inquiry) && (!stands_out(&inquiry) || awaits_the_gvls_victims(&inquiry, findings) ||
                                sight_findings_add(findings, tallies->view, inquiry.finding, &inquiry.facts,
                                                   sizeof inquiry.facts));
}

bool sight_find_slow_call(const struct sight_view *view, struct sight_findings *findings)
{
    (void)view;
    struct sight_table suspects = SIGHT_TABLE(struct suspect, offsetof(struct suspect, thread));
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &findings->tallies.waits) {
        struct suspect *suspect =
            row->ns && kind_of(&findings->tallies, row->stack) ? sight_table_upsert(&suspects, row) : NULL;
        if (suspect) {
            suspect->thread = row->thread;
            suspect->ns += row->ns;
            suspect->longest_ns = SIGHT_MAX(suspect->longest_ns, row->longest_ns);
            suspect->count += row->count;
        }
    }
    bool whole = !suspects.failed;
    for (size_t i = 0; whole && i < MOST_SUSPECTS; i++) {
        struct suspect *worst = NULL;
        SIGHT_EACH_ROW (struct suspect, suspect, &suspects) {
            if (!suspect->examined && suspect->ns >= LEAST_NS / 4 && (!worst || suspect->ns > worst->ns))
                worst = suspect;
        }
        if (!worst)
            break;
        worst->examined = true;
        whole = examine(&suspects, worst, findings);
    }
    sight_table_deinit(&suspects);
    return whole;
}
