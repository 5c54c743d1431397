// The sessions that subscribe to the one collector. Each has its own sink, window, threads and features.
#pragma once

#include "collector/collector.h"
#include "record/outbox.h"

// What becomes of a session's events. Any function may be NULL.
struct sight_sink {
    size_t state_size; // of the session's `sink_state`, which starts as zeros, also in a forked child
    bool exclusive;    // a process has one such session at most
    bool recovers;     // from a failure to write, by itself
    bool has_budget;   // and lowers its rate to keep it
    // Takes each event instead of the session's writer, whose chunks then go nowhere.
    void (*keep)(struct sight_collector *collector, struct sight_session *session,
                 const struct sight_event *event);
    // Adds the properties that each stream has.
    void (*describe)(const struct sight_session *session);
    // Runs at each wake of the collector.
    void (*wake)(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns);
};

// What a session is made from. It never changes, so a forked child can trust it.
struct sight_subscription {
    uint64_t id;
    const struct sight_sink *sink;
    void *sink_settings; // borrowed from the outbox's outlet
    struct sight_outbox *outbox;
    struct sight_options options;
    const VALUE *threads; // only these; NULL for all
    size_t thread_count;
};

struct sight_session {
    struct sight_session *next;
    struct sight_subscription asked;
    const struct sight_sink *sink;
    void *sink_state;
    unsigned rate_hz;            // which a budget may have lowered
    struct sight_writer *writer; // NULL before it begins, and after it has failed
    struct sight_error failure;  // why it stopped early

    uint64_t started_ns;
    uint64_t window_ns, window_bytes; // where its current file begins, and how much it holds
    struct sight_table introduced;    // serials of the threads that it has been told of as causes
    struct sight_process_log log;
    char features[64];
    uint64_t counted_losses[3];
    uint64_t dropped_samples; // for which a stalled outbox had no room
};

// NOLINTBEGIN(bugprone-macro-parentheses): `session` is a name being declared
#define SIGHT_EACH_SESSION(session, collector) \
    for (struct sight_session *session = (collector)->sessions; session; session = session->next)
// NOLINTEND(bugprone-macro-parentheses)

// Context: any thread. Copies the threads, and leaves the outbox to the caller. NULL when out of memory.
struct sight_session *sight_session_create(const struct sight_subscription *asked);
void sight_session_destroy(struct sight_session *session);

void sight_sessions_add(struct sight_collector *collector, struct sight_session *session);
void sight_sessions_remove(struct sight_collector *collector, struct sight_session *session);
// Of the sessions that can still write. The rate is 0 when there is none.
struct sight_options sight_sessions_merge_options(const struct sight_collector *collector);
// What the process has used so far.
struct sight_usage sight_sessions_usage(const struct sight_collector *collector);

// Starts a new stream for a new file, which begins at `now_ns`.
void sight_session_begin_window(struct sight_collector *collector, struct sight_session *session,
                                uint64_t now_ns);
// Starts a new stream, and drops what the old one had not flushed.
void sight_session_begin_stream(struct sight_collector *collector, struct sight_session *session);
// Encodes what it has into the parcel. `last` says that the process's recording may well end here.
bool sight_session_encode(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns,
                          bool last, struct sight_parcel *parcel);
// The same, and sends the parcel. While its outbox is full, samples are dropped and counted instead.
void sight_session_flush(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns,
                         bool last);
// Waits until all that was flushed is written, unless an outbox has stalled. It needs the lock or the GVL.
void sight_sessions_await(const struct sight_collector *collector);

// `thread` is only compared, and may be dead; 0 for none. It must want one of the features `needed` (0: any),
// and none of `avoided`.
bool sight_session_wants(const struct sight_session *session, VALUE thread, unsigned needed,
                         unsigned avoided);
// Also describes the event's cause, if the session would not hear of that thread otherwise.
void sight_session_write(struct sight_collector *collector, struct sight_session *session,
                         const struct sight_event *event);
// To each session that wants it. `thread` may be NULL.
void sight_sessions_write(struct sight_collector *collector, const struct sight_ruby_thread *thread,
                          struct sight_event *event, unsigned needed, unsigned avoided);
void sight_sessions_describe(struct sight_collector *collector, const struct sight_ruby_thread *thread,
                             const struct sight_thread_info *info);
// A sentence for the report of each session, present or future, that asks for one of `needed` (0: any).
// `note` must stay valid.
void sight_sessions_note(struct sight_collector *collector, const char *note, unsigned needed);
