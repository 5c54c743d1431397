// What the RSS is made of, and which stacks raise its peak. This file decides when a survey is worth its
// cost.

#include <unistd.h>

#include "base/clock.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/gc_pauses.h"
#include "features/rss/peak.h"
#include "features/rss/reading.h"

// The time between surveys, as a multiple of the CPU time of one.
enum {
    PAUSE_WITH_HEAP = 100, // while the RSS moves, with --heap
    PAUSE_WHILE_MOVING = 250,
    PAUSE_WHILE_STEADY = 1000,
    PAUSE_BEFORE_THE_END = 100,
    DOUBLINGS_MAX = 3, // of the steady pause, one for each survey in a row that the RSS did not call for
};

// What a survey costs, roughly.
enum {
    DEEP_BYTES_PER_NS = 2,
    SHALLOW_BYTES_PER_NS = 4, // at worst
    SAMPLED_HEAP_BYTES = 4 << 20,
    LEAST_HINT_BYTES = 1 << 20,
};

static const uint64_t step_ns = SIGHT_MS, between_steps_ns = 10 * SIGHT_MS;
static const uint64_t look_interval_ns = 250 * SIGHT_MS, rewrite_interval_ns = 10 * SIGHT_SECOND;
static const uint64_t small_survey_ns = 5 * SIGHT_MS, longest_last_survey_ns = 250 * SIGHT_MS;
static const struct sight_survey_depth deep = { true, 1 }, shallow = { 0 };

// It outlives sessions, so that many short ones cost no more than a long one.
static struct {
    pid_t pid;
    pid_t unhooked_in; // a fork of a profiled process does that at once, and then starts afresh
    uint64_t born_ns, looked_ns, written_ns;
    uint64_t stopped_ns;      // when a session last ended with a survey
    uint64_t read_ns, cpu_ns; // when the last survey ended, and the CPU time sampled until then
    uint64_t seen_anonymous_bytes, seen_heap_bytes; // at the last look before the first survey
    uint64_t cost_ns;                               // its CPU time; 0 before the first
    uint64_t spent_ns, limit_ns;                    // of the one under way
    unsigned doublings;
    struct sight_rss_reader reader;
} rss;

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)collector, (void)options, (void)err;
    if (!((struct sight_peak *)state)->bytes_per_fault)
        sight_peak_init(state);
    if (rss.pid == getpid())
        return true;
    sight_rss_reader_init(&rss.reader, rss.unhooked_in == getpid() ? rss.pid : 0);
    rss.pid = getpid();
    rss.born_ns = rss.read_ns = rss.looked_ns = sight_now_ns();
    rss.cost_ns = rss.seen_anonymous_bytes = 0;
    return true;
}

static void unhook(void)
{
    rss.unhooked_in = getpid();
}

static void free_state(void *state)
{
    (void)state;
    sight_rss_reader_cancel(&rss.reader);
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    sight_peak_collect(state, collector, capture, place);
}

static uint64_t pause_while_moving(const struct sight_collector *collector)
{
    uint64_t pause = PAUSE_WHILE_STEADY;
    SIGHT_EACH_SESSION(session, collector)
    {
        if (!session->sink->has_budget)
            pause = SIGHT_MIN(pause, (uint64_t)(session->asked.options.features & SIGHT_FEATURE_HEAP
                                                    ? PAUSE_WITH_HEAP
                                                    : PAUSE_WHILE_MOVING));
    }
    return pause;
}

// Even a run of two seconds needs a reading from its middle to show that native memory grows. In a boot,
// Ruby's heap grows along.
static bool hints_at_native_growth(uint64_t anonymous_bytes)
{
    uint64_t growth = SIGHT_EXCESS(anonymous_bytes, rss.seen_anonymous_bytes);
    uint64_t heap_growth = SIGHT_EXCESS(sight_gc_heap_bytes(), rss.seen_heap_bytes);
    bool hints = rss.seen_anonymous_bytes && growth >= LEAST_HINT_BYTES && growth > 10 * heap_growth;
    rss.seen_anonymous_bytes = anonymous_bytes;
    rss.seen_heap_bytes = sight_gc_heap_bytes();
    return hints && rss.seen_heap_bytes <= 2 * SAMPLED_HEAP_BYTES;
}

// A large process pays for a survey mostly out of its CPU time, of which it may get little.
static uint64_t paused_ns_by(const struct sight_collector *collector, uint64_t now_ns)
{
    uint64_t wall_ns = SIGHT_EXCESS(now_ns, rss.read_ns);
    uint64_t cpu_ns = SIGHT_EXCESS(collector->sampled.tick_span_ns, rss.cpu_ns);
    return rss.cost_ns < 4 * small_survey_ns ? wall_ns : SIGHT_MIN(cpu_ns + wall_ns / 10, wall_ns);
}

static bool is_next_survey_due(const struct sight_collector *collector, uint64_t paused_ns)
{
    if (!sight_rss_reader_is_fresh(&rss.reader)) {
        rss.doublings = 0;
        return true;
    }
    if (paused_ns < (rss.cost_ns * PAUSE_WHILE_STEADY) << rss.doublings ||
        collector->sampled.tick_span_ns == rss.cpu_ns)
        return false;
    rss.doublings += rss.doublings < DOUBLINGS_MAX;
    return true;
}

static bool is_survey_due(const struct sight_collector *collector, uint64_t now_ns)
{
    uint64_t paused_ns = paused_ns_by(collector, now_ns);
    uint64_t pause = pause_while_moving(collector);
    bool is_first = !rss.cost_ns;
    struct sight_rss_status status;
    if (now_ns < rss.looked_ns + look_interval_ns || paused_ns < rss.cost_ns * pause)
        return false;
    rss.looked_ns = now_ns;
    if (!is_first)
        return is_next_survey_due(collector, paused_ns);
    return sight_rss_status_read(&status) &&
           (hints_at_native_growth(status.anonymous_bytes) ||
            paused_ns >= status.anonymous_bytes / DEEP_BYTES_PER_NS * pause);
}

static void write_reading(struct sight_collector *collector, uint64_t now_ns)
{
    rss.written_ns = now_ns;
    sight_rss_reader_write(&rss.reader, collector, now_ns);
}

static void take_step(struct sight_collector *collector, uint64_t now_ns)
{
    uint64_t began_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
    if (!rss.reader.surveying) {
        rss.spent_ns = 0;
        rss.limit_ns = (now_ns - rss.read_ns) / PAUSE_WITH_HEAP + rss.cost_ns + 6 * small_survey_ns;
        sight_rss_reader_begin(&rss.reader, deep);
    }
    // The process may have grown many times over since the last one.
    bool is_cut_short = rss.spent_ns > rss.limit_ns;
    if (is_cut_short)
        rss.reader.survey.plan.depth = shallow;
    if (sight_rss_reader_step(&rss.reader, collector, step_ns))
        write_reading(collector, now_ns);
    rss.spent_ns += sight_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    rss.cost_ns = SIGHT_MAX(rss.spent_ns, step_ns);
    rss.read_ns = rss.looked_ns = now_ns;
    rss.cpu_ns = collector->sampled.tick_span_ns;
}

static uint64_t wake(struct sight_collector *collector, void *state, uint64_t now_ns)
{
    (void)state;
    if (rss.reader.surveying ? now_ns >= rss.read_ns + between_steps_ns / 2
                             : is_survey_due(collector, now_ns))
        take_step(collector, now_ns);
    return rss.reader.surveying ? between_steps_ns : 0;
}

static bool survey_at_once(struct sight_collector *collector, struct sight_survey_depth depth,
                           uint64_t cpu_ns)
{
    sight_rss_reader_begin(&rss.reader, depth);
    bool read = sight_rss_reader_step(&rss.reader, collector, cpu_ns);
    sight_rss_reader_cancel(&rss.reader);
    return read;
}

static bool survey_at_exit(struct sight_collector *collector, uint64_t now_ns)
{
    struct sight_rss_status status;
    sight_rss_status_read(&status);
    uint64_t share_ns = SIGHT_MIN((now_ns - rss.born_ns) / PAUSE_BEFORE_THE_END, longest_last_survey_ns);
    // A program may fork thousands of short-lived children.
    if (rss.reader.parent && share_ns < small_survey_ns)
        return false;
    uint64_t heap_bytes = sight_gc_heap_bytes();
    uint64_t readable_bytes = SIGHT_MAX(share_ns * DEEP_BYTES_PER_NS, (uint64_t)SAMPLED_HEAP_BYTES);
    uint64_t stride = heap_bytes <= readable_bytes ? 1 : heap_bytes / SAMPLED_HEAP_BYTES + 1;
    uint64_t cpu_ns = share_ns + 2 * small_survey_ns + status.anonymous_bytes / SHALLOW_BYTES_PER_NS;
    return survey_at_once(collector, (struct sight_survey_depth){ false, stride },
                          SIGHT_MIN(cpu_ns, 2 * longest_last_survey_ns));
}

// The program waits for this, and goes on.
static bool survey_at_stop(struct sight_collector *collector, uint64_t now_ns)
{
    if (rss.stopped_ns && now_ns < rss.stopped_ns + small_survey_ns * PAUSE_WHILE_STEADY)
        return false;
    rss.stopped_ns = now_ns;
    struct sight_rss_status status;
    sight_rss_status_read(&status);
    bool is_small = status.anonymous_bytes / DEEP_BYTES_PER_NS < small_survey_ns;
    return survey_at_once(collector, is_small ? deep : shallow, 2 * small_survey_ns);
}

static bool read_at_end(struct sight_collector *collector, uint64_t now_ns)
{
    if (collector->ending && survey_at_exit(collector, now_ns))
        return true;
    return sight_rss_reader_is_fresh(&rss.reader) ||
           (!collector->ending && survey_at_stop(collector, now_ns)) || sight_rss_reader_guess(&rss.reader);
}

static bool is_reading_wanted(const struct sight_collector *collector, uint64_t now_ns)
{
    bool wanted = now_ns >= rss.written_ns + rewrite_interval_ns;
    SIGHT_EACH_SESSION(session, collector)
    wanted |= session->window_ns > rss.written_ns;
    return wanted;
}

static void settle(struct sight_collector *collector, void *state, uint64_t now_ns, bool boundary)
{
    (void)state;
    // A session that is starting has no writer yet. Only a crash makes a boundary on the collector's thread.
    bool is_end = boundary && collector->sessions && collector->sessions->writer && ruby_native_thread_p();
    if (is_end ? read_at_end(collector, now_ns)
               : !boundary && is_reading_wanted(collector, now_ns) && sight_rss_reader_is_fresh(&rss.reader))
        write_reading(collector, now_ns);
}

const struct sight_feature sight_feature_rss = {
    .row = SIGHT_ROW_RSS,
    .state_size = sizeof(struct sight_peak),
    .configure = configure,
    .unhook = unhook,
    .free_state = free_state,
    .captures = SIGHT_CAPTURE_CPU,
    .collect = collect,
    .wake = wake,
    .settle = settle,
};
