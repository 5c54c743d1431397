// Does a job in a throwaway copy of this process, so that the program stops only while its page tables are
// copied. The copy runs no fork handler and sends no SIGCHLD, and only a wait with __WCLONE sees it. It has
// none of the program's descriptors, leaves no core, and ends when the program does. It takes at most half of
// the memory that is left, and is the first that the kernel kills for more.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct sight_forked_job {
    struct sight_job_mailbox *mailbox;
    pid_t parent, copy; // `copy` is 0 once it has ended
    int status;
    uint64_t cpu_ns; // what it has used by then
};

// Runs in the copy, where the calling thread is the only one.
typedef bool sight_forked_work(void *context, struct sight_buffer *result, struct sight_error *err);

// Returns once the copy has closed its descriptors. Deinit is due either way.
bool sight_forked_job_start(struct sight_forked_job *job, sight_forked_work *work, void *context,
                            struct sight_error *err);
// Never waits. Context: any thread.
bool sight_forked_job_has_ended(struct sight_forked_job *job);
// Whether a job that has ended met a lock that was taken when it was copied. Another copy may well not.
bool sight_forked_job_was_locked_out(const struct sight_forked_job *job);
// Appends the result of a job that has ended.
bool sight_forked_job_take(const struct sight_forked_job *job, struct sight_buffer *result,
                           struct sight_error *err);
// Kills a copy that still runs, unless it is that of the process that this one was forked from.
void sight_forked_job_deinit(struct sight_forked_job *job);

// In the copy: calls `step`, and returns false if that has met a bad pointer.
bool sight_forked_job_try(void (*step)(void *context), void *context);
