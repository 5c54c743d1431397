// Rbsight.label. The labels are a String that is the receiver of a frame on the fiber's own stack, so a
// sample finds them as they stand at its instant, from inside the process or outside, and nothing needs
// undoing.
#pragma once

#include <ruby.h>
#include <stdint.h>

enum {
    SIGHT_LABEL_BYTES_MAX = 2040 // the room that its callers give sight_labels_copy
};

void sight_labels_define(VALUE rbsight);
// Copies the labels of the thread's current fiber and of those that it works for, as "key\0value\0" repeated.
// Gives the size, which is cut to fit.
size_t sight_labels_copy(VALUE thread, char *text, size_t room);
// When the request began that the current fiber works for; 0 outside any.
uint64_t sight_labels_request_ns(void);
// Calls `block` with `data`, inside Rbsight::Labels#apply.
void sight_labels_call_inside(rb_block_call_func_t block, VALUE data);
