// The viewer of viewer/, and the data that it reads.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

// Appends every metric of the view, packed as viewer/payload.js expects.
bool sight_html_data(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err);
// Appends the page. Without `data`, which may be NULL, it asks the server that sent it.
void sight_html_page(const struct sight_buffer *data, struct sight_buffer *out);
