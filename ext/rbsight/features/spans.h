// Requests and their statements, as the integrations report them.
#pragma once

#include "capture/shared.h"
#include "record/sql.h"

// lib/rbsight/span.rb has these numbers too.
enum sight_span_kind {
    SIGHT_SPAN_KIND_REQUEST,
    SIGHT_SPAN_KIND_QUEUE,
    SIGHT_SPAN_KIND_QUERY, // from here on, statements and what is recorded like them
    SIGHT_SPAN_KIND_VIEW,
    SIGHT_SPAN_KIND_REDIS,
    SIGHT_SPAN_KIND_HTTP,
    SIGHT_SPAN_KIND_TEST,
    SIGHT_SPAN_KIND_SETUP,
    SIGHT_SPAN_KIND_TEARDOWN,
    SIGHT_SPAN_KIND_FIXTURES,
    SIGHT_SPAN_KIND_FACTORY,
    SIGHT_SPAN_KINDS,
};

struct sight_span {
    enum sight_span_kind kind;
    VALUE text; // of a statement; anything but a String is no text
    enum sight_sql_dialect dialect;
    uint64_t from_ns, until_ns;
    uint64_t request_ns; // when its request began, which tells requests apart; 0 outside any
};

// Context: gvl. Records one that the calling thread has just finished.
void sight_span_record(const struct sight_span *span);
