// Rbsight.label. The labels are a String that is the receiver of a frame on the fiber's own stack, so a
// sample finds them as they stand at its instant, from inside the process or outside, and nothing needs
// undoing.
#pragma once

#include <ruby.h>

void sight_labels_define(VALUE rbsight);
// The labels of the thread's current fiber, as one String of "key\0value\0" repeated; or nil.
VALUE sight_labels_of(VALUE thread);
// Calls `block` with `data`, inside Rbsight::Labels#apply.
void sight_labels_call_inside(rb_block_call_func_t block, VALUE data);
