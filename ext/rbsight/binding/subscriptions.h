// Opens and closes sessions for Ruby. No call here waits for a disk for long, or with the GVL. Context: gvl.
#pragma once

#include "collector/sessions.h"

// Defines Sampler.subscribe and Sampler.unsubscribe.
void sight_subscriptions_define(VALUE sampler);

// Returns the id of a new session, or raises. `options` is the Hash that lib/ has checked; with nil, the
// outlet is only tried. It takes the outlet, which is NULL for want of memory. One that is slow to open is
// trusted.
VALUE sight_subscribe(VALUE options, const struct sight_sink *sink, void *sink_settings,
                      struct sight_outlet *outlet);
