// Which idle time belongs in the table of waits, and what each row there waits for.
#pragma once

#include "report/overview.h"

// Needs the overview's findings.
bool sight_is_held_up(const struct sight_overview *overview, const struct sight_slice *slice);
// A state, or for idle time "sleep", "child", "pool", "queue" or "join".
const char *sight_wait_name(const struct sight_overview *overview, const struct sight_charge *wait);
