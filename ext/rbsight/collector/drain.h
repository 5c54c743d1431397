// Empties the ring, and keeps what the hooks put into it within a budget. Under the collector's lock.
#pragma once

#include "capture/shared.h"

void sight_drain_set_rate(unsigned rate_hz);
// False when a record that is still being written has held it up.
bool sight_drain(uint64_t now_ns);
