#include "features/feature.h"

#include "collector/collector.h"

static const struct sight_feature *const rows[] = {
    &sight_feature_gc,    &sight_feature_native,  &sight_feature_memory,  &sight_feature_fibers,
    &sight_feature_spans, &sight_feature_backlog, &sight_feature_periods,
};

const struct sight_feature *_Atomic sight_features_on[SIGHT_COUNT(rows) + 1];

void sight_features_prepare(const struct sight_options *options)
{
    for (size_t i = 0; i < SIGHT_COUNT(rows); i++) {
        if (rows[i] && rows[i]->prepare && rows[i]->bits & options->features)
            rows[i]->prepare();
    }
}

bool sight_features_configure(const struct sight_options *options, struct sight_error *err)
{
    static bool configured[SIGHT_COUNT(rows)];
    unsigned missing = options ? options->features & ~(unsigned)SIGHT_FEATURE_TIMELINE : 0;
    for (size_t i = 0; i < SIGHT_COUNT(rows); i++)
        missing &= rows[i] ? ~rows[i]->bits : ~0U;
    if (missing)
        return sight_fail(
            err, SIGHT_UNSUPPORTED,
            "this rbsight was built without %s; install libdw-dev and libelf-dev, then the gem again",
            sight_feature_name(missing));

    bool wanted[SIGHT_COUNT(rows)];
    bool succeeded = true;
    for (size_t i = 0; i < SIGHT_COUNT(rows); i++) {
        wanted[i] = rows[i] && options && (!rows[i]->bits || rows[i]->bits & options->features);
        if (wanted[i] && rows[i]->configure && !rows[i]->configure(options, err))
            succeeded = wanted[i] = false;
    }

    sight_collector_lock();
    size_t count = 0;
    for (size_t i = 0; i < SIGHT_COUNT(rows); i++) {
        if (wanted[i])
            sight_features_on[count++] = rows[i];
    }
    sight_features_on[count] = NULL;
    sight_shared.features = options && succeeded ? options->features : 0;
    sight_collector_unlock();

    for (size_t i = 0; i < SIGHT_COUNT(rows); i++) {
        if (configured[i] && !wanted[i] && rows[i]->configure)
            rows[i]->configure(NULL, NULL);
        configured[i] = wanted[i];
    }
    return succeeded;
}
