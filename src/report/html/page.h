// The viewer of viewer/, and the data that it reads.
#pragma once

#include "analysis/changes/diff.h"
#include "base/buffer.h"

// For the page of a comparison, whose view is the later side.
struct sight_page_change {
    const struct sight_diff *diff;
    const char *json; // as `rbsight diff -f json` prints it
};

// Appends every metric of the view, packed as viewer/payload.js expects. `change` may be NULL.
bool sight_html_data(const struct sight_view *view, const struct sight_page_change *change,
                     struct sight_buffer *out, struct sight_error *err);
// Appends the page. Without `data`, which may be NULL, it asks the server that sent it.
void sight_html_page(const struct sight_buffer *data, struct sight_buffer *out);
// Appends the page with its data.
bool sight_html_write(const struct sight_view *view, const struct sight_page_change *change,
                      struct sight_buffer *out, struct sight_error *err);
