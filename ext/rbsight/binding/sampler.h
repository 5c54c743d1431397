// The process's one sampler. It runs while any session is subscribed, at the highest rate and with all the
// features that they ask for. Context: gvl.
#pragma once

#include "collector/sessions.h"

// Due before each subscription. Unlike the rest, it calls Ruby, which may raise or run other threads.
bool sight_sampler_prepare(const struct sight_options *options, struct sight_error *err);
// Takes the session, also when it fails.
bool sight_sampler_subscribe(struct sight_session *session, struct sight_error *err);
// Writes the rest of the session's recording, and gives the session back.
void sight_sampler_unsubscribe(struct sight_session *session);

// Writes all recordings up to now, for a process that is about to end or be replaced. They go on if it is
// not.
void sight_sampler_save(void);
// Saves, and stops for good.
void sight_sampler_shut_down(void);
// In a forked child, goes on with the parent's sessions under the child's pid. Elsewhere it does nothing.
void sight_sampler_follow_fork(void);
