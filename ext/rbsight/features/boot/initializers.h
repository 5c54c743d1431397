// Times Rails' initializers. Context: gvl.
#pragma once

#include <stdbool.h>

// It may raise.
void sight_initializers_prepare(void);
// Starts to watch for them, if this is the file that Rails loads just before it runs them.
void sight_initializers_notice(const char *loaded_file);
void sight_initializers_stop(void);
