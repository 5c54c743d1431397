// Turns raw stacks into ids of the one catalog that all sessions share. Under the collector's lock.
#pragma once

#include "capture/capture.h"

// A thread's last captured stack, as the collector has followed it.
struct sight_path {
    SIGHT_ARRAY(struct sight_raw_frame) frames;
    SIGHT_ARRAY(sight_id) stacks; // of each frame and those below it
};

extern struct sight_catalog sight_stacks_catalog;

// `vm` is NULL on a Ruby of unknown layout. What was named in an earlier run is kept if it can be.
bool sight_stacks_start(struct sight_vm *vm);
// NULL on a Ruby of unknown layout.
struct sight_vm *sight_stacks_vm(void);

// Every capture that has a stack must come here, in order. The stack is 0 when it cannot be trusted.
struct sight_named_stack sight_stacks_name(struct sight_path *path, const struct sight_capture *capture);
struct sight_named_stack sight_stacks_name_public(const struct sight_public_stack *stack);
// The labels of "key\0value\0" repeated.
sight_id sight_stacks_label_text(const char *text, size_t size);
void sight_path_deinit(struct sight_path *path);

// Reads the stack of a thread that should stand still, and then asks `stood_still` whether it has.
bool sight_stacks_read(struct sight_ruby_thread *thread,
                       bool (*stood_still)(struct sight_ruby_thread *, uint64_t token), uint64_t token,
                       struct sight_named_stack *named);

// Lets go of the frames named so far when they are many or old, so that dead code can be collected.
void sight_stacks_limit_pins(uint64_t now_ns);

// The catalog is bounded by starting it afresh. Between these two, whoever keeps ids must carry them over.
bool sight_stacks_renewal_due(void);
bool sight_stacks_begin_renewal(void);
void sight_stacks_end_renewal(void);
void sight_stacks_carry(struct sight_named_stack *named);
sight_id sight_stacks_carry_string(sight_id string);
void sight_path_carry(struct sight_path *path);
