// What the RSS is made of, and what raised its peak.
#pragma once

#include "base/json.h"
#include "report/overview.h"

// The summary has it only when much memory is wasted.
void sight_rss_text(const struct sight_overview *overview, struct sight_buffer *out);
// For a summary without findings: a line on what is notable about the RSS.
void sight_rss_verdict(const struct sight_overview *overview, struct sight_buffer *out);
// The keys memory, shared_bytes and private_bytes of a process, if it has a reading.
void sight_rss_json(const struct sight_overview *overview, const struct sight_process_row *row,
                    struct sight_json *json);
