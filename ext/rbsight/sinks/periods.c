#include "sinks/periods.h"

#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/collector.h"
#include "collector/thread_list.h"
#include "features/feature.h"
#include "record/spool.h"

enum {
    LOWEST_RATE_HZ = 10,
    // A period ends early at this share of the directory, or at a size that is still quick to open.
    FILES_AT_LEAST = 8,
    FILE_BYTES_MAX = 8 << 20,
};
static const uint64_t review_interval_ns = 5 * SIGHT_SECOND;
// What a signal costs in the kernel, and the program in cache misses, no clock of ours sees.
static const double measured_share = 0.7;

static struct sight_period_plan plan;
static struct sight_uploader *uploader;
static pid_t own_pid, forked_from_pid, writing_pid;
static uint64_t period_ends_ns;
static unsigned asked_rate_hz;
static bool thrifty; // short waits are sampled, and not recorded one by one

static struct reading {
    uint64_t time_ns, cpu_ns, overhead_ns;
} last_reading;

// A server's workers leave uploads to their parent, and so never load libcurl or wait for a backend at exit.
// So do a worker's own forks, for whose exit a request may be waiting.
static bool pushes_here(void)
{
    if (own_pid != getpid()) {
        forked_from_pid = own_pid;
        own_pid = getpid();
    }
    if (!uploader || getppid() == forked_from_pid)
        return false;
    sight_uploader_start(uploader);
    return true;
}

// For the next period as well.
static void make_room(void)
{
    size_t unsent = sight_spool_trim(plan.directory, plan.max_bytes - plan.max_bytes / FILES_AT_LEAST);
    if (uploader)
        sight_uploader_count_trimmed(uploader, unsent);
}

struct sight_uploader *sight_periods_plan(struct sight_period_plan new_plan,
                                          struct sight_uploader *new_uploader)
{
    free(plan.directory);
    free(plan.service);
    free(plan.resource);
    plan = new_plan;
    struct sight_uploader *old = uploader;
    uploader = new_uploader;
    own_pid = getpid();
    forked_from_pid = -1;
    // Earlier processes may all have been killed before the end of a period.
    if (plan.directory)
        make_room();
    pushes_here();
    return old;
}

static struct reading read_clocks(uint64_t now_ns)
{
    static uint64_t counted_push_ns;
    uint64_t push_ns = uploader ? sight_uploader_cpu_ns(uploader) : 0;
    sight_shared.overhead_ns += SIGHT_EXCESS(push_ns, counted_push_ns);
    counted_push_ns = push_ns;
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    uint64_t cpu_ns = (uint64_t)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * SIGHT_SECOND +
                      (uint64_t)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * SIGHT_US;
    return (struct reading){ now_ns, cpu_ns, sight_collector_overhead_ns() };
}

static bool open_file(struct sight_session *session, uint64_t now_ns, struct sight_error *err)
{
    period_ends_ns = now_ns + plan.period_ns;
    writing_pid = getpid();
    return sight_spool_begin(plan.directory, NULL, &session->file, err);
}

bool sight_periods_begin(struct sight_session *session, uint64_t now_ns, struct sight_error *err)
{
    static uint64_t known_id;
    if (known_id != session->id) {
        asked_rate_hz = session->options.rate_hz;
        thrifty = false;
    }
    known_id = session->id;
    sight_appender_close(&session->file);
    last_reading = read_clocks(now_ns);
    pushes_here();
    return open_file(session, now_ns, err);
}

void sight_periods_write_properties(const struct sight_session *session)
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    sight_writer_property(session->writer, SIGHT_PROPERTY_HOST, host);
    sight_writer_property(session->writer, SIGHT_PROPERTY_SERVICE, plan.service);
    sight_writer_property(session->writer, SIGHT_PROPERTY_RESOURCE, plan.resource);
}

void sight_periods_end(struct sight_session *session)
{
    if (writing_pid != getpid() || !plan.directory)
        return;
    sight_spool_end(&session->file);
    make_room();
    if (pushes_here())
        sight_uploader_wake(uploader);
}

static void apply_rates(void)
{
    struct sight_options merged;
    sight_sessions_merge_options(&merged);
    sight_collector_configure(&merged);
}

static void try_again(struct sight_session *session)
{
    session->failure_told = session->failure.code != SIGHT_OK;
    session->failure.code = SIGHT_OK;
}

// The session's `started_ns` stays, so each period's heap has all objects since the start. One that has
// failed, as on a full disk, gets another try.
static void rotate(struct sight_session *session, uint64_t now_ns)
{
    // A boundary for the threads alone: a census at one would count objects that no GC has tested.
    sight_collector_settle(now_ns, false);
    sight_roster_settle(now_ns, true);
    sight_session_flush(session, now_ns, true);
    try_again(session);
    sight_periods_end(session);
    if (open_file(session, now_ns, &session->failure))
        sight_session_begin_window(session, now_ns);
    else
        sight_session_give_up(session);
    apply_rates();
}

// A process that is mostly idle may spend what it could at a quarter of a CPU, or its rare requests would
// have next to no samples. Samples are weighted by measured time, so totals do not depend on the rate.
static void review_budget(struct sight_session *session, uint64_t now_ns)
{
    struct reading before = last_reading;
    last_reading = read_clocks(now_ns);
    if (!plan.budget || !session->writer)
        return;
    uint64_t base_ns =
        SIGHT_MAX(SIGHT_EXCESS(last_reading.cpu_ns, before.cpu_ns), (now_ns - before.time_ns) / 4);
    uint64_t spent_ns = SIGHT_EXCESS(last_reading.overhead_ns, before.overhead_ns) + 1;
    double room = plan.budget * measured_share * (double)base_ns / (double)spent_ns;
    struct sight_options merged;
    sight_sessions_merge_options(&merged);
    bool others_set_the_rate = merged.rate_hz > session->options.rate_hz;
    if (others_set_the_rate || (room >= 1 && room < 1.15))
        return;
    thrifty = room < 1 || (thrifty && (session->options.rate_hz < asked_rate_hz || room < 4));
    unsigned rate_hz = (unsigned)(session->options.rate_hz * SIGHT_MIN(SIGHT_MAX(room, 0.5), 2.0));
    rate_hz = SIGHT_MIN(SIGHT_MAX(rate_hz, (unsigned)LOWEST_RATE_HZ), asked_rate_hz);
    if (rate_hz < asked_rate_hz)
        sight_writer_note(session->writer,
                          "The overhead budget lowered the sampling rate. Totals are not affected.");
    session->options.rate_hz = rate_hz;
    apply_rates();
}

static uint64_t wake(uint64_t now_ns)
{
    struct sight_session *session = sight_session_in_role(SIGHT_ROLE_PERIODS);
    if (!session || !session->started_ns)
        return 0;
    if (now_ns >= last_reading.time_ns + SIGHT_MIN(review_interval_ns, plan.period_ns))
        review_budget(session, now_ns);
    bool alone = sight_sessions_first() == session && !session->next;
    sight_shared.thrifty_interval_ns = thrifty && alone ? SIGHT_SECOND / session->options.rate_hz : 0;
    bool full = session->writer &&
                session->window_bytes >= SIGHT_MIN(plan.max_bytes / FILES_AT_LEAST, (uint64_t)FILE_BYTES_MAX);
    // A forked child's collector may run before its session has begun anew.
    if ((now_ns >= period_ends_ns || full) && writing_pid == getpid())
        rotate(session, now_ns);
    return 0;
}

// A child tries for itself where its parent has failed. Without a file of its own, it would never rotate.
static void forked(void)
{
    struct sight_session *session = sight_session_in_role(SIGHT_ROLE_PERIODS);
    if (session)
        try_again(session);
}

const struct sight_feature sight_feature_periods = { .wake = wake, .forked = forked };
