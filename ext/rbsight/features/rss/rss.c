// What the RSS is made of, and which stacks raise its peak. This file decides when a survey is worth its
// cost.

#include "base/clock.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/rss/peak.h"
#include "features/rss/reading.h"

enum {
    // The pause after a survey, as a multiple of its CPU time.
    PAUSE_WHILE_MOVING = 100,
    PAUSE_WHILE_STEADY = 500,
    PAUSE_PER_LAST_SURVEY = 50, // the one at exit may take that share of the run
};

static const uint64_t step_ns = SIGHT_MS, between_steps_ns = 10 * SIGHT_MS;
static const uint64_t look_interval_ns = 250 * SIGHT_MS, rewrite_interval_ns = 10 * SIGHT_SECOND;
static const uint64_t small_survey_ns = 4 * SIGHT_MS, longest_last_survey_ns = 200 * SIGHT_MS;

struct rss {
    struct sight_peak peak;
    struct sight_rss_reader reader;
    uint64_t started_ns, looked_ns, written_ns;
    uint64_t read_ns, cost_ns, ticks; // of the last survey: its end, its CPU time, and the samples until then
};

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)collector, (void)options, (void)err;
    struct rss *rss = state;
    if (rss->started_ns)
        return true;
    rss->started_ns = rss->looked_ns = sight_now_ns();
    sight_peak_init(&rss->peak);
    sight_rss_reader_init(&rss->reader);
    return true;
}

static void free_state(void *state)
{
    sight_rss_reader_cancel(&((struct rss *)state)->reader);
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    sight_peak_collect(&((struct rss *)state)->peak, collector, capture, place);
}

static bool all_have_budgets(const struct sight_collector *collector)
{
    bool all = true;
    SIGHT_EACH_SESSION(session, collector)
    all &= session->sink->has_budget;
    return all;
}

static bool is_survey_due(struct rss *rss, const struct sight_collector *collector, uint64_t now_ns)
{
    if (now_ns < rss->looked_ns + look_interval_ns)
        return false;
    uint64_t paused_ns = SIGHT_EXCESS(now_ns, rss->read_ns);
    if (!rss->read_ns || (paused_ns >= SIGHT_MAX(rss->cost_ns * PAUSE_WHILE_STEADY, SIGHT_SECOND) &&
                          collector->sampled.ticks != rss->ticks))
        return true;
    uint64_t least_ns = all_have_budgets(collector)
                            ? rss->cost_ns * PAUSE_WHILE_STEADY
                            : SIGHT_EXCESS(rss->cost_ns, small_survey_ns) * PAUSE_WHILE_MOVING;
    if (paused_ns < least_ns)
        return false;
    rss->looked_ns = now_ns;
    return !sight_rss_reader_is_fresh(&rss->reader);
}

static void write_reading(struct rss *rss, struct sight_collector *collector, uint64_t now_ns)
{
    rss->written_ns = now_ns;
    sight_rss_reader_write(&rss->reader, collector, now_ns);
}

static uint64_t wake(struct sight_collector *collector, void *state, uint64_t now_ns)
{
    struct rss *rss = state;
    if (rss->reader.surveying ? now_ns < rss->looked_ns + between_steps_ns / 2
                              : !is_survey_due(rss, collector, now_ns))
        return rss->reader.surveying ? between_steps_ns : 0;
    uint64_t began_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    rss->cost_ns = rss->reader.surveying ? rss->cost_ns : 0;
    if (sight_rss_reader_step(&rss->reader, collector, step_ns))
        write_reading(rss, collector, now_ns);
    rss->cost_ns += sight_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    rss->read_ns = rss->looked_ns = now_ns;
    rss->ticks = collector->sampled.ticks;
    return rss->reader.surveying ? between_steps_ns : 0;
}

// How long the program may wait for a survey as a session ends. 0 when one is starting.
static uint64_t allowance_ns(const struct rss *rss, const struct sight_collector *collector, uint64_t now_ns)
{
    const struct sight_session *newest = collector->sessions;
    uint64_t share_ns = newest && newest->writer ? (now_ns - newest->started_ns) / PAUSE_PER_LAST_SURVEY : 0;
    if (!collector->ending)
        return SIGHT_MIN(share_ns, small_survey_ns);
    // A program may fork thousands of short-lived children.
    uint64_t least_ns = rss->reader.parent ? 0 : small_survey_ns;
    return SIGHT_MIN(SIGHT_MAX(share_ns, least_ns), longest_last_survey_ns);
}

// A deep survey if that ends in time, else a shallow one, else what is known without any.
static bool read_at_once(struct rss *rss, struct sight_collector *collector, uint64_t cpu_ns)
{
    struct sight_rss_reader *reader = &rss->reader;
    bool is_fresh = sight_rss_reader_is_fresh(reader);
    if (cpu_ns < step_ns || (is_fresh && !reader->surveying && rss->cost_ns > cpu_ns))
        return is_fresh || sight_rss_reader_guess(reader);
    sight_rss_reader_cancel(reader);
    if (sight_rss_reader_step(reader, collector, cpu_ns))
        return true;
    reader->survey.deep = false;
    bool read =
        is_fresh || sight_rss_reader_step(reader, collector, cpu_ns) || sight_rss_reader_guess(reader);
    sight_rss_reader_cancel(reader);
    return read;
}

static bool is_reading_wanted(const struct rss *rss, const struct sight_collector *collector, uint64_t now_ns)
{
    bool wanted = now_ns >= rss->written_ns + rewrite_interval_ns;
    SIGHT_EACH_SESSION(session, collector)
    wanted |= session->window_ns > rss->written_ns;
    return wanted;
}

static void settle(struct sight_collector *collector, void *state, uint64_t now_ns, bool boundary)
{
    struct rss *rss = state;
    // Only a crash makes a boundary on the collector's own thread.
    uint64_t cpu_ns = boundary && ruby_native_thread_p() ? allowance_ns(rss, collector, now_ns) : 0;
    if (cpu_ns ? read_at_once(rss, collector, cpu_ns)
               : is_reading_wanted(rss, collector, now_ns) && sight_rss_reader_is_fresh(&rss->reader))
        write_reading(rss, collector, now_ns);
}

const struct sight_feature sight_feature_rss = {
    .row = SIGHT_ROW_RSS,
    .state_size = sizeof(struct rss),
    .configure = configure,
    .free_state = free_state,
    .captures = SIGHT_CAPTURE_CPU,
    .collect = collect,
    .wake = wake,
    .settle = settle,
};
