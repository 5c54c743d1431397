// Writes a whole file at once.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

// Replaces the file in one step, so that a failure leaves an existing one as it was. Follows symbolic
// links. Pipes, devices, /dev/stdout and "-" are written to directly.
bool sight_file_replace(const char *path, const struct sight_buffer *contents, struct sight_error *err);
// Creates a file with `mode`, in one step. It follows no link at `path`.
bool sight_file_create(const char *path, mode_t mode, const struct sight_buffer *contents,
                       struct sight_error *err);
