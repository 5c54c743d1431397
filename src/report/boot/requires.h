// The tables about loading code.
#pragma once

#include "base/json.h"
#include "report/overview.h"

void sight_requires_text(const struct sight_overview *overview, struct sight_buffer *out);
// Adds the keys requires and required_gems.
void sight_requires_json(const struct sight_overview *overview, struct sight_json *json);
