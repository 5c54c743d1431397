#include "check.h"
#include "record/wait_shares.h"

static const struct sight_event WAIT = {
    .time_ns = 1000, .duration_ns = 1001, .count = 1, .cause_thread = 9
};

TEST(a_wait_without_holders_stays_as_it_is)
{
    struct sight_wait_shares shares = { .wait = WAIT };
    struct sight_event share;
    CHECK(sight_wait_shares_next(&shares, &share) && share.duration_ns == 1001 && share.cause_thread == 9);
    CHECK(!sight_wait_shares_next(&shares, &share));
}

TEST(neighbours_that_are_alike_get_one_share)
{
    const struct sight_gvl_holder holders[] = { { 0, 1, 5 }, { 0, 1, 5 }, { 0, 1, 5 }, { 0, 1, 6 } };
    struct sight_wait_shares shares = { .wait = WAIT, .holders = holders, .holder_count = 4 };
    struct sight_event share;
    CHECK(sight_wait_shares_next(&shares, &share) && share.duration_ns == 750 && share.count == 1);
    CHECK(sight_wait_shares_next(&shares, &share) && share.duration_ns == 251 && share.count == 0);
    CHECK(share.time_ns == 1750 && share.cause_stack == 6);
    CHECK(!sight_wait_shares_next(&shares, &share));
}

TEST(a_few_picks_favour_no_holder)
{
    enum {
        HOLDERS = 21
    };
    struct sight_gvl_holder holders[HOLDERS];
    uint64_t shared_ns[HOLDERS] = { 0 };
    for (sight_id i = 0; i < HOLDERS; i++)
        holders[i] = (struct sight_gvl_holder){ .thread = i };
    for (uint64_t random = 0; random < HOLDERS; random++) {
        struct sight_wait_shares shares = { { .duration_ns = 800 }, holders, HOLDERS, 8, .random = random };
        for (struct sight_event share; sight_wait_shares_next(&shares, &share);)
            shared_ns[share.cause_thread] += share.duration_ns;
    }
    for (size_t i = 0; i < HOLDERS; i++)
        CHECK_EQUAL(800, shared_ns[i]);
}
