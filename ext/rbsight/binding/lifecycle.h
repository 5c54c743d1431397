// Follows the process through fork, daemon, exec, exit! and exit.
#pragma once

#include <ruby.h>

// Context: gvl. Called at the first session, so that merely loading the gem changes nothing.
void sight_lifecycle_hook(void);
