// Turns the looks at one process into its events.
#pragma once

#include "attach/engine.h"

struct sight_poll_sampler;

// Borrows the stream. NULL on failure.
struct sight_poll_sampler *sight_poll_sampler_create(struct sight_stream *stream,
                                                     const struct sight_engine_options *options,
                                                     struct sight_error *err);
// Writes the last of what it holds.
void sight_poll_sampler_destroy(struct sight_poll_sampler *sampler);
// One sample of every thread, which stands for the time since the one before. The timer woke us `late_ns`
// after it was due. Fails only when sampling cannot go on.
bool sight_poll_sampler_tick(struct sight_poll_sampler *sampler, uint64_t late_ns, struct sight_error *err);
// A long stall becomes a gap: what ran meanwhile is neither what the last look saw nor what the next will.
void sight_poll_sampler_note_stall(struct sight_poll_sampler *sampler, uint64_t stall_ns);
void sight_poll_sampler_flush(struct sight_poll_sampler *sampler);
