#include "findings/calls/replies.h"

// Where two stacks part, if that is at two lines of one method.
struct parting {
    sight_id common; // the stack that both have
    int order;       // of the first's line to the second's; 0 when they part otherwise
};

static struct parting part(const struct sight_view *view, sight_id first, sight_id second)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_id stacks[2] = { first, second };
    sight_id last[2] = { 0 };
    // A stack's id is higher than its parent's.
    while (stacks[0] != stacks[1]) {
        size_t deeper = stacks[1] > stacks[0];
        last[deeper] = stacks[deeper];
        stacks[deeper] = sight_stack_at(catalog, stacks[deeper]).parent;
    }
    struct sight_frame a = sight_frame_at(catalog, sight_stack_at(catalog, last[0]).frame);
    struct sight_frame b = sight_frame_at(catalog, sight_stack_at(catalog, last[1]).frame);
    return (struct parting){ stacks[0], last[0] && a.function == b.function
                                            ? (a.line > b.line) - (a.line < b.line)
                                            : 0 };
}

// Writes are short, and few are seen. One in the same method tells as much whoever called that.
static struct parting compare(const struct sight_view *view, sight_id write, sight_id read)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_frame a = sight_frame_at(catalog, view->code.stacks[write].site_frame);
    struct sight_frame b = sight_frame_at(catalog, view->code.stacks[read].site_frame);
    if (a.function == b.function)
        return (struct parting){ read, (a.line > b.line) - (a.line < b.line) };
    return part(view, write, read);
}

bool sight_may_serve(const struct sight_tallies *tallies, sight_id thread)
{
    const struct sight_thread *own = sight_thread_at(tallies->view->profile, thread);
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        if (tallies->stacks[row->stack].called & SIGHT_DOES_ACCEPT &&
            sight_thread_at(tallies->view->profile, row->thread)->process == own->process &&
            (!own->main || row->thread == thread))
            return true;
    }
    return false;
}

enum sight_turn sight_turn_of(const struct sight_tallies *tallies, sight_id thread, sight_id stack)
{
    const struct sight_view *view = tallies->view;
    uint32_t roles = tallies->stacks[stack].called;
    if (roles & (SIGHT_DOES_SUBSCRIBE | SIGHT_DOES_ACCEPT) || view->code.stacks[stack].awaits_work)
        return SIGHT_TURN_SERVES;
    if (roles & (SIGHT_DOES_CALL_OUT | SIGHT_DOES_CONNECT | SIGHT_DOES_SPAWN))
        return SIGHT_TURN_ASKS;
    struct parting nearest = { 0 };
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        if (!(tallies->stacks[row->stack].called & SIGHT_DOES_WRITE) ||
            view->threads[row->thread].family != view->threads[thread].family)
            continue;
        struct parting parting = compare(view, row->stack, stack);
        if (parting.order && (!nearest.order || parting.common > nearest.common ||
                              (parting.common == nearest.common && parting.order < 0)))
            nearest = parting;
    }
    if (nearest.order)
        return nearest.order < 0 ? SIGHT_TURN_ASKS : SIGHT_TURN_SERVES;
    return sight_may_serve(tallies, thread) && !tallies->loops[stack] ? SIGHT_TURN_SERVES
                                                                      : SIGHT_TURN_UNKNOWN;
}
