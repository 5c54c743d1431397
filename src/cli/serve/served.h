// What `serve` answers: the page, its data for all of the input or for a window, and exports.
#pragma once

#include "cli/serve/server.h"
#include "history/history.h"

// Start with the fields up to the blank line.
struct sight_served {
    struct sight_selection selection;
    struct sight_view_options options; // `source` is for the page that is saved; the served one always has it
    bool running;                      // the command that writes the input

    struct sight_loaded *loaded; // may be NULL
};

// Reads the input unless it is as it was. The view is valid until the next call; NULL on failure.
const struct sight_view *sight_served_refresh(struct sight_served *served, struct sight_error *err);
// Its context is a struct sight_served.
sight_responder sight_served_respond;
void sight_served_deinit(struct sight_served *served);
