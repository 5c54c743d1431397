// Stacks and their names through Ruby's public API, which works on a Ruby that nobody has seen yet.
#pragma once

#include "capture/capture.h"

// Valid until sight_public_names_clear.
struct sight_public_name {
    const char *path;
    uint32_t line, first_line;
    enum sight_frame_kind kind;
    enum sight_naming naming;
    sight_id frame;        // the collector's, as is the next
    uint32_t edition_seen; // plus one
    char text[];
};

// Context: gvl. Takes the thread's stack, which must be the caller's own unless `backtrace`, its Array of
// lines, is given. It allocates, but calls no Ruby method: an interrupt raised in a job would be swallowed.
// NULL when it cannot, as while another Ractor is at it. Otherwise sight_public_stack_done is due.
const struct sight_public_stack *sight_public_stack_take(VALUE thread, VALUE backtrace);
void sight_public_stack_done(void);
// Context: the GC. Naming allocates, and the frames must not move meanwhile.
void sight_public_stack_mark(void);

// While the sampler is stopped.
void sight_public_names_clear(void);
