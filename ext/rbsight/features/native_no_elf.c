#include "base/optional.h"
#include "features/feature.h"

static bool refuse(struct sight_collector *collector, void *state, const struct sight_options *options,
                   struct sight_error *err)
{
    (void)collector, (void)state, (void)options;
    if (sight_needs_linux(NULL))
        return sight_fail_unbuilt(err, "native:", NULL);
    return sight_fail(
        err, SIGHT_UNSUPPORTED,
        "this rbsight was built without native; install libdw-dev and libelf-dev, then the gem again");
}

const struct sight_feature sight_feature_native = {
    .row = SIGHT_ROW_NATIVE,
    .bits = SIGHT_FEATURE_NATIVE,
    .configure = refuse,
};
