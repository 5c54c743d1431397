// What `rbsight doctor` asks of the commands that a build may lack.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

// Whether the process can be read from outside. If so, appends one line about it to `facts`.
bool sight_doctor_check_process(pid_t pid, struct sight_buffer *facts, struct sight_error *err);
// Whether the kernel sampler can be used here, in the same way.
bool sight_doctor_check_bpf(struct sight_buffer *facts, struct sight_error *err);
