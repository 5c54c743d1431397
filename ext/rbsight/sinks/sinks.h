// Where a session's recording goes. Each sink has an outlet, which does its I/O on an outbox's thread.
#pragma once

#include "collector/sessions.h"
#include "push/uploader.h"

// One file, which other processes may append to as well.
extern const struct sight_sink sight_file_sink;
// Continuous mode: a new file each period, at a rate that stays within a budget.
extern const struct sight_sink sight_periods_sink;
// The latest events of all threads, in memory, so that a request's profile can be saved once it has turned
// out to be slow, and a fast one costs no session of its own.
extern const struct sight_sink sight_recent_sink;

enum sight_file_use {
    SIGHT_FILE_APPEND,
    SIGHT_FILE_REPLACE,
    SIGHT_FILE_NAMELESS, // `path` is the directory to try first, and the outlet leaves its contents
};

// Context: any thread. Unless `identity` is empty, only that very file is appended to. NULL when out of
// memory.
struct sight_outlet *sight_file_outlet_create(const char *path, enum sight_file_use use,
                                              const char *identity);

// A bounded directory of recordings, for the last two sinks. It does not change once it is in use.
struct sight_directory_plan {
    _Atomic int users;
    char *directory, *service, *resource;
    uint64_t period_ns, max_bytes;
    double budget;                   // a share of the process's CPU time; 0 for no limit
    struct sight_uploader *uploader; // may be NULL
    _Atomic pid_t own_pid, forked_from_pid;
};

// Context: any thread. The plan has one user. NULL when out of memory.
struct sight_directory_plan *sight_directory_plan_create(const char *directory, const char *service,
                                                         const char *resource);
// The last user gives uploads up to SIGHT_UPLOADER_EXIT_SECONDS, and frees it. Accepts NULL.
void sight_directory_plan_release(struct sight_directory_plan *plan);
// The outlet is a user of the plan. `consequence` must stay valid. NULL when out of memory.
struct sight_outlet *sight_directory_outlet_create(struct sight_directory_plan *plan,
                                                   const char *consequence);

struct sight_slow_request {
    sight_id labels;
    uint64_t from_ns;
    const char *tag;  // for the file's name
    const char *note; // for its report
    uint32_t place;   // these two are as a parcel's
    bool displaces;
};

// Under the collector's lock. Sends what `thread` has done for the request, as a whole recording. False when
// there is no room for it.
bool sight_recent_save(struct sight_collector *collector, struct sight_session *session,
                       const struct sight_ruby_thread *thread, const struct sight_slow_request *request);
