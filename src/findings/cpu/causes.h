// The rules about CPU time each say which samples they explain. This finds the methods in which those stand
// out: in the whole program, or in one endpoint.
#pragma once

#include "findings/findings.h"

// The facts of each such finding.
struct sight_cpu_cause {
    sight_id endpoint;          // a string: the one in which it stands out; 0 when it does in the whole
    uint64_t part_ns, whole_ns; // of that endpoint's time, or of all CPU time
    sight_id stack;             // the whole of the one that has most of the time
    sight_id operation;         // a stack that ends in the method of Ruby's that takes the time; may be 0
    sight_id loop;              // a stack; may be 0
    sight_id class_name;        // a string; may be 0
    uint64_t recompiling_ns;    // the part of the saving in which a JIT patched code elsewhere
    bool builds;                // regexps, more than it matches them; copies, and no searches
};

struct sight_claim {
    uint64_t ns;      // of the tally; 0 when the rule explains none of it
    sight_id culprit; // a stack whose site is to blame; 0 for the tally's own
};

struct sight_cpu_rule {
    enum sight_finding_kind kind;
    double least_share;     // of the CPU time, or of an endpoint's time
    double least_run_share; // of the window, for the first of those
    struct sight_claim (*claim)(const struct sight_tallies *tallies, const struct sight_cpu_tally *tally,
                                const void *context);
    // Completes a finding, or refuses it. May be NULL.
    bool (*confirm)(const struct sight_tallies *tallies, struct sight_finding *finding,
                    struct sight_cpu_cause *cause, const void *context);
    const void *context;
};

// False when out of memory.
bool sight_find_cpu_causes(const struct sight_cpu_rule *rule, struct sight_findings *findings);

sight_rule sight_find_cache_invalidation, sight_find_exceptions, sight_find_slow_regexp, sight_find_quadratic,
    sight_find_hot_spot;
