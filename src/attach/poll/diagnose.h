// The check behind `rbsight doctor -p`.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

// Reads the process as `snapshot` would, and appends printable lines on how far that got.
bool sight_diagnose_process(pid_t pid, struct sight_buffer *out, struct sight_error *err);
