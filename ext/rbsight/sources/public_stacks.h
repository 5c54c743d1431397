// Sampling without signals: Ruby calls us at its next safepoint, and we ask its public API for the stack.
#pragma once

#include "capture/capture.h"

// Context: gvl.
void sight_safepoints_start(void);
// Context: any thread. Asks for a CPU sample in the main Ractor.
void sight_safepoints_ask(void);
// Context: the hook that resumes `thread`, on a Ruby of unknown layout. The wait gets its stack at the
// safepoint that follows.
void sight_safepoints_defer_wait(struct sight_ruby_thread *thread, const struct sight_wait_body *body);
