// What reports call threads.
#pragma once

#include "analysis/view.h"

// For sight_view_init: fills in each thread's name and family. False when out of memory.
bool sight_name_threads(struct sight_view *view, struct sight_profile *profile);
