// Follows every thread through releasing the GVL, waiting for it and holding it: by Ruby's hooks in
// gvl_hooks.c, and on Ruby 3.1, which has none, by polling in gvl_poll.c.
#pragma once

#include "capture/shared.h"

// Context: gvl.
void sight_gvl_hooks_add(void);
void sight_gvl_hooks_remove(void);

// Under the collector's lock. Accounts for the time since the last poll, and returns when the next is due.
uint64_t sight_gvl_poll(uint64_t now_ns, unsigned rate_hz);
// Under the collector's lock. Writes the state that polling has last found the thread in, up to `now_ns`.
void sight_gvl_poll_settle(struct sight_ruby_thread *thread, uint64_t now_ns, bool boundary);
