#include "sinks/sinks.h"

#include "base/clock.h"
#include "collector/thread_list.h"
#include "record/rotation.h"

enum {
    LOWEST_RATE_HZ = 10
};
static const uint64_t review_interval_ns = 5 * SIGHT_SECOND;
// The cache misses that the profiler causes the program, no clock of ours sees.
static const double measured_share = 0.85;

struct budget {
    uint64_t reviewed_ns, push_cpu_ns;
    struct sight_usage usage; // at that time
    uint64_t spent_ns;        // between the last two reviews
    uint64_t debt_ns;
    bool thrifty; // short waits are sampled, and not recorded one by one
};

static void describe(const struct sight_session *session)
{
    const struct sight_directory_plan *plan = session->asked.sink_settings;
    sight_writer_property(session->writer, SIGHT_PROPERTY_SERVICE, plan->service);
    sight_writer_property(session->writer, SIGHT_PROPERTY_RESOURCE, plan->resource);
}

static void rotate(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns)
{
    // A boundary for the threads alone: a census at one would count objects that no GC has tested.
    sight_collector_settle(collector, now_ns, false);
    sight_thread_list_settle(collector, now_ns, true);
    struct sight_parcel parcel = { .last = true };
    sight_session_encode(collector, session, now_ns, true, &parcel);
    sight_outbox_send(session->asked.outbox, &parcel);
    session->failure.code = SIGHT_OK;
    sight_session_begin_window(collector, session, now_ns);
    sight_session_flush(collector, session, now_ns, false);
    sight_collector_configure(collector);
}

// An upload or a survey of the memory falls into one review, and is paid off over a dozen.
static uint64_t spread_bursts(struct budget *budget, uint64_t spent_ns)
{
    uint64_t steady_ns = budget->spent_ns ? SIGHT_MIN(spent_ns, budget->spent_ns) : spent_ns;
    budget->spent_ns = spent_ns;
    budget->debt_ns += spent_ns - steady_ns;
    uint64_t instalment_ns = budget->debt_ns / 12;
    budget->debt_ns -= instalment_ns;
    return steady_ns + instalment_ns;
}

// The monotonic clock, less the time for which the process has been stopped or frozen.
static uint64_t lived_ns(const struct sight_collector *collector, uint64_t now_ns)
{
    return now_ns - collector->pauses.total_ns;
}

// How many times as much the profiler could have spent since the last review. A process that is mostly idle
// may spend what it could at a quarter of a CPU, or its rare requests would have next to no samples.
static double take_room(const struct sight_collector *collector, struct budget *budget,
                        const struct sight_directory_plan *plan, uint64_t now_ns)
{
    struct budget before = *budget;
    budget->push_cpu_ns = plan->uploader ? sight_uploader_cpu_ns(plan->uploader) : 0;
    if (before.reviewed_ns)
        sight_shared.overhead_ns += SIGHT_EXCESS(budget->push_cpu_ns, before.push_cpu_ns);
    budget->usage = sight_sessions_usage(collector);
    budget->reviewed_ns = now_ns;
    if (!before.reviewed_ns || !plan->budget)
        return 1;
    uint64_t base_ns =
        SIGHT_MAX(SIGHT_EXCESS(budget->usage.cpu_ns, before.usage.cpu_ns), (now_ns - before.reviewed_ns) / 4);
    uint64_t spent_ns =
        spread_bursts(budget, SIGHT_EXCESS(budget->usage.overhead_cpu_ns, before.usage.overhead_cpu_ns) + 1);
    return plan->budget * measured_share * (double)base_ns / (double)spent_ns;
}

// Samples are weighted by measured time, so totals do not depend on the rate.
static void review_budget(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns)
{
    struct budget *budget = session->sink_state;
    double room = take_room(collector, budget, session->asked.sink_settings, now_ns);
    bool others_set_the_rate = collector->rate_hz > session->rate_hz;
    if (!session->writer || others_set_the_rate || (room >= 1 && room < 1.15))
        return;
    unsigned asked_hz = session->asked.options.rate_hz;
    bool was_lowest = session->rate_hz <= LOWEST_RATE_HZ;
    budget->thrifty = room < 1 || (budget->thrifty && (session->rate_hz < asked_hz || room < 4));
    unsigned rate_hz = (unsigned)(session->rate_hz * SIGHT_MIN(SIGHT_MAX(room, 0.5), 2.0));
    session->rate_hz = SIGHT_MIN(SIGHT_MAX(rate_hz, (unsigned)LOWEST_RATE_HZ), asked_hz);
    if (room < measured_share && was_lowest)
        sight_writer_note(session->writer,
                          "Even at the lowest rate, profiling cost more than its budget. Counting requests, "
                          "statements and releases of the GVL does not get cheaper with the rate.");
    else if (session->rate_hz < asked_hz)
        sight_writer_note(session->writer,
                          "The overhead budget lowered the sampling rate. Totals are not affected.");
    sight_collector_configure(collector);
}

static void wake(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns)
{
    const struct sight_directory_plan *plan = session->asked.sink_settings;
    const struct budget *budget = session->sink_state;
    if (lived_ns(collector, now_ns) >= budget->reviewed_ns + SIGHT_MIN(review_interval_ns, plan->period_ns))
        review_budget(collector, session, lived_ns(collector, now_ns));
    bool alone = collector->sessions == session && !session->next;
    sight_shared.thrifty_interval_ns = budget->thrifty && alone ? SIGHT_SECOND / session->rate_hz : 0;
    bool over = now_ns >= session->window_ns + plan->period_ns ||
                sight_period_is_full(session->window_bytes, plan->max_bytes);
    if (over && sight_outbox_has_room(session->asked.outbox))
        rotate(collector, session, now_ns);
}

const struct sight_sink sight_periods_sink = {
    .state_size = sizeof(struct budget),
    .exclusive = true,
    .recovers = true,
    .has_budget = true,
    .describe = describe,
    .wake = wake,
};
