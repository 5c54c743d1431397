#include "features/feature.h"

#include "features/routines.h"

static const struct sight_feature *const rows[SIGHT_FEATURE_ROWS] = {
    &sight_feature_gc,     &sight_feature_occurrences, &sight_feature_native,
    &sight_feature_memory, &sight_feature_holders,     &sight_feature_rss,
    &sight_feature_fibers, &sight_feature_spans,       &sight_feature_boot,
};

void sight_features_prepare(struct sight_names *names, const struct sight_options *options)
{
    sight_routines_prepare();
    for (size_t i = 0; i < SIGHT_FEATURE_ROWS; i++) {
        if (rows[i]->prepare && (!rows[i]->bits || rows[i]->bits & options->features))
            rows[i]->prepare(names);
    }
}

static void publish(struct sight_collector *collector, const struct sight_feature *feature, void *state)
{
    sight_collector_lock(collector);
    collector->feature_states[feature->row] = state;
    sight_shared.features_on[feature->row] = state ? feature : NULL;
    sight_collector_unlock(collector);
}

static bool configure(struct sight_collector *collector, const struct sight_feature *feature,
                      const struct sight_options *options, struct sight_error *err)
{
    void *state = collector->feature_states[feature->row];
    bool wanted = options && (!feature->bits || feature->bits & options->features);
    if (!state && !wanted)
        return true;
    if (!state && !(state = calloc(1, feature->state_size + 1)))
        return sight_fail_memory(err);
    bool on = wanted && (!feature->configure || feature->configure(collector, state, options, err));
    publish(collector, feature, on ? state : NULL);
    if (on)
        return true;
    if (feature->unhook)
        feature->unhook();
    if (feature->free_state)
        feature->free_state(state);
    free(state);
    return !wanted;
}

bool sight_features_configure(struct sight_collector *collector, const struct sight_options *options,
                              struct sight_error *err)
{
    bool succeeded = true;
    for (size_t i = 0; i < SIGHT_FEATURE_ROWS; i++)
        succeeded &= configure(collector, rows[i], options, err);
    sight_shared.features = options && succeeded ? options->features : 0;
    return succeeded;
}

void sight_features_unhook(void)
{
    sight_shared.features = 0;
    SIGHT_EACH_FEATURE (feature) {
        sight_shared.features_on[feature->row] = NULL;
        if (feature->unhook)
            feature->unhook();
    }
}
