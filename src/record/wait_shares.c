#include "record/wait_shares.h"

#include "base/array.h"

static const struct sight_gvl_holder *holder_of(const struct sight_wait_shares *shares, size_t pick,
                                                size_t picks)
{
    return &shares->holders[(pick * shares->holder_count + shares->random % shares->holder_count) / picks];
}

bool sight_wait_shares_next(struct sight_wait_shares *shares, struct sight_event *share)
{
    *share = shares->wait;
    size_t picks = SIGHT_MIN(shares->holder_count, shares->picks_max ? shares->picks_max : SIZE_MAX);
    size_t first = shares->picked++;
    if (first >= picks)
        return first == 0;
    const struct sight_gvl_holder *holder = holder_of(shares, first, picks);
    for (; shares->picked < picks; shares->picked++) {
        const struct sight_gvl_holder *next = holder_of(shares, shares->picked, picks);
        if (next->thread != holder->thread || next->stack != holder->stack)
            break;
    }
    uint64_t before_ns = shares->wait.duration_ns * first / picks;
    share->time_ns += before_ns;
    share->duration_ns = shares->wait.duration_ns * shares->picked / picks - before_ns;
    share->cause_thread = holder->thread;
    share->cause_stack = holder->stack;
    if (first)
        share->count = share->samples = 0;
    return true;
}
