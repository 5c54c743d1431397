// One pass over a spool, which sends its finished recordings, oldest first and each once. It runs in a helper
// process that the uploader starts, and may be killed at any moment.
#pragma once

#include <stdint.h>

#include "base/error.h"

// rbsight --upload-spool DIRECTORY FIRST_NAME FAILURES, the last being those in a row so far. Other users can
// read arguments, so the destination and the service are in these variables.
#define SIGHT_PASS_ARGUMENT "--upload-spool"
#define SIGHT_PASS_DESTINATION "RBSIGHT_PASS_DESTINATION"
#define SIGHT_PASS_SERVICE "RBSIGHT_PASS_SERVICE"

// The helper's reply, which it repeats as it goes.
struct sight_pass_outcome {
    uint32_t sent, dropped;     // recordings
    struct sight_error refusal; // why the first was dropped
    struct sight_error delay;   // why the rest must wait; SIGHT_OK when it need not
    bool unanswered;            // the pass has ended because the server took an upload in silence
    uint64_t retry_after_ns;
};

// `arguments` follow SIGHT_PASS_ARGUMENT, and end in NULL.
bool sight_pass_run(char **arguments, struct sight_error *err);
