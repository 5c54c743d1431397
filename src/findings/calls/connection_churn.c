#include "findings/calls/connection_churn.h"

#include "base/clock.h"
#include "findings/blame.h"

enum {
    LEAST_SIGHTINGS = 4, // of connecting, which is short
    LEAST_CALLS = 15,
    MOST_SUSPECTS = 8,
};

static const uint64_t LEAST_NS = 200 * SIGHT_MS, LONGEST_CALL_NS = 50 * SIGHT_MS;
static const double LEAST_SHARE = 0.25, LEAST_RUN_SHARE = 0.15;
static const double LEAST_SHARE_OF_CALLS = 0.5;

// An application method that connects.
struct suspect {
    sight_id method;
    const struct sight_wait_tally *largest;
    uint64_t ns, sightings, blocks, first_ns, last_ns;
    bool examined;
};

// The other waits of the threads that connect.
struct calls {
    uint64_t inside_ns, inside_count; // within the method that connects
    uint64_t first_ns, first_count;   // at the first of its lines that waits
    uint32_t first_line, last_line;
    uint64_t asleep_ns;
    uint64_t outside_count; // the most at one stack
};

static bool connects(const struct sight_tallies *tallies, const struct sight_wait_tally *row)
{
    return tallies->stacks[row->stack].called & SIGHT_DOES_CONNECT &&
           tallies->view->code.stacks[row->stack].in_application && !tallies->stacks[row->stack].loading;
}

static void gather(const struct sight_tallies *tallies, struct sight_table *suspects)
{
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        struct suspect *suspect =
            connects(tallies, row)
                ? sight_table_upsert(suspects, &tallies->view->code.stacks[row->stack].site_method)
                : NULL;
        if (!suspect)
            continue;
        if (!suspect->largest || row->ns + row->cpu_ns > suspect->largest->ns + suspect->largest->cpu_ns)
            suspect->largest = row;
        suspect->first_ns = suspect->sightings ? SIGHT_MIN(suspect->first_ns, row->first_ns) : row->first_ns;
        suspect->last_ns = SIGHT_MAX(suspect->last_ns, row->last_ns);
        suspect->ns += row->ns + row->cpu_ns;
        suspect->sightings += row->sightings;
        suspect->blocks += row->count;
    }
}

// The line of `method` that leads to the stack; 0 for none.
static uint32_t line_in(const struct sight_view *view, sight_id stack, sight_id method)
{
    sight_id site = view->code.stacks[stack].site;
    while (site && sight_site_method(view, site) != method)
        site = sight_caller_site(&view->code, site);
    return site ? sight_frame_at(&view->profile->catalog, view->code.stacks[site].site_frame).line : 0;
}

static struct calls calls_of(const struct sight_tallies *tallies, const struct suspect *suspect,
                             const bool *threads)
{
    const struct sight_view *view = tallies->view;
    struct calls calls = { .first_line = UINT32_MAX };
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        calls.asleep_ns += threads[row->thread] && !row->endpoint &&
                                   view->code.stacks[row->stack].reason == SIGHT_REASON_SLEEP
                               ? row->ns
                               : 0;
        if (!threads[row->thread] || !row->count || view->code.stacks[row->stack].state != SIGHT_STATE_IO ||
            tallies->stacks[row->stack].called & (SIGHT_DOES_CONNECT | SIGHT_DOES_WRITE))
            continue;
        uint32_t line = line_in(view, row->stack, suspect->method);
        if (!line) {
            calls.outside_count = SIGHT_MAX(calls.outside_count, row->count);
            continue;
        }
        calls.inside_ns += row->ns;
        calls.inside_count += row->count;
        calls.last_line = SIGHT_MAX(calls.last_line, line);
        if (line < calls.first_line) {
            calls.first_line = line;
            calls.first_ns = calls.first_count = 0;
        }
        calls.first_ns += line == calls.first_line ? row->ns : 0;
        calls.first_count += line == calls.first_line ? row->count : 0;
    }
    return calls;
}

static void find_threads(const struct sight_tallies *tallies, sight_id method, bool *threads,
                         struct sight_connection_churn *facts)
{
    const struct sight_view *view = tallies->view;
    SIGHT_EACH_ROW (const struct sight_wait_tally, row, &tallies->waits) {
        if (threads[row->thread] || !connects(tallies, row) || sight_site_method(view, row->stack) != method)
            continue;
        threads[row->thread] = true;
        const struct sight_times *times = &view->threads[row->thread].times;
        sight_crowd_add(&facts->crowd, view, row->thread);
        facts->whole_ns += sight_times_busy_ns(times) - times->states_ns[SIGHT_STATE_STARVED] -
                           times->states_ns[SIGHT_STATE_GVL];
    }
}

// What a method waits for after it has connected is the greeting, if the calls are made elsewhere or later.
static bool examine(const struct suspect *suspect, struct sight_findings *findings)
{
    const struct sight_tallies *tallies = &findings->tallies;
    const struct sight_view *view = tallies->view;
    bool *threads = calloc((size_t)view->profile->threads.last + 1, sizeof *threads);
    if (!threads)
        return false;
    struct sight_connection_churn facts = { .operation = sight_outermost_call(
                                                tallies, suspect->largest->stack, SIGHT_DOES_CONNECT) };
    find_threads(tallies, suspect->method, threads, &facts);
    struct calls calls = calls_of(tallies, suspect, threads);
    free(threads);
    facts.greeting_ns = calls.outside_count * facts.crowd.count >= calls.first_count / 3 ? calls.inside_ns
                        : calls.first_line < calls.last_line                             ? calls.first_ns
                                                                                         : 0;
    uint64_t ns = suspect->ns + facts.greeting_ns;
    uint64_t all_ns = suspect->ns + calls.inside_ns;
    // A thread that keeps its pace by sleeping would only sleep longer.
    facts.whole_ns += calls.asleep_ns;
    bool dear = (double)ns >= LEAST_SHARE * (double)facts.whole_ns;
    facts.calls_ns = dear ? 0 : all_ns;
    // A peer may make a new connection wait for its first reply.
    bool short_calls = calls.inside_ns <= LONGEST_CALL_NS * calls.inside_count &&
                       (double)all_ns >= LEAST_SHARE_OF_CALLS * (double)facts.whole_ns;
    uint64_t count = calls.first_count ? calls.first_count : SIGHT_MAX(suspect->blocks, calls.outside_count);
    if (count < LEAST_CALLS || !(dear || short_calls) || all_ns < LEAST_NS ||
        (!suspect->largest->endpoint && (double)all_ns < LEAST_RUN_SHARE * (double)tallies->lasting_ns))
        return true;
    struct sight_finding finding = { .kind = SIGHT_FINDING_CONNECTION_CHURN,
                                     .saving_ns = ns,
                                     .count = count,
                                     .metric = SIGHT_METRIC_WALL,
                                     .thread = suspect->largest->thread,
                                     .stack = suspect->largest->stack };
    return sight_findings_add(findings, view, finding, &facts, sizeof facts);
}

bool sight_find_connection_churn(const struct sight_view *view, struct sight_findings *findings)
{
    struct sight_table suspects = SIGHT_TABLE(struct suspect, sizeof(sight_id));
    gather(&findings->tallies, &suspects);
    bool whole = !suspects.failed;
    for (size_t i = 0; whole && i < MOST_SUSPECTS; i++) {
        struct suspect *worst = NULL;
        // A pool that is filled at the start connects many times too.
        SIGHT_EACH_ROW (struct suspect, suspect, &suspects) {
            if (!suspect->examined && suspect->sightings >= LEAST_SIGHTINGS &&
                suspect->last_ns - suspect->first_ns >= (view->to_ns - view->from_ns) / 3 &&
                (!worst || suspect->ns > worst->ns))
                worst = suspect;
        }
        if (!worst)
            break;
        worst->examined = true;
        whole = examine(worst, findings);
    }
    sight_table_deinit(&suspects);
    return whole;
}
