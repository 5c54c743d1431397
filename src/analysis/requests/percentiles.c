#include "analysis/requests/percentiles.h"

#include "profile/latency.h"

struct bucket {
    sight_id group;
    uint32_t index;
    uint64_t count, least_ns, most_ns;
    uint64_t longest_ns; // above `most_ns` when a span sums many requests
};

struct sight_histograms sight_histograms_start(void)
{
    return (struct sight_histograms){ .buckets = SIGHT_TABLE(struct bucket, offsetof(struct bucket, count)) };
}

void sight_histograms_add(struct sight_histograms *histograms, sight_id group,
                          const struct sight_slice *slice)
{
    uint64_t ns = sight_request_ns(slice);
    struct bucket key = { .group = group, .index = sight_latency_bucket(ns) };
    struct bucket *bucket = slice->count ? sight_table_upsert(&histograms->buckets, &key) : NULL;
    if (!bucket)
        return;
    bucket->least_ns = bucket->count ? SIGHT_MIN(bucket->least_ns, ns) : ns;
    bucket->most_ns = SIGHT_MAX(bucket->most_ns, ns);
    bucket->longest_ns = SIGHT_MAX(bucket->longest_ns, SIGHT_MAX(ns, slice->event->longest_ns));
    bucket->count += slice->count;
}

static int compare_buckets(const void *left, const void *right)
{
    const struct bucket *a = left;
    const struct bucket *b = right;
    if (a->group != b->group)
        return a->group < b->group ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

// The durations within a bucket are taken to be evenly spread.
static uint64_t percentile(const struct bucket *bucket, uint64_t requests, uint64_t percent)
{
    uint64_t rank = (requests * percent + 99) / 100;
    for (; rank > bucket->count; bucket++)
        rank -= bucket->count;
    double place = bucket->count > 1 ? (double)(rank - 1) / (double)(bucket->count - 1) : 0;
    return bucket->least_ns + (uint64_t)(place * (double)(bucket->most_ns - bucket->least_ns));
}

sight_id sight_histograms_next(struct sight_histograms *histograms, struct sight_percentiles *percentiles)
{
    struct sight_table *buckets = &histograms->buckets;
    if (histograms->next >= buckets->last)
        return 0;
    const struct bucket *first = sight_table_row(buckets, histograms->next + 1);
    if (!histograms->next)
        qsort(sight_table_row(buckets, 1), buckets->last, sizeof *first, compare_buckets);
    uint64_t requests = 0;
    uint64_t max_ns = 0;
    for (const struct bucket *bucket = first;
         histograms->next < buckets->last && bucket->group == first->group; bucket++, histograms->next++) {
        requests += bucket->count;
        max_ns = SIGHT_MAX(max_ns, bucket->longest_ns);
    }
    *percentiles =
        (struct sight_percentiles){ percentile(first, requests, 50), percentile(first, requests, 95),
                                    percentile(first, requests, 99), max_ns };
    return first->group;
}

bool sight_histograms_finish(struct sight_histograms *histograms)
{
    bool whole = !histograms->buckets.failed;
    sight_table_deinit(&histograms->buckets);
    return whole;
}
