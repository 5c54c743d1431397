#include "collector/drain.h"

#include "base/clock.h"
#include "capture/pins.h"
#include "collector/accounting.h"
#include "features/feature.h"

enum {
    // Enough to record some 2,000 waits a second one by one, which costs under 1% of a core.
    CREDITS_PER_SECOND = 10000,
    // Beyond that, long waits and tallies may add this many records a second before they are thinned out.
    WAIT_RECORDS_PER_SECOND = 4000,
    WAITS_PER_TALLY = 128,
    COARSENESS_MAX = 64,
};

static uint64_t sample_interval_ns = SIGHT_SECOND;
static unsigned coarseness = 1;
static uint64_t budgeted_ns, wait_records;

static void publish_budget(void)
{
    sight_shared.wait_interval_ns =
        SIGHT_MAX(sample_interval_ns * coarseness, sight_shared.thrifty_interval_ns);
    sight_shared.wait_stride = WAITS_PER_TALLY * coarseness;
}

void sight_drain_set_rate(unsigned rate_hz)
{
    sample_interval_ns = SIGHT_SECOND / SIGHT_MAX(rate_hz, 100U);
    coarseness = 1;
    budgeted_ns = 0;
    sight_shared.credits = CREDITS_PER_SECOND / 4;
    publish_budget();
}

static void adjust_budget(uint64_t now_ns)
{
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, budgeted_ns);
    if (elapsed_ns < 50 * SIGHT_MS)
        return;
    elapsed_ns = SIGHT_MIN(elapsed_ns, SIGHT_SECOND);
    int64_t credits = sight_shared.credits + (int64_t)(CREDITS_PER_SECOND * elapsed_ns / SIGHT_SECOND);
    sight_shared.credits = (int32_t)SIGHT_MIN(credits, CREDITS_PER_SECOND / 4);

    uint64_t allowed = WAIT_RECORDS_PER_SECOND * elapsed_ns / SIGHT_SECOND;
    if (wait_records > allowed && coarseness < COARSENESS_MAX)
        coarseness *= 2;
    else if (wait_records < allowed / 4 && coarseness > 1)
        coarseness /= 2;
    publish_budget();
    budgeted_ns = now_ns;
    wait_records = 0;
}

static bool is_beyond_credits(const struct sight_wait_body *body)
{
    bool tallied = false;
    for (size_t i = 0; i < SIGHT_TALLIES; i++)
        tallied |= body->tallies[i] != 0;
    return tallied || body->wait.until_ns - body->wait.from_ns >= sight_shared.wait_interval_ns;
}

static void collect(const struct sight_capture *capture)
{
    struct sight_ruby_thread *thread = capture->thread;
    if (thread->use != SIGHT_SLOT_LIVE || thread->serial != capture->serial || !sight_thread_log_of(thread))
        return;
    struct sight_named_stack named = { 0 };
    if (capture->has_stack)
        named = sight_stacks_name(&thread->log->path, capture);
    if (capture->kind == SIGHT_CAPTURE_CPU) {
        sight_ledger_sample(capture, named);
    } else if (capture->kind == SIGHT_CAPTURE_WAIT) {
        wait_records += is_beyond_credits(sight_capture_body(capture));
        sight_ledger_wait(capture, named);
    }
    SIGHT_EACH_FEATURE (feature) {
        if (feature->collect && feature->captures == capture->kind)
            feature->collect(capture, named);
    }
}

bool sight_drain(uint64_t now_ns)
{
    struct sight_ring *ring = &sight_shared.ring;
    uint64_t head = ring->head;
    uint64_t position = ring->tail;
    for (const struct sight_capture *capture;
         position < head && (capture = sight_ring_next(ring, &position));)
        collect(capture);
    if (position != ring->tail)
        sight_pins_release_ring(position);
    adjust_budget(now_ns);
    return position >= head;
}
