#include "features/holders/holders.h"

#include <unistd.h>

#include "base/clock.h"
#include "capture/job.h"
#include "features/feature.h"
#include "features/memory/heap.h"

enum {
    WALKS_MAX = 8,
    RISES_TO_WALK = 2,
    BOOT_FILES = 20,     // loaded between two looks
    NS_PER_OBJECT = 700, // what a walk is expected to take
};

static const uint64_t LOOK_INTERVAL_NS = 400 * SIGHT_MS;
// Walks that nobody asked for may take this much CPU time, and then their pace's share of the time.
static const uint64_t FIRST_ALLOWANCE_NS = 500 * SIGHT_MS;
// Slow growth is walked again after this long, so that any window of a long recording has a walk near it.
static const uint64_t STALE_NS = 600 * SIGHT_SECOND;
// A fork that ends sooner is too short to show growth, and a server may make thousands.
static const uint64_t SHORTEST_FORK_NS = 2 * SIGHT_SECOND;

struct pace {
    // By which the live bytes must have grown since the last walk. The walk at the end finds what lasts, and
    // is too late for what frames hold.
    double factor, transient_factor;
    uint64_t least_bytes;
    double share;
    uint64_t
        work_per_walk; // the program's CPU time before a walk for slow growth, as a multiple of the walk's
};

static const struct pace usual_pace = { 3, 1.4, 1 << 20, 0.01, 15 };
static const struct pace continuous_pace = { 1.25, 1.25, 8 << 20, 0.003, 300 };

struct holders {
    struct sight_collector *collector;
    struct pending_walk {
        uint64_t session;
        struct sight_walk walk;
    } pending[WALKS_MAX];
    size_t pending_count;
    uint64_t started_ns, looked_ns, walked_ns, exit_ns;
    uint64_t live_bytes, walked_bytes,
        lowest_bytes; // by the samples, with garbage: now, at the last walk, and the least since
    unsigned rises;
    bool found_transients;
    uint64_t spent_ns;
    bool has_walked, has_grown_much;
    long loaded_files;
    uint64_t booted_cpu_ns, walked_cpu_ns; // the process's
};

// For the job and at_exit. They change with the GVL.
static struct holders *holders;
static pid_t asked_in; // the process whose code last started a session, which a fork only inherits

static bool can_walk(void)
{
    return holders && sight_shared.running && sight_heap_is_followed();
}

static bool wants_walks(const struct sight_session *session)
{
    return session->writer && !session->sink->keep && session->asked.options.features & SIGHT_FEATURE_HEAP;
}

// Continuous mode must not hold up a server's restart.
static bool wants_last_walk(const struct sight_session *session)
{
    return wants_walks(session) && !session->sink->has_budget &&
           (asked_in == getpid() || sight_now_ns() - session->started_ns >= SHORTEST_FORK_NS);
}

static size_t start_walks(enum sight_walk_occasion occasion)
{
    size_t before = holders->pending_count;
    SIGHT_EACH_SESSION(session, holders->collector)
    {
        if (!(occasion == SIGHT_WALK_AT_END ? wants_last_walk : wants_walks)(session) ||
            holders->pending_count == WALKS_MAX)
            continue;
        struct pending_walk *pending = &holders->pending[holders->pending_count++];
        pending->session = session->asked.id;
        sight_walk_start(&pending->walk, holders->collector, session, sight_now_ns(), occasion);
    }
    holders->walked_ns = sight_now_ns();
    holders->walked_cpu_ns = sight_sessions_usage(holders->collector).cpu_ns;
    holders->has_walked = true;
    holders->walked_bytes = holders->lowest_bytes = holders->live_bytes;
    return holders->pending_count - before;
}

static struct sight_session *session_of(const struct holders *state, const struct pending_walk *pending)
{
    struct sight_session *session = state->collector->sessions;
    while (session && session->asked.id != pending->session)
        session = session->next;
    return session;
}

static void drop(struct holders *state, struct pending_walk *pending)
{
    sight_walk_deinit(&pending->walk);
    *pending = state->pending[--state->pending_count];
}

bool sight_holders_are_walking(void)
{
    return holders && holders->pending_count;
}

size_t sight_holders_walk_now(void)
{
    if (!can_walk())
        return 0;
    sight_collector_lock(holders->collector);
    // A walk takes memory, so a burst of requests gets one.
    size_t count = holders->pending_count ? 0 : start_walks(SIGHT_WALK_MIDWAY);
    sight_collector_unlock(holders->collector);
    return count;
}

void sight_holders_walk_at_exit(void)
{
    if (!can_walk() || (holders->exit_ns && sight_now_ns() - holders->exit_ns < SIGHT_SECOND))
        return;
    sight_collector_lock(holders->collector);
    start_walks(SIGHT_WALK_AT_END);
    holders->exit_ns = sight_now_ns();
    sight_collector_unlock(holders->collector);
}

void sight_holders_conclude(uint64_t now_ns)
{
    while (holders && holders->pending_count) {
        struct sight_session *session = session_of(holders, holders->pending);
        struct sight_walk *walk = &holders->pending->walk;
        if (session && !session->sink->has_budget) {
            sight_walk_await(walk);
            if (sight_walk_needs_repeat(walk) && can_walk() && wants_walks(session)) {
                // No two walks may have one time, and none a time after the recording's end.
                sight_walk_repeat(walk, holders->collector, session, now_ns--);
                continue;
            }
            sight_walk_deliver(walk, session->asked.outbox, true);
        }
        drop(holders, holders->pending);
    }
}

void sight_holders_walk_at_stop(const struct sight_session *session, uint64_t now_ns, struct sight_walk *walk)
{
    for (size_t i = holders ? holders->pending_count : 0; i--;) {
        if (holders->pending[i].session == session->asked.id)
            drop(holders, &holders->pending[i]);
    }
    if (can_walk() && wants_last_walk(session))
        sight_walk_start(walk, holders->collector, session, now_ns, SIGHT_WALK_AT_END);
}

bool sight_holders_repeat_at_stop(const struct sight_session *session, struct sight_walk *walk)
{
    if (!sight_walk_needs_repeat(walk) || !can_walk())
        return false;
    sight_collector_lock(holders->collector);
    sight_walk_repeat(walk, holders->collector, session, walk->process.started_ns);
    sight_collector_unlock(holders->collector);
    return true;
}

// NULL when no session wants walks.
static const struct pace *pace_of(const struct sight_collector *collector)
{
    const struct pace *pace = NULL;
    SIGHT_EACH_SESSION(session, collector)
    {
        if (wants_walks(session) && pace != &usual_pace)
            pace = session->sink->has_budget ? &continuous_pace : &usual_pace;
    }
    return pace;
}

static long count_loaded_files(void)
{
    VALUE features = rb_gv_get("$LOADED_FEATURES");
    return RB_TYPE_P(features, T_ARRAY) ? RARRAY_LEN(features) : 0;
}

// What a boot adds is no growth.
static bool is_booting(void)
{
    long before = holders->loaded_files;
    holders->loaded_files = count_loaded_files();
    if (holders->has_walked || holders->loaded_files < before + BOOT_FILES)
        return false;
    holders->walked_bytes = holders->lowest_bytes = holders->live_bytes;
    holders->booted_cpu_ns = holders->walked_cpu_ns = sight_sessions_usage(holders->collector).cpu_ns;
    return true;
}

// Where samples are few, only two walks show slow growth. So there is also one whenever the work since the
// boot has tripled, wherever the end may come.
static bool is_walk_due(const struct pace *pace)
{
    uint64_t cost_ns = rb_gc_stat(ID2SYM(rb_intern("heap_live_slots"))) * NS_PER_OBJECT;
    uint64_t work_ns = SIGHT_EXCESS(sight_sessions_usage(holders->collector).cpu_ns, holders->walked_cpu_ns);
    if (work_ns >=
        SIGHT_MAX(pace->work_per_walk * cost_ns, 2 * (holders->walked_cpu_ns - holders->booted_cpu_ns)))
        return true;
    return holders->has_grown_much &&
           (double)(holders->spent_ns + cost_ns) <=
               (double)FIRST_ALLOWANCE_NS + pace->share * (double)(sight_now_ns() - holders->started_ns);
}

// The collector may be reading debug information. It asks for these two jobs again.
static void repeat_walks(void *unused)
{
    (void)unused;
    if (!can_walk() || pthread_mutex_trylock(&holders->collector->lock) != 0)
        return;
    for (size_t i = 0; i < holders->pending_count; i++) {
        struct pending_walk *pending = &holders->pending[i];
        const struct sight_session *session = session_of(holders, pending);
        if (session && sight_walk_needs_repeat(&pending->walk))
            sight_walk_repeat(&pending->walk, holders->collector, session, sight_now_ns());
    }
    sight_collector_unlock(holders->collector);
}

static void walk_after_growth(void *unused)
{
    (void)unused;
    if (!can_walk() || pthread_mutex_trylock(&holders->collector->lock) != 0)
        return;
    const struct pace *pace = pace_of(holders->collector);
    if (pace && !holders->pending_count && !holders->exit_ns && !is_booting() && is_walk_due(pace))
        start_walks(SIGHT_WALK_MIDWAY);
    sight_collector_unlock(holders->collector);
}

static struct sight_job growth_job = { .run = walk_after_growth }, repeat_job = { .run = repeat_walks };

static void add_bytes(void *total, struct sight_sampled_object *sample)
{
    *(uint64_t *)total += sample->weight * sample->bytes;
}

static bool has_grown(struct holders *state, const struct pace *pace, uint64_t now_ns)
{
    uint64_t bytes = 0;
    sight_heap_each_alive(add_bytes, &bytes);
    state->rises += bytes > state->live_bytes;
    state->live_bytes = bytes;
    state->lowest_bytes = SIGHT_MIN(state->lowest_bytes, bytes);
    double factor = state->found_transients ? pace->transient_factor : pace->factor;
    if (now_ns - state->walked_ns >= STALE_NS)
        factor = 1;
    state->has_grown_much = bytes >= state->walked_bytes + pace->least_bytes &&
                            (double)bytes >= factor * (double)state->walked_bytes;
    return state->rises >= RISES_TO_WALK && bytes >= state->lowest_bytes + pace->least_bytes;
}

static uint64_t wake(struct sight_collector *collector, void *data, uint64_t now_ns)
{
    struct holders *state = data;
    for (size_t i = state->pending_count; i--;) {
        struct pending_walk *pending = &state->pending[i];
        const struct sight_session *session = session_of(state, pending);
        if (!sight_walk_has_ended(&pending->walk))
            continue;
        if (session && sight_walk_needs_repeat(&pending->walk)) {
            sight_job_trigger(&repeat_job);
            continue;
        }
        if (session)
            sight_walk_deliver(&pending->walk, session->asked.outbox, false);
        state->found_transients = pending->walk.found_transients;
        state->spent_ns += pending->walk.job.cpu_ns;
        sight_shared.overhead_ns += pending->walk.job.cpu_ns;
        drop(state, pending);
    }
    const struct pace *pace = pace_of(collector);
    if (pace && now_ns >= state->looked_ns + LOOK_INTERVAL_NS) {
        state->looked_ns = now_ns;
        if (has_grown(state, pace, now_ns))
            sight_job_trigger(&growth_job);
    }
    return 0;
}

static void at_exit(VALUE unused)
{
    (void)unused;
    sight_holders_walk_at_exit();
}

// Ruby kills the other threads after the last at_exit block, and with them go their variables.
static void prepare(struct sight_names *names)
{
    (void)names;
    if (!asked_in)
        rb_set_end_proc(at_exit, Qnil);
    asked_in = getpid();
    sight_job_prepare(&growth_job);
    sight_job_prepare(&repeat_job);
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)options, (void)err;
    holders = state;
    if (!holders->collector) {
        holders->collector = collector;
        holders->started_ns = holders->walked_ns = sight_now_ns();
        holders->booted_cpu_ns = holders->walked_cpu_ns = sight_sessions_usage(collector).cpu_ns;
        holders->loaded_files = count_loaded_files();
    }
    return true;
}

static void unhook(void)
{
    holders = NULL;
}

static void free_state(void *data)
{
    struct holders *state = data;
    while (state->pending_count)
        drop(state, state->pending);
}

const struct sight_feature sight_feature_holders = {
    .row = SIGHT_ROW_HOLDERS,
    .bits = SIGHT_FEATURE_HEAP,
    .state_size = sizeof(struct holders),
    .prepare = prepare,
    .configure = configure,
    .unhook = unhook,
    .free_state = free_state,
    .wake = wake,
};
