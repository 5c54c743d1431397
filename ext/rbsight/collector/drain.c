#include "collector/drain.h"

#include "base/clock.h"
#include "capture/pins.h"
#include "collector/accounting.h"
#include "collector/samples.h"
#include "features/feature.h"
#include "sources/sources.h"

enum {
    // Enough to record some 2,000 waits a second one by one, which costs under 1% of a core.
    CREDITS_PER_SECOND = 10000,
    // Beyond that, long waits and tallies may add this many records a second before they are thinned out.
    WAIT_RECORDS_PER_SECOND = 4000,
    THRIFTY_WAITS_PER_SECOND = 50,
    WAITS_PER_TALLY = 128,
    COARSENESS_MAX = 64,
};

static void publish_budget(const struct sight_wait_budget *budget)
{
    sight_shared.wait_interval_ns =
        SIGHT_MAX(budget->sample_interval_ns * budget->coarseness, sight_shared.thrifty_interval_ns);
    sight_shared.wait_stride = WAITS_PER_TALLY * budget->coarseness;
}

void sight_drain_set_rate(struct sight_collector *collector)
{
    struct sight_wait_budget *budget = &collector->budget;
    budget->sample_interval_ns = SIGHT_SECOND / SIGHT_MAX(collector->rate_hz, 100U);
    budget->coarseness = 1;
    budget->reviewed_ns = 0;
    sight_shared.credits = CREDITS_PER_SECOND / 4;
    publish_budget(budget);
}

static void adjust_budget(struct sight_wait_budget *budget, uint64_t now_ns)
{
    uint64_t elapsed_ns = SIGHT_EXCESS(now_ns, budget->reviewed_ns);
    if (elapsed_ns < 50 * SIGHT_MS)
        return;
    elapsed_ns = SIGHT_MIN(elapsed_ns, SIGHT_SECOND);
    int64_t credits = sight_shared.credits + (int64_t)(CREDITS_PER_SECOND * elapsed_ns / SIGHT_SECOND);
    sight_shared.credits = (int32_t)SIGHT_MIN(credits, CREDITS_PER_SECOND / 4);
    int64_t waits =
        sight_shared.thrifty_waits + (int64_t)(THRIFTY_WAITS_PER_SECOND * elapsed_ns / SIGHT_SECOND);
    sight_shared.thrifty_waits = (int32_t)SIGHT_MIN(waits, THRIFTY_WAITS_PER_SECOND);

    uint64_t allowed = WAIT_RECORDS_PER_SECOND * elapsed_ns / SIGHT_SECOND;
    if (budget->records > allowed && budget->coarseness < COARSENESS_MAX)
        budget->coarseness *= 2;
    else if (budget->records < allowed / 4 && budget->coarseness > 1)
        budget->coarseness /= 2;
    publish_budget(budget);
    budget->reviewed_ns = now_ns;
    budget->records = 0;
}

static bool is_beyond_credits(const struct sight_wait_body *body)
{
    bool tallied = false;
    for (size_t i = 0; i < SIGHT_TALLIES; i++)
        tallied |= body->tallies[i] != 0;
    return tallied || body->wait.until_ns - body->wait.from_ns >= sight_shared.wait_interval_ns;
}

static void collect(struct sight_collector *collector, const struct sight_capture *capture)
{
    struct sight_ruby_thread *thread = capture->thread;
    if (thread->use != SIGHT_SLOT_LIVE || thread->serial != capture->serial || !sight_thread_log_of(thread))
        return;
    struct sight_place place = { 0 };
    struct sight_last_stack *last = &thread->log->stack;
    if (capture->has_stack && sight_last_stack_follow(collector->names, last, capture))
        place = last->place =
            last->place.kept_stack ? last->place : collector->stacks->name(collector->names, &last->raw);
    // The ring has kept new code through a GC. It is large and may be meant to die young, so for a while
    // records are named as they come.
    if (collector->names->met_new_code && capture->generation != sight_shared.generation)
        sight_shared.prompt_until_ns = capture->time_ns + 5 * SIGHT_SECOND;
    collector->names->met_new_code = false;
    if (capture->kind == SIGHT_CAPTURE_CPU) {
        sight_account_sample(collector, capture, place);
    } else if (capture->kind == SIGHT_CAPTURE_WAIT) {
        collector->budget.records += is_beyond_credits(sight_capture_body(capture));
        sight_account_wait(collector, capture, place);
    }
    SIGHT_EACH_FEATURE (feature) {
        if (feature->collect && feature->captures == capture->kind)
            feature->collect(collector, collector->feature_states[feature->row], capture, place);
    }
}

bool sight_drain(struct sight_collector *collector, uint64_t now_ns)
{
    struct sight_ring *ring = &sight_shared.ring;
    uint64_t head = ring->head;
    uint64_t position = ring->tail;
    for (const struct sight_capture *capture;
         position < head && (capture = sight_ring_next(ring, &position));)
        collect(collector, capture);
    if (position != ring->tail)
        sight_pins_release_ring(position);
    adjust_budget(&collector->budget, now_ns);
    return position >= head;
}
