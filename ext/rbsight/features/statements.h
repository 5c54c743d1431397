// Sums statements, first for each request and then for each second. A request's are held until it ends, since
// only then are its repeats and its latency known. Under the collector's lock.
#pragma once

#include "collector/collector.h"

// Start with { .collector }.
struct sight_statement_sums {
    struct sight_collector *collector;
    SIGHT_ARRAY(struct sight_held_request) requests;
    struct sight_table seconds_sums;
    uint32_t edition; // of the ids in all sums
};

// Takes one run of a statement. `request_ns` is when its request began, or 0.
void sight_statement_sums_add(struct sight_statement_sums *statements, const struct sight_ruby_thread *thread,
                              struct sight_event run, uint64_t request_ns);
void sight_statement_sums_end_request(struct sight_statement_sums *statements, uint64_t request_ns,
                                      uint64_t duration_ns);
// As a feature's `settle`.
void sight_statement_sums_settle(struct sight_statement_sums *statements, uint64_t now_ns, bool boundary);
void sight_statement_sums_deinit(struct sight_statement_sums *statements);
