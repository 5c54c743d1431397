// Sums statements, first for each request and then for each second. A request's are held until it ends, since
// only then are its repeats and its latency known. Under the collector's lock.
#pragma once

#include "capture/shared.h"

// Takes one run of a statement. `request_ns` is when its request began, or 0.
void sight_statements_add(const struct sight_ruby_thread *thread, struct sight_event run,
                          uint64_t request_ns);
void sight_statements_end_request(uint64_t request_ns, uint64_t duration_ns);
// These three are as a feature's `settle`, `carry` and `forked`.
void sight_statements_settle(uint64_t now_ns, bool boundary);
void sight_statements_carry(void);
void sight_statements_forget(void);
