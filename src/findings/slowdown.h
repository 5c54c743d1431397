// An endpoint's requests became dearer at some time, and one method did it.
#pragma once

#include "analysis/changes/steps.h"
#include "findings/findings.h"

struct sight_slowdown {
    struct sight_cost_step step;
    double before_ns, rise_ns; // of the culprit, for each request
    bool waiting;
};

sight_rule sight_find_slowdown;
