// Findings as the summary and the JSON show them.
#pragma once

#include "analysis/findings.h"

// Numbered paragraphs, each followed by a blank line; at most `limit`, then how many more there are.
void sight_findings_write_text(const struct sight_view *view, const struct sight_findings *findings,
                               size_t limit, struct sight_buffer *out);
// An array.
void sight_findings_write_json(const struct sight_view *view, const struct sight_findings *findings,
                               struct sight_buffer *out);
