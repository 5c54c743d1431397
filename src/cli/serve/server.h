// A small HTTP server for the user's own browser. It listens on 127.0.0.1, answers only under a random path,
// and refuses other Host headers, which is how a web page would reach it by DNS rebinding.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

enum sight_status {
    SIGHT_STATUS_OK,
    SIGHT_STATUS_BAD_REQUEST,
    SIGHT_STATUS_FORBIDDEN,
    SIGHT_STATUS_NOT_FOUND,
    SIGHT_STATUS_BAD_METHOD,
    SIGHT_STATUS_TOO_LARGE,
    SIGHT_STATUS_UNAVAILABLE,
};

struct sight_response {
    enum sight_status status;
    const char *media_type;      // NULL for plain text
    const char *allowed_origin;  // a site whose pages may read it; may be NULL
    const char *download_suffix; // if set, browsers save it as a file
    struct sight_buffer body;
};

// `name` is what follows the secret part of the path. `response` starts as all zeros.
typedef void sight_responder(void *context, const char *name, struct sight_response *response);

struct sight_server;

// Port 0 takes any free one. NULL on failure.
struct sight_server *sight_server_create(uint16_t port, sight_responder *respond, void *context,
                                         struct sight_error *err);
// Accepts NULL.
void sight_server_destroy(struct sight_server *server);
// Ends in a slash.
const char *sight_server_url(const struct sight_server *server);
// Does what can be done without blocking, after waiting for work at most `timeout_ms`, or until a signal.
void sight_server_step(struct sight_server *server, int timeout_ms);
