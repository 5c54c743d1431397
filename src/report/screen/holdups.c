#include "report/screen/holdups.h"

#include "findings/loops.h"

static bool awaits_child(const struct sight_view *view, sight_id stack)
{
    sight_id callee = sight_site_callee(view, stack);
    return callee && sight_roles_of(view, sight_leaf_function(&view->profile->catalog, callee)) &
                         (SIGHT_DOES_SPAWN | SIGHT_DOES_REAP);
}

static const struct sight_finding *finding_at(const struct sight_overview *overview, sight_id stack)
{
    const struct sight_stack_facts *stacks = overview->view->code.stacks;
    SIGHT_EACH (finding, &overview->findings.list) {
        if (finding->explained && stacks[finding->explained].site_frame == stacks[stack].site_frame)
            return finding;
    }
    return NULL;
}

static bool is_required(const struct sight_view *view, sight_id site)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    while (site && !view->code.functions[sight_leaf_function(catalog, site)].top_level)
        site = sight_stack_at(catalog, site).parent;
    return sight_stack_at(catalog, site).parent != 0;
}

// The application's own sleeps and waits for a subprocess or a pool are idle, and yet they hold its work up.
// A thread that only ticks in the background, or waits for work or for other threads, loses nothing.
bool sight_is_held_up(const struct sight_overview *overview, const struct sight_slice *slice)
{
    const struct sight_view *view = overview->view;
    const struct sight_stack_facts *facts = &view->code.stacks[slice->stack];
    if (slice->state != SIGHT_STATE_IDLE || !facts->in_application || facts->awaits_work)
        return false;
    if (slice->event->labels || finding_at(overview, slice->stack))
        return true;
    // A required file's own sleep holds the boot up. That of the main script paces the program.
    bool works = (sight_method_depth(view, slice->stack) || is_required(view, facts->site)) &&
                 (!sight_times_are_idle(&view->threads[slice->thread].times) ||
                  sight_thread_at(view->profile, slice->thread)->main);
    return works && (slice->reason == SIGHT_REASON_SLEEP ||
                     (slice->reason == SIGHT_REASON_JOIN && awaits_child(view, slice->stack)));
}

const char *sight_wait_name(const struct sight_overview *overview, const struct sight_charge *wait)
{
    const struct sight_finding *finding = finding_at(overview, wait->stack);
    enum sight_state state = sight_wait_state(wait);
    if (state != SIGHT_STATE_GVL && awaits_child(overview->view, wait->stack))
        return "child";
    if (state != SIGHT_STATE_IDLE)
        return sight_state_name(state);
    return finding && finding->kind == SIGHT_FINDING_LOCK_CONTENTION
               ? "pool"
               : sight_reason_name(overview->view->code.stacks[wait->stack].reason);
}
