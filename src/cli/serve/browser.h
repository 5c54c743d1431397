#pragma once

#include "base/error.h"

// Starts $BROWSER, or else xdg-open if there is a desktop, and does not wait for it. `address` is a URL or an
// absolute path.
bool sight_browser_open(const char *address, struct sight_error *err);
