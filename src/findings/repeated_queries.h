// A request runs the same statement again and again: an N+1. Each line to change is one finding.
#pragma once

#include "findings/findings.h"
#include "findings/repeats.h"

// What the line repeats in one endpoint.
struct sight_repeats_in_endpoint {
    sight_id endpoint; // a string; 0 outside requests
    uint64_t count, requests;
};

struct sight_repeated_queries {
    uint64_t statements_ns; // the part of the saving that the statements themselves took
    struct sight_repeats_in_endpoint endpoints[3]; // by falling time
    size_t endpoint_count;
    // The rest is of the first of them.
    struct sight_endpoint totals;
    struct sight_repeat statements[3]; // by falling time
    size_t statement_count;            // with those that have no room
    struct sight_repeat telling;       // the dearest that writes, or else the dearest
};

sight_rule sight_find_repeated_queries;
