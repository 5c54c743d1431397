// Stands in for features/rss, which reads what only Linux shows.
#include "features/feature.h"

const struct sight_feature sight_feature_rss = { .row = SIGHT_ROW_RSS };
