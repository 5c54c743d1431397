// The samples that CPU timers cannot deliver, because the kernel looks at them only once a tick. The
// collector asks for each at the main Ractor's next safepoint, which sends the program no signal.
#pragma once

// Context: gvl.
void sight_ticks_start(void);
// Under the collector's lock.
void sight_ticks_trigger(void);
