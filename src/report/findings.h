// Findings as the summary and the JSON show them.
#pragma once

#include "findings/findings.h"
#include "report/values.h"

// Numbered paragraphs, each followed by a blank line; at most `limit`, then how many more there are.
void sight_findings_write_text(const struct sight_view *view, const struct sight_findings *findings,
                               size_t limit, struct sight_buffer *out);

// An array of the lines in `lines`.
void sight_lines_write_json(const char *key, const struct sight_buffer *lines, struct sight_json *json);
// An array of the findings.
void sight_findings_add_json(const struct sight_view *view, const struct sight_findings *findings,
                             const char *key, struct sight_json *json);
