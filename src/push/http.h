// One POST through libcurl, which is loaded at first need. Context: any thread.
#pragma once

#include <stdatomic.h>

#include "push/destination.h"

struct sight_reply {
    long status;              // 0 when none came
    bool unconfirmed;         // all was sent, and we stopped waiting for the reply
    uint64_t retry_after_ns;  // 0 when the server named no time
    struct sight_buffer body; // its start
};

// Once `*deadline_ns` is set and has passed, it gives up. Fails when no reply came. The reply's body needs
// its deinit either way.
bool sight_http_post(const struct sight_destination *destination, const char *url,
                     const struct sight_buffer *body, const _Atomic uint64_t *deadline_ns,
                     struct sight_reply *reply, struct sight_error *err);
// Loads libcurl, and gives its version; NULL on failure.
const char *sight_http_library(struct sight_error *err);
