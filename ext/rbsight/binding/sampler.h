// The process's one sampler. It runs while any session is subscribed, at the highest rate and with all the
// features that they ask for. Context: gvl.
#pragma once

#include "collector/sessions.h"
#include "features/holders/holders.h"

// Due before each subscription. It calls Ruby, which may raise or run other threads.
bool sight_sampler_prepare(const struct sight_options *options, struct sight_error *err);
// Gives the session's id, or 0. The outbox stays the caller's until then.
uint64_t sight_sampler_subscribe(struct sight_subscription asked, struct sight_error *err);
// Sends the rest of the session's recording, and gives it back with its outbox; NULL when there is no such
// session. Its features stay on until it is released, since `walk` may have to be repeated.
struct sight_session *sight_sampler_unsubscribe(uint64_t id, struct sight_walk *walk);
void sight_sampler_release(struct sight_session *session);
// Due after a subscription, and before its end. It may raise, and may run other threads.
void sight_sampler_survey(void);

// NULL while no session runs. Both are valid until Ruby is next called.
struct sight_collector *sight_sampler_collector(void);
struct sight_session *sight_sampler_session_of(const struct sight_sink *sink);

// Writes all recordings up to now, for a process that is about to end or be replaced. They go on if it is
// not.
void sight_sampler_save(void);
// Saves, and stops for good.
void sight_sampler_shut_down(void);
// In a forked child, goes on with the parent's sessions under the child's pid. Elsewhere it does nothing.
void sight_sampler_follow_fork(void);
