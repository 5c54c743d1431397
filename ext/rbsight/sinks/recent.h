// The latest events of all threads, in memory, so that a request's profile can be saved once it has turned
// out to be slow, and a fast one costs no session of its own. Under the collector's lock.
#pragma once

#include "collector/sessions.h"

// Empties it.
bool sight_backlog_begin(struct sight_error *err);
void sight_backlog_end(void);
void sight_backlog_add(const struct sight_event *event);
// Writes what `thread` has done under `labels` since `from_ns`, as a whole recording, to a session that is in
// no list.
void sight_backlog_save(struct sight_session *session, const struct sight_ruby_thread *thread,
                        sight_id labels, uint64_t from_ns, uint64_t now_ns);
