// The endpoints and jobs of a view, and which of them an event belongs to.
#pragma once

#include "analysis/view.h"

struct sight_endpoint {
    sight_id name; // a string
    uint64_t requests, request_ns, queries;
    uint64_t first_requests; // one for each process that served it: the one that may have met cold caches
};

struct sight_endpoints {
    sight_id *names; // by label set; 0 for none. A job that runs inside a request belongs to the request.
    struct sight_table rows, first_ends;
};

// --method, and a --label that is set inside requests, hide the requests themselves. Such an endpoint has the
// figures that it has without them. False when out of memory; deinit is due either way.
bool sight_endpoints_init(struct sight_endpoints *endpoints, const struct sight_view *view);
void sight_endpoints_deinit(struct sight_endpoints *endpoints);
// All zeros for one without requests.
struct sight_endpoint sight_endpoint_named(const struct sight_endpoints *endpoints, sight_id name);
// Whether the event began after its process had served a request of its endpoint.
bool sight_endpoint_is_warm(const struct sight_endpoints *endpoints, const struct sight_event *event);
