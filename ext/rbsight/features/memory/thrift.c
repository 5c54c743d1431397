#include "features/memory/thrift.h"

#include "base/array.h"
#include "base/clock.h"

// For all of the profiler's work, as a share of the program's own.
static const double AIM = 0.035;
static const double LEAST_SHARE = 1.0 / 64;
static const double FIRST_CREDIT_NS = 250 * SIGHT_MS, MOST_DEBT_NS = 100 * SIGHT_MS;

void sight_thrift_start(struct sight_thrift *thrift, struct sight_usage usage, bool fresh)
{
    if (fresh)
        *thrift = (struct sight_thrift){ .share = 1, .credit_ns = FIRST_CREDIT_NS };
    thrift->seen = usage;
}

void sight_thrift_review(struct sight_thrift *thrift, struct sight_usage usage)
{
    double spent_ns = (double)SIGHT_EXCESS(usage.overhead_cpu_ns, thrift->seen.overhead_cpu_ns);
    double used_ns = (double)SIGHT_EXCESS(usage.cpu_ns, thrift->seen.cpu_ns);
    // An idle program says nothing of what its samples cost.
    if (used_ns - spent_ns < 100 * SIGHT_MS)
        return;
    thrift->seen = usage;
    double allowed_ns = AIM * (used_ns - spent_ns);
    thrift->credit_ns =
        SIGHT_MIN(SIGHT_MAX(thrift->credit_ns + allowed_ns - spent_ns, -MOST_DEBT_NS), FIRST_CREDIT_NS);
    double factor = SIGHT_MIN(SIGHT_MAX(allowed_ns / (spent_ns + 1), 0.25), 1.25);
    if ((factor < 1) == (thrift->credit_ns < 0))
        thrift->share = SIGHT_MIN(SIGHT_MAX(thrift->share * factor, LEAST_SHARE), 1.0);
}
