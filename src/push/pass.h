// One pass over a spool, which sends its finished recordings, oldest first and each once. It runs in a helper
// process that the uploader starts, and may be killed at any moment.
#pragma once

#include <stdint.h>

#include "base/error.h"

// rbsight --upload-spool DIRECTORY FIRST_NAME PLAN. Other users can read arguments, so the destination and
// the service are in these variables.
#define SIGHT_PASS_ARGUMENT "--upload-spool"
#define SIGHT_PASS_DESTINATION "RBSIGHT_PASS_DESTINATION"
#define SIGHT_PASS_SERVICE "RBSIGHT_PASS_SERVICE"

// A server says "later" both when it is in trouble and to an upload that it will never take. Only its taking
// another one tells them apart.
enum sight_pass_plan {
    SIGHT_PASS_IN_ORDER,
    SIGHT_PASS_NEWEST_FIRST,
    SIGHT_PASS_LAST_CHANCE, // newest first, and a part that this overtakes is dropped
};

// The helper's reply, which it repeats as it goes.
struct sight_pass_outcome {
    uint32_t sent, dropped;     // recordings: whole, and with a part lost
    struct sight_error refusal; // why the first was dropped
    struct sight_error delay;   // why the rest must wait; SIGHT_OK when it need not
    bool unanswered;            // the pass has ended because the server took an upload in silence
    bool answered;              // the delay is one that the server asked for
    bool overtaken;             // the server has taken the newest recording, and then put off the first
    uint64_t retry_after_ns;
};

// `arguments` follow SIGHT_PASS_ARGUMENT, and end in NULL.
bool sight_pass_run(char **arguments, struct sight_error *err);
