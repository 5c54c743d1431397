#include "base/http_request.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct sight_http_request request;
    if (sight_http_request_parse(bytes, size, &request) == SIGHT_HTTP_COMPLETE && request.path[0] != '/')
        __builtin_trap();
    return 0;
}
