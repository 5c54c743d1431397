// The collector's accounting, fed with made-up records. No Ruby runs.
#include "../check.h"

#include "capture/threads.h"
#include "collector/accounting.h"
#include "collector/causes.h"
#include "collector/off_cpu.h"
#include "collector/samples.h"
#include "collector/sessions.h"
#include "sources/sources.h"

enum {
    RATE_HZ = 250
};
static const uint64_t start_ns = SIGHT_SECOND, interval_ns = SIGHT_SECOND / RATE_HZ;

static SIGHT_ARRAY(struct sight_event) events;
static struct sight_collector *collector;

static void keep(struct sight_collector *unused, struct sight_session *session,
                 const struct sight_event *event)
{
    (void)unused, (void)session;
    CHECK(SIGHT_PUSH(&events, *event));
}

static void settle(struct sight_collector *own, struct sight_ruby_thread *thread, uint64_t now_ns,
                   bool boundary)
{
    (void)boundary;
    sight_account_open_wait(own, thread, now_ns);
}

static void begin(void)
{
    static const struct sight_sink sink = { .keep = keep };
    static const struct sight_state_source states = { .settle = settle };
    static struct sight_names *names;
    if (collector) {
        sight_session_destroy(collector->sessions);
        sight_collector_destroy(collector);
        sight_threads_clear(false);
    }
    names = names ? names : sight_names_create(NULL);
    CHECK(sight_threads_init(NULL));
    sight_shared.uses_signals = true;
    events.count = 0;
    collector = sight_collector_create(names, &states, NULL);
    collector->rate_hz = RATE_HZ;
    sight_sessions_add(collector, sight_session_create(&(struct sight_subscription){ .sink = &sink }));
    sight_session_begin_window(collector, collector->sessions, start_ns);
}

// It has held the GVL from the start.
static struct sight_ruby_thread *add_thread(void)
{
    struct sight_ruby_thread *thread = sight_thread_add(0, start_ns);
    thread->open_ns = 0;
    thread->held = -(int64_t)start_ns;
    thread->phase = SIGHT_PHASE_HOLDING;
    sight_thread_log_of(thread);
    return thread;
}

static struct sight_place at(const char *name)
{
    return sight_marker_place(collector->names, name);
}

static void sample(struct sight_ruby_thread *thread, const char *name, uint64_t after_ns, uint64_t cpu_ns,
                   enum sight_since_last since)
{
    struct {
        struct sight_capture capture;
        struct sight_cpu_body body;
    } record = {
        { .thread = thread, .time_ns = start_ns + after_ns, .body_size = sizeof record.body },
        { .cpu_ns = cpu_ns,
          .held_ns = sight_held_ns(thread, start_ns + after_ns),
          .activity = SIGHT_ACTIVITY_HOLDING,
          .since_last = since },
    };
    thread->cpu_ns = cpu_ns;
    sight_account_sample(collector, &record.capture, at(name));
}

static void end(struct sight_ruby_thread *thread, uint64_t after_ns, uint64_t cpu_ns)
{
    thread->cpu_ns = cpu_ns;
    sight_thread_end(thread, start_ns + after_ns);
    sight_account_settle(collector, thread, start_ns + after_ns, true);
}

struct sum {
    uint64_t cpu_ns, wall_ns;
};

// NULL for any stack, and SIGHT_ACTIVITIES for any activity.
static struct sum sum_of(const char *name, enum sight_activity activity)
{
    struct sum sum = { 0 };
    SIGHT_EACH (event, &events) {
        if ((!name || event->stack == at(name).kept_stack) &&
            (activity == SIGHT_ACTIVITIES || event->activity == activity))
            sum = (struct sum){ sum.cpu_ns + event->weight, sum.wall_ns + event->duration_ns };
    }
    return sum;
}

TEST(a_short_thread_gives_its_first_and_last_sample_the_same_weight)
{
    begin();
    struct sight_ruby_thread *thread = add_thread();
    sample(thread, "first", SIGHT_MS, SIGHT_MS, SIGHT_SINCE_UNKNOWN);
    sample(thread, "last", 5 * SIGHT_MS, 5 * SIGHT_MS, SIGHT_SINCE_UNKNOWN);
    end(thread, 7 * SIGHT_MS, 7 * SIGHT_MS);
    CHECK_EQUAL(3500 * SIGHT_US, sum_of("first", SIGHT_ACTIVITIES).cpu_ns);
    CHECK_EQUAL(3500 * SIGHT_US, sum_of("last", SIGHT_ACTIVITIES).cpu_ns);
    CHECK_EQUAL(3500 * SIGHT_US, sum_of("first", SIGHT_ACTIVITIES).wall_ns);
}

TEST(a_thread_without_a_sample_keeps_its_totals)
{
    begin();
    end(add_thread(), 3 * SIGHT_MS, 2 * SIGHT_MS);
    CHECK_EQUAL(2 * SIGHT_MS, sum_of(NULL, SIGHT_ACTIVITIES).cpu_ns);
    CHECK_EQUAL(3 * SIGHT_MS, sum_of(NULL, SIGHT_ACTIVITIES).wall_ns);
}

TEST(time_off_the_cpu_without_a_block_is_starved)
{
    begin();
    struct sight_ruby_thread *thread = add_thread();
    sample(thread, "work", 12 * SIGHT_MS, interval_ns, SIGHT_SINCE_RUNNABLE);
    end(thread, 12 * SIGHT_MS, interval_ns);
    CHECK_EQUAL(8 * SIGHT_MS, sum_of("work", SIGHT_ACTIVITY_STARVED).wall_ns);
    CHECK_EQUAL(interval_ns, sum_of("work", SIGHT_ACTIVITY_HOLDING).wall_ns);
}

TEST(two_stalls_in_a_row_keep_their_own_time)
{
    begin();
    struct sight_ruby_thread *thread = add_thread();
    struct sight_place first = at("first");
    struct sight_place second = at("second");
    // The first lasts for 60 ms, and the second for 200.
    for (uint64_t ms = 10; ms < 260; ms += 4)
        sight_account_stall(collector, thread, start_ns + ms * SIGHT_MS, ms < 60 ? 1 : 2,
                            ms < 60 ? &first : &second);
    sample(thread, "after", 264 * SIGHT_MS, interval_ns, SIGHT_SINCE_SLEPT);
    end(thread, 264 * SIGHT_MS, interval_ns);
    CHECK_EQUAL(60 * SIGHT_MS, sum_of("first", SIGHT_ACTIVITIES).wall_ns);
    CHECK_EQUAL(200 * SIGHT_MS, sum_of("second", SIGHT_ACTIVITIES).wall_ns);
    CHECK_EQUAL(interval_ns, sum_of("after", SIGHT_ACTIVITIES).wall_ns);
}

static uint64_t caused_by(const char *name)
{
    uint64_t caused_ns = 0;
    SIGHT_EACH (event, &events)
        caused_ns += event->cause_stack == at(name).kept_stack ? event->duration_ns : 0;
    return caused_ns;
}

TEST(a_wait_for_the_gvl_is_shared_among_its_holders_but_for_a_pause)
{
    begin();
    struct sight_ruby_thread *holder = add_thread();
    struct sight_ruby_thread *waiter = add_thread();
    for (uint64_t i = 1; i <= 4; i++)
        sample(holder, i == 1 ? "light" : "heavy", i * interval_ns, i * interval_ns, SIGHT_SINCE_UNKNOWN);
    collector->pauses.latest[collector->pauses.count++] =
        (struct sight_pause){ start_ns + 16 * SIGHT_MS, start_ns + 100 * SIGHT_MS };
    uint64_t until_ns = start_ns + 100 * SIGHT_MS;
    struct sight_event wait =
        sight_time_event(collector, SIGHT_ACTIVITY_READY, until_ns, 100 * SIGHT_MS, at("waiting"));
    sight_write_gvl_wait(collector, waiter, wait, start_ns, until_ns, NULL);
    CHECK_EQUAL(4 * SIGHT_MS, caused_by("light"));
    CHECK_EQUAL(12 * SIGHT_MS, caused_by("heavy"));
    CHECK_EQUAL(84 * SIGHT_MS, sum_of("waiting", SIGHT_ACTIVITY_UNKNOWN).wall_ns);
}

TEST(a_place_is_translated_to_the_next_edition_and_no_further)
{
    begin();
    struct sight_place used = at("used");
    struct sight_place unused = at("unused");
    for (int edition = 0; edition < 2; edition++) {
        CHECK(sight_names_renew(collector->names));
        at("another");
        CHECK_EQUAL(at("used").kept_stack, sight_place_ids(collector->names, &used).stack);
    }
    CHECK_EQUAL(0, sight_place_ids(collector->names, &unused).stack);
}

// Releases the GVL at `from_ns`, and has it again at `until_ns`.
static void wait_between(struct sight_ruby_thread *thread, uint64_t from_ns, uint64_t ready_ns,
                         uint64_t until_ns)
{
    struct {
        struct sight_capture capture;
        struct sight_wait_body body;
    } record = { { .thread = thread },
                 { .wait = { from_ns, from_ns, ready_ns, until_ns, .verdict = SIGHT_VERDICT_BLOCKED },
                   .whole = true } };
    thread->held -= (int64_t)(until_ns - from_ns);
    sight_account_wait(collector, &record.capture, at("wait"));
}

TEST(any_life_is_written_exactly_once)
{
    for (uint64_t seed = 1; seed <= 300; seed++) {
        begin();
        struct sight_ruby_thread *thread = add_thread();
        struct sight_place stall = at("stall");
        uint64_t random = seed;
        uint64_t after_ns = 0;
        uint64_t cpu_ns = 0;
        for (uint64_t step = 0; step < seed; step++) {
            uint64_t length_ns = sight_jitter(&random, interval_ns);
            uint64_t now_ns = start_ns + after_ns;
            after_ns += length_ns;
            switch (sight_jitter(&random, 600) % 6) {
            case 0:
                wait_between(thread, now_ns, now_ns + length_ns / 3, now_ns + length_ns);
                break;
            case 1:
                sight_account_stall(collector, thread, now_ns + length_ns, step % 3,
                                    step % 2 ? &stall : NULL);
                break;
            case 2:
                sight_account_settle(collector, thread, now_ns + length_ns, step % 7 == 0);
                break;
            default:
                cpu_ns += length_ns / (1 + step % 3);
                sample(thread, "work", after_ns, cpu_ns, (enum sight_since_last)(step % 3));
            }
        }
        end(thread, after_ns + SIGHT_MS, cpu_ns + SIGHT_US);
        CHECK_EQUAL(cpu_ns + SIGHT_US, sum_of(NULL, SIGHT_ACTIVITIES).cpu_ns);
        CHECK_EQUAL(after_ns + SIGHT_MS, sum_of(NULL, SIGHT_ACTIVITIES).wall_ns);
    }
}
