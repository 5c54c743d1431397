// One POST through libcurl, which is loaded at first need. It is never called in a profiled program.
#pragma once

#include "push/destination.h"

struct sight_reply {
    long status;              // 0 when none came
    bool plain_text;          // by its Content-Type
    bool unconfirmed;         // all was sent, and we stopped waiting for the reply
    uint64_t retry_after_ns;  // 0 when the server named no time
    struct sight_buffer body; // its start
};

struct sight_post {
    const char *url;
    const struct sight_buffer *body;
    void (*before_end)(void *context); // called just before the body's last bytes go out; may be NULL
    void *context;
};

// Fails when no reply came. The reply's body needs its deinit either way.
bool sight_http_post(const struct sight_destination *destination, const struct sight_post *post,
                     struct sight_reply *reply, struct sight_error *err);
// Loads libcurl, and gives its version; NULL on failure.
const char *sight_http_library(struct sight_error *err);
