// Requests, queries and views, as the integrations report them.
#pragma once

#include "shared.h"

enum sight_span_kind {
    SIGHT_SPAN_KIND_REQUEST,
    SIGHT_SPAN_KIND_QUERY,
    SIGHT_SPAN_KIND_VIEW,
};

// Context: gvl. Records one that the calling thread has just finished. `text` is a String or nil.
void sight_span_record(enum sight_span_kind kind, VALUE text, uint64_t from_ns, uint64_t until_ns);
