#pragma once

#include <stdbool.h>

// From now on SIGINT, SIGTERM and SIGHUP only set what sight_interrupted returns.
void sight_catch_interrupts(void);
bool sight_interrupted(void);
