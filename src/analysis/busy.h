// Shares of wall time are of busy time, so that threads which wait for work do not dilute them.
#pragma once

#include "analysis/outline.h"

// Whether a slice of the view's metric is a wait for work. A request's waits never are, nor are the
// application's own sleeps and joins in a thread that works. Nothing is under --state, or when no thread
// works.
bool sight_is_resting(const struct sight_view *view, const struct sight_slice *slice);
// As sight_outline_init, without those slices; `resting_ns` gets their sum.
bool sight_outline_init_busy(struct sight_outline *outline, const struct sight_view *view,
                             uint64_t *resting_ns, struct sight_error *err);
