// Writes a whole file at once.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Replaces the file in one step, so that a failure leaves an existing one as it was. Follows symbolic
// links. Pipes, devices, /dev/stdout and "-" are written to directly.
bool sight_file_replace(const char *path, const struct sight_buffer *contents, struct sight_error *err);
