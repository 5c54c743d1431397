// The sessions that subscribe to the one sampler. Each has its own file, window, threads and features.
// Under the collector's lock; the list itself changes only with the GVL held as well.
#pragma once

#include "binding/options.h"
#include "profile/writer.h"
#include "record/appender.h"

// At most one session has each role but the first.
enum sight_role {
    SIGHT_ROLE_FILE,
    SIGHT_ROLE_PERIODS, // see periods.h
    SIGHT_ROLE_BACKLOG, // its events go to backlog.h, and not to its file
};

struct sight_session {
    struct sight_session *next;
    uint64_t id;
    enum sight_role role;
    struct sight_options options;
    VALUE *threads; // only these; NULL for all
    size_t thread_count;
    struct sight_appender file;
    struct sight_writer *writer; // NULL before it begins, and after it has failed
    struct sight_error failure;  // why it stopped early
    bool failure_told;           // or not to be told

    uint64_t started_ns;
    uint64_t window_ns, window_bytes; // where its current file begins, and how much it holds
    struct sight_table introduced;    // serials of threads outside `threads` that it knows as causes
    struct sight_usage written_usage;
    uint64_t written_losses[3];
    uint64_t title_hash;
};

// Context: gvl. `threads` is an Array or nil. `fd` is copied, or is -1 to have `path` opened.
struct sight_session *sight_session_create(int fd, const char *path, const struct sight_options *options,
                                           VALUE threads, struct sight_error *err);
void sight_session_destroy(struct sight_session *session);

// The newest first.
struct sight_session *sight_sessions_first(void);
struct sight_session *sight_session_find(uint64_t id);
struct sight_session *sight_session_in_role(enum sight_role role);
void sight_sessions_add(struct sight_session *session);
void sight_sessions_remove(struct sight_session *session);
// Context: the GC.
void sight_sessions_mark(void);
// False when no session is left that can still write.
bool sight_sessions_merge_options(struct sight_options *merged);

// The session's recording begins at `now_ns`: at its start, and after a fork.
void sight_session_begin(struct sight_session *session, uint64_t now_ns);
// Starts a new stream, and drops what the old one had not flushed.
void sight_session_begin_stream(struct sight_session *session);
// Starts a new stream for a new file, which begins at `now_ns`.
void sight_session_begin_window(struct sight_session *session, uint64_t now_ns);
// Stops it for the reason in its `failure`, and says so on stderr.
void sight_session_give_up(struct sight_session *session);
// Drops what it has not flushed; it writes nothing until its next stream.
void sight_session_drop_stream(struct sight_session *session);
// `last` says that the process's recording may well end here.
void sight_session_flush(struct sight_session *session, uint64_t now_ns, bool last);

// To the sessions that want the thread (NULL: all), one of the features `needed` (0: any), and none of
// `avoided`.
void sight_sessions_write(const struct sight_ruby_thread *thread, struct sight_event *event, unsigned needed,
                          unsigned avoided);
void sight_sessions_describe(const struct sight_ruby_thread *thread, const struct sight_thread_info *info);
// Describes `cause` to the sessions that want `thread` and would not hear of `cause` otherwise.
void sight_sessions_introduce(const struct sight_ruby_thread *thread, const struct sight_ruby_thread *cause,
                              const struct sight_thread_info *info);
// A sentence for the report of each session, present or future, that asks for one of `needed` (0: any), until
// the sampler stops. `note` must stay valid.
void sight_sessions_note(const char *note, unsigned needed);
void sight_sessions_forget_notes(void);
