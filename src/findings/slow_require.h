// Loading one library takes most of the run, or of the boot.
#pragma once

#include "analysis/boot/requires.h"
#include "findings/findings.h"

// The finding counts the files that the library brings.
struct sight_slow_require {
    struct sight_required_gem gem;
    sight_id file;      // a string: the slowest of those that the culprit's line loads
    uint32_t asked_for; // how many those are
    bool of_boot;       // `whole_ns` is all loading, and not the whole run
    uint64_t whole_ns;
    uint64_t loading_ns;    // of the finding's time: searching, parsing and compiling
    bool cached;            // Bootsnap is in use
    sight_id heaviest_file; // a string: the one that runs longest itself
    uint64_t heaviest_ns;
};

sight_rule sight_find_slow_require;
