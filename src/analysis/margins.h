// How far the estimates of memory in the table of methods can be trusted, when samples differ in weight.
#pragma once

#include "analysis/methods.h"

// How many samples of equal weight would estimate `value` as well as these do, given the sum of the squares
// of what each stands for (Kish's effective size).
uint64_t sight_effective_samples(uint64_t value, uint64_t samples, double squares);
// For a metric of memory, sets each method's `even_samples` to that. `methods` must have their blocks folded.
bool sight_methods_weigh_samples(struct sight_methods *methods, const struct sight_view *view,
                                 struct sight_error *err);
