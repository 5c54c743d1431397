// One walk of the heap for one session. It runs in a copy of the process, and its result is a stream of
// HOLDER and HELD events, which needs nothing more of the collector or the session.
#pragma once

#include "collector/sessions.h"
#include "os/helper/forked_job.h"

enum sight_walk_occasion {
    SIGHT_WALK_MIDWAY,
    SIGHT_WALK_AT_END,
};

// All zeros is one that was never started, and has nothing to deliver.
struct sight_walk {
    struct sight_forked_job job;
    struct sight_process_info process; // it starts at the time of the walk
    struct sight_error failure;        // to start
    bool found_transients;             // once delivered: frames and threads held much of what was sampled
    enum sight_walk_occasion occasion;
    unsigned repeats;
};

// Context: gvl, with the collector's lock. Deinit is due.
void sight_walk_start(struct sight_walk *walk, struct sight_collector *collector,
                      const struct sight_session *session, uint64_t now_ns,
                      enum sight_walk_occasion occasion);
// Likewise, for one that needs it.
void sight_walk_repeat(struct sight_walk *walk, struct sight_collector *collector,
                       const struct sight_session *session, uint64_t now_ns);
// The rest: any one thread at a time.
bool sight_walk_has_ended(struct sight_walk *walk);
// Whether it has ended on a lock that another thread held, such as that of one of malloc's arenas.
bool sight_walk_needs_repeat(struct sight_walk *walk);
void sight_walk_await(struct sight_walk *walk);
// For one that has ended: sends its stream, or a note on why there is none. `last` says that the process's
// recording has ended.
void sight_walk_deliver(struct sight_walk *walk, struct sight_outbox *outbox, bool last);
void sight_walk_deinit(struct sight_walk *walk);
