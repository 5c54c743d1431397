// The tables about requests. As text they are parts of the summary; as JSON each adds the key of its name.
#pragma once

#include "base/json.h"
#include "report/overview.h"

void sight_labels_text(const struct sight_overview *overview, struct sight_buffer *out);
void sight_labels_json(const struct sight_overview *overview, struct sight_json *json);

void sight_statements_text(const struct sight_overview *overview, struct sight_buffer *out);
void sight_statements_json(const struct sight_overview *overview, struct sight_json *json);
// The keys kind, text, function, file and line.
void sight_statement_json(const struct sight_view *view, struct sight_statement_key key, sight_id stack,
                          struct sight_json *json);

void sight_tests_text(const struct sight_overview *overview, struct sight_buffer *out);
// Also the keys test_totals and factories.
void sight_tests_json(const struct sight_overview *overview, struct sight_json *json);

void sight_tail_text(const struct sight_overview *overview, struct sight_buffer *out);
// Nothing without --tail.
void sight_tail_json(const struct sight_overview *overview, struct sight_json *json);
