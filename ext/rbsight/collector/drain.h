// Empties the ring, and keeps what the hooks put into it within a budget.
#pragma once

#include "collector/collector.h"

void sight_drain_set_rate(struct sight_collector *collector);
// False when a record that is still being written has held it up.
bool sight_drain(struct sight_collector *collector, uint64_t now_ns);
