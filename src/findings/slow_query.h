// Slow statements from one line take much of an endpoint's time, or of the busy time outside requests.
#pragma once

#include "analysis/requests/statements.h"
#include "findings/findings.h"

struct sight_slow_query {
    sight_id endpoint; // a string; 0 for none
    uint64_t whole_ns; // without waits for a CPU, which the statements are without too
    double starved_share;
    bool in_requests;
    struct sight_statement_use slowest[3];
    size_t listed;
};

sight_rule sight_find_slow_query;
