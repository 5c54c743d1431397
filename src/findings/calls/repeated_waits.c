#include "findings/calls/repeated_waits.h"

#include "base/clock.h"
#include "findings/blame.h"
#include "findings/calls/replies.h"
#include "findings/calls/wait_spots.h"
#include "findings/loops.h"

enum {
    LEAST_WAITS = 20,
    LEAST_PER_UNIT = 5,
    // Without an iterator: the waits of one line against those of another line of the same method.
    LEAST_RATIO = 10,
    LEAST_SIBLING_WAITS = 3,
    LEAST_HANDLED = 5,
    LEAST_UNITS = 3,    // that show a loop to be run again and again
    LEAST_PARALLEL = 3, // threads
    MOST_SUSPECTS = 3,
    MOST_CALLERS = 4,
};

// Waits that are longer than a round trip are slow calls, unless each unit of work is known to make many.
static const uint64_t LONGEST_MEAN_NS = 250 * SIGHT_MS, LONGEST_TRIP_NS = 25 * SIGHT_MS;
// So much work for each wait means that it brought a batch.
static const uint64_t BATCH_CPU_NS = 2 * SIGHT_MS;
static const double LEAST_SHARE_OF_WINDOW = 0.05, LEAST_SHARE_OF_BUSY = 0.1;

struct repeat {
    sight_id method;
    struct sight_spot largest;
    sight_id loop;
    uint64_t ns, asleep_ns, fiber_io_ns, count, units;
    struct sight_crowd crowd;
};

struct search {
    const struct sight_view *view;
    const struct sight_tallies *tallies;
    struct sight_wait_spots waits;
    sight_id *loops; // by stack
    bool *counted; // by stack: a site whose statements each request counted, which tells more than its waits
};

// A thread that runs fibers goes idle for each of their waits, so that tells nothing.
static uint64_t count_units(const struct sight_units *units)
{
    uint64_t idle_waits = units->idle_waits + (units->has_fibers ? 0 : units->thread_idle_waits);
    return units->requests ? units->requests : SIGHT_MAX(idle_waits, units->single_waits);
}

static bool is_in_method_loop(const struct search *search, sight_id stack)
{
    return search->loops[stack] && !sight_is_script(search->view, search->loops[stack]);
}

// The most waits that any other line of the method at `fork` leads to, through the same call as `stack`.
static uint64_t sibling_waits(const struct search *search, sight_id stack, sight_id fork, uint64_t *by_stack)
{
    const struct sight_view *view = search->view;
    const struct sight_catalog *catalog = &view->profile->catalog;
    uint64_t most = 0;
    SIGHT_EACH (spot, &search->waits.spots) {
        if (spot->asleep || sight_site_method(view, spot->stack) != sight_site_method(view, stack))
            continue;
        sight_id at = view->code.stacks[spot->stack].site;
        for (size_t depth = 0;
             at && depth < 16 && sight_site_method(view, at) != sight_site_method(view, fork); depth++)
            at = sight_caller_site(&view->code, at);
        if (at && sight_site_method(view, at) == sight_site_method(view, fork) &&
            sight_stack_at(catalog, at).frame != sight_stack_at(catalog, fork).frame)
            most = SIGHT_MAX(most, by_stack[spot->stack]);
    }
    return most;
}

// A `while` loop leaves no frame. It shows in that one line of a method waits far more often than another.
static sight_id find_hidden_loop(const struct search *search, sight_id stack, uint64_t *by_stack)
{
    const struct sight_view *view = search->view;
    sight_id site = view->code.stacks[stack].site;
    sight_id callee = site;
    for (size_t depth = 0; depth < MOST_CALLERS; depth++) {
        sight_id fork = sight_caller_site(&view->code, callee);
        if (!fork)
            break;
        uint64_t siblings = sibling_waits(search, stack, fork, by_stack);
        if (siblings >= LEAST_SIBLING_WAITS)
            return by_stack[stack] < LEAST_RATIO * siblings ? 0 : callee == site ? fork : callee;
        callee = fork;
    }
    return 0;
}

static bool mark_hidden_loops(struct search *search)
{
    const struct sight_view *view = search->view;
    uint64_t *by_stack = calloc((size_t)view->profile->catalog.stacks.last + 1, sizeof *by_stack);
    if (!by_stack)
        return false;
    SIGHT_EACH (spot, &search->waits.spots)
        by_stack[spot->stack] += spot->count;
    uint64_t ceiling = UINT64_MAX;
    for (size_t i = 0; i < MOST_SUSPECTS; i++) {
        sight_id suspect = 0;
        SIGHT_EACH (spot, &search->waits.spots) {
            if (view->code.stacks[spot->stack].in_application && !is_in_method_loop(search, spot->stack) &&
                by_stack[spot->stack] < ceiling && by_stack[spot->stack] > by_stack[suspect])
                suspect = spot->stack;
        }
        ceiling = by_stack[suspect];
        if (ceiling < LEAST_WAITS)
            break;
        sight_id loop = find_hidden_loop(search, suspect, by_stack);
        if (loop)
            search->loops[suspect] = loop;
    }
    free(by_stack);
    return true;
}

// The waits of a driver's loop are then single ones, which count the turns for any loop within. A thread that
// also waits outside the loop, again and again, runs the whole loop for each piece of its work.
static void forget_drivers(struct search *search)
{
    SIGHT_EACH (spot, &search->waits.spots) {
        struct sight_units *units = &search->waits.units[spot->thread];
        if (!search->loops[spot->stack] && !spot->asleep)
            units->single_waits = SIGHT_MAX(units->single_waits, spot->count);
    }
    SIGHT_EACH (spot, &search->waits.spots) {
        sight_id loop = search->loops[spot->stack];
        if (loop && sight_is_driver(search->view, search->tallies->loops, loop, spot->stack) &&
            count_units(&search->waits.units[spot->thread]) < LEAST_UNITS)
            search->loops[spot->stack] = 0;
    }
}

// A loop that sleeps to keep its pace does so itself, or through one method. Short sleeps further down are a
// cost of each call, as I/O is, unless there is I/O for them to pace.
static bool is_pacing(const struct search *search, const struct sight_spot *spot, sight_id loop)
{
    const struct sight_view *view = search->view;
    return sight_is_script(view, loop) || spot->ns > LONGEST_TRIP_NS * spot->count ||
           search->waits.units[spot->thread].io_waits >= spot->count / 2 ||
           sight_method_depth(view, spot->stack) <
               sight_method_depth(view, loop) + (search->tallies->loops[loop] ? 1 : 2);
}

// Whether a block at a file's top level is a handler, such as a route: its thread serves requests, or goes
// idle between pieces of work.
static bool is_handler(const struct search *search, const struct sight_spot *spot, sight_id loop)
{
    const struct sight_view *view = search->view;
    const struct sight_units *units = &search->waits.units[spot->thread];
    return view->code.functions[sight_leaf_function(&view->profile->catalog, loop)].block &&
           (units->requests || units->thread_idle_waits >= LEAST_HANDLED);
}

// Any other loop of a script counts only on the main thread, and when it makes the calls itself or through
// one method.
static sight_id loop_of(const struct search *search, const struct sight_spot *spot)
{
    const struct sight_view *view = search->view;
    sight_id loop = search->loops[spot->stack];
    if (loop &&
        (spot->asleep ? is_pacing(search, spot, loop) : search->counted[view->code.stacks[spot->stack].site]))
        return 0;
    if (loop && (search->tallies->stacks[spot->stack].called & (SIGHT_DOES_SPAWN | SIGHT_DOES_REQUIRE) ||
                 sight_is_batched(view, search->tallies->roles, spot->stack, loop)))
        return 0;
    if (!loop || is_in_method_loop(search, spot->stack) || is_handler(search, spot, loop))
        return loop;
    sight_id site = view->code.stacks[spot->stack].site;
    bool direct = sight_is_script(view, site) || sight_is_script(view, sight_caller_site(&view->code, site));
    return direct && sight_thread_at(view->profile, spot->thread)->main ? loop : 0;
}

static void count_single_waits(struct search *search)
{
    SIGHT_EACH (spot, &search->waits.spots) {
        struct sight_units *units = &search->waits.units[spot->thread];
        if (loop_of(search, spot))
            continue;
        if (spot->asleep)
            units->idle_waits += spot->count;
        else
            units->single_waits = SIGHT_MAX(units->single_waits, spot->count);
    }
}

static bool mark_counted_sites(struct search *search)
{
    const struct sight_view *view = search->view;
    search->counted = calloc((size_t)view->profile->catalog.stacks.last + 1, sizeof *search->counted);
    for (struct sight_slice slice = { 0 };
         search->counted && sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (slice.event->repeats &&
            (sight_is_span(view, &slice, SIGHT_SPAN_QUERY) || sight_is_span(view, &slice, SIGHT_SPAN_REDIS)))
            search->counted[view->code.stacks[slice.stack].site] = true;
    }
    return search->counted != NULL;
}

static bool find_loops_and_units(struct search *search)
{
    search->loops = sight_find_loops(search->view, search->tallies->roles);
    bool whole = search->loops && sight_wait_spots_init(&search->waits, search->view) &&
                 mark_counted_sites(search) && mark_hidden_loops(search);
    if (whole) {
        forget_drivers(search);
        count_single_waits(search);
    }
    return whole;
}

// Keeps the units of work that were found without the filters, but for the requests that pass them.
static bool narrow(struct search *search, const struct sight_view *view)
{
    struct sight_wait_spots all = search->waits;
    search->view = view;
    bool whole = sight_wait_spots_init(&search->waits, view);
    for (sight_id id = 0; whole && id <= view->profile->threads.last; id++) {
        struct sight_units *units = &search->waits.units[id];
        all.units[id].fiber_io_ns = units->fiber_io_ns;
        *units = units->requests ? *units : all.units[id];
    }
    sight_wait_spots_deinit(&all);
    return whole;
}

static bool add_up(struct search *search, struct sight_table *repeats)
{
    struct sight_table visits = SIGHT_SET(sight_id[2]); // of { method, thread }
    SIGHT_EACH (spot, &search->waits.spots) {
        sight_id loop = loop_of(search, spot);
        sight_id method = sight_site_method(search->view, loop);
        struct repeat *repeat = loop ? sight_table_upsert(repeats, &method) : NULL;
        if (!repeat)
            continue;
        repeat->ns += spot->ns;
        repeat->asleep_ns += spot->asleep ? spot->ns : 0;
        repeat->count += spot->count;
        if (spot->count >= repeat->largest.count) {
            repeat->largest = *spot;
            repeat->loop = loop;
        }
        sight_id known = visits.last;
        if (sight_table_intern(&visits, (sight_id[]){ method, spot->thread }) > known) {
            const struct sight_units *units = &search->waits.units[spot->thread];
            repeat->units += count_units(units);
            repeat->fiber_io_ns += units->fiber_io_ns;
            sight_crowd_add(&repeat->crowd, search->view, spot->thread);
        }
    }
    bool whole = !repeats->failed && !visits.failed;
    sight_table_deinit(&visits);
    return whole;
}

static double busy_ns(const struct repeat *repeat)
{
    return (double)(repeat->crowd.busy_ns + repeat->asleep_ns + repeat->fiber_io_ns);
}

// The turns of the loop around the repeat's, as far as its own waits tell.
static uint64_t outer_turns(const struct search *search, const struct repeat *repeat)
{
    sight_id outer = search->tallies->loops[repeat->loop];
    while (outer && sight_site_method(search->view, outer) == repeat->method)
        outer = search->tallies->loops[outer];
    uint64_t turns = 0;
    SIGHT_EACH (spot, &search->waits.spots) {
        if (outer && spot->thread == repeat->largest.thread && !spot->asleep &&
            search->loops[spot->stack] != repeat->loop && search->tallies->loops[spot->stack] == outer)
            turns = SIGHT_MAX(turns, spot->count);
    }
    return turns;
}

static uint64_t loop_cpu_ns(const struct search *search, const struct repeat *repeat)
{
    const struct sight_view *view = search->view;
    uint64_t ns = 0;
    SIGHT_EACH_ROW (const struct sight_cpu_tally, row, &search->tallies->cpu) {
        sight_id loop = search->tallies->loops[row->stack];
        while (loop && sight_site_method(view, loop) != repeat->method)
            loop = search->tallies->loops[loop];
        ns += loop ? row->ns : 0;
    }
    return ns;
}

static bool stands_out(const struct search *search, const struct repeat *repeat)
{
    const struct sight_tallies *tallies = search->tallies;
    if (repeat->count < LEAST_WAITS || repeat->count < LEAST_PER_UNIT * repeat->units ||
        (double)repeat->ns < LEAST_SHARE_OF_WINDOW * (double)tallies->lasting_ns ||
        (double)repeat->ns < LEAST_SHARE_OF_BUSY * busy_ns(repeat))
        return false;
    uint64_t turns = outer_turns(search, repeat);
    bool per_unit = repeat->units >= LEAST_UNITS * repeat->crowd.count || turns >= LEAST_UNITS;
    // Threads that each go once through a share of the items already make their calls at the same time.
    bool spread = !per_unit && !tallies->loops[repeat->loop] && repeat->crowd.count >= LEAST_PARALLEL;
    return !spread && repeat->largest.count >= LEAST_PER_UNIT * turns &&
           repeat->ns / repeat->count <= (per_unit ? LONGEST_MEAN_NS : LONGEST_TRIP_NS) &&
           loop_cpu_ns(search, repeat) < BATCH_CPU_NS * repeat->count &&
           (repeat->largest.asleep ||
            sight_turn_of(tallies, repeat->largest.thread, repeat->largest.stack) != SIGHT_TURN_SERVES);
}

static bool report(const struct search *search, const struct repeat *repeat, struct sight_findings *findings)
{
    const struct sight_view *view = search->view;
    struct sight_finding finding = {
        .kind = SIGHT_FINDING_REPEATED_WAITS,
        .saving_ns = repeat->ns,
        .count = repeat->count,
        .metric = repeat->largest.suspended ? SIGHT_METRIC_FIBER_WAIT : SIGHT_METRIC_WAITS,
        .thread = repeat->largest.thread,
        .stack = repeat->loop,
        .victim = sight_site_of(&view->code, repeat->largest.stack),
        .explained = repeat->largest.stack,
    };
    struct sight_repeated_waits facts = { repeat->crowd, (uint64_t)busy_ns(repeat), repeat->largest.asleep,
                                          repeat->largest.suspended };
    return !stands_out(search, repeat) || sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

bool sight_find_repeated_waits(const struct sight_view *view, struct sight_findings *findings)
{
    // --method and --label hide the waits and requests that tell one piece of work from the next.
    bool filtered = view->options.method || view->options.label_count;
    struct sight_view wider = { 0 };
    struct search search = { .view = filtered ? &wider : view, .tallies = &findings->tallies };
    struct sight_table repeats = SIGHT_TABLE(struct repeat, sizeof(sight_id));
    bool whole = (!filtered || sight_wider_view_init(&wider, view, SIGHT_WIDEN_TO_PROCESSES)) &&
                 find_loops_and_units(&search) && (!filtered || narrow(&search, view)) &&
                 add_up(&search, &repeats);
    for (sight_id id = 1; whole && id <= repeats.last; id++)
        whole = report(&search, sight_table_row(&repeats, id), findings);
    sight_table_deinit(&repeats);
    sight_wait_spots_deinit(&search.waits);
    free(search.loops);
    free(search.counted);
    sight_wider_view_deinit(&wider);
    return whole;
}
