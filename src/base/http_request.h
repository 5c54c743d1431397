// The head of an HTTP/1 request, as far as a server of a few fixed files needs it. No I/O, no allocation.
#pragma once

#include <stddef.h>

enum {
    // Browsers send along the cookies of every other program on localhost.
    SIGHT_HTTP_HEAD_MAX = 65536
};

enum sight_http_parse {
    SIGHT_HTTP_INCOMPLETE,
    SIGHT_HTTP_COMPLETE,
    SIGHT_HTTP_MALFORMED,
    SIGHT_HTTP_TOO_LARGE,
};

// Each field is printable ASCII without spaces.
struct sight_http_request {
    char method[16];
    char path[256]; // begins with a slash, has no query, and is not decoded
    char host[256]; // empty when the header is missing
};

// `bytes` is all that has arrived so far. `request` is valid when the head is complete.
enum sight_http_parse sight_http_request_parse(const void *bytes, size_t size,
                                               struct sight_http_request *request);
