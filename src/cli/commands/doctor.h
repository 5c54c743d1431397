// What `rbsight doctor` asks of the parts that a build may lack.
#pragma once

#include "base/buffer.h"
#include "base/error.h"

// Whether it can be used here. If so they append a few words to `facts`; if not, `err` has cause and advice.
bool sight_doctor_check_outside(struct sight_buffer *facts, struct sight_error *err);
bool sight_doctor_check_bpf(struct sight_buffer *facts, struct sight_error *err);
bool sight_doctor_check_push(struct sight_buffer *facts, struct sight_error *err);
