// What is said to the user.
#pragma once

#include "base/error.h"

// Whether `fd` is a terminal that takes escape sequences, and whether text for it may have colours too.
bool sight_takes_escapes(int fd);
bool sight_wants_color(int fd);
// One line on stderr, with control characters made harmless.
__attribute__((format(printf, 1, 2))) void sight_warn(const char *format, ...);
void sight_warn_line(const char *text);
// The cause, and on a line of its own what to do about it.
void sight_warn_error(const struct sight_error *err);
