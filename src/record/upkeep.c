#include "record/upkeep.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "os/helper/helper.h"
#include "os/thread.h"
#include "record/spool.h"

// It runs at a low priority, and a busy machine may give it a fiftieth of a CPU.
static const uint64_t LONGEST_ROLL_UP_NS = 600 * SIGHT_SECOND;

struct job {
    uint64_t max_bytes, kept_bytes;
    char directory[];
};

static char executable[PATH_MAX];
static pthread_once_t prepared = PTHREAD_ONCE_INIT;
static _Atomic pid_t busy_pid; // a forked child has no such thread, whatever its parent had
static _Atomic size_t unsent;

static void find_executable(void)
{
    sight_helper_find_executable(executable);
}

void sight_upkeep_prepare(void)
{
    pthread_once(&prepared, find_executable);
}

static void *roll_up(void *argument)
{
    struct job *job = argument;
    char size[32];
    (void)snprintf(size, sizeof size, "%" PRIu64, job->max_bytes);
    _Atomic uint64_t deadline_ns = sight_now_ns() + LONGEST_ROLL_UP_NS;
    struct sight_helper_job helper = {
        .executable = executable,
        .arguments = (char *[]){ "rbsight", "roll-up", "--max-size", size, "--", job->directory, NULL },
        .environment = (char *[]){ NULL },
        .deadline_ns = &deadline_ns,
    };
    sight_helper_run(&helper, &(struct sight_error){ 0 });
    unsent += sight_spool_trim(job->directory, job->kept_bytes);
    free(job);
    busy_pid = 0;
    return NULL;
}

static bool start(const char *directory, uint64_t max_bytes, uint64_t kept_bytes)
{
    if (atomic_exchange(&busy_pid, getpid()) == getpid())
        return true;
    size_t size = strlen(directory) + 1;
    struct job *job = malloc(sizeof *job + size);
    if (job) {
        *job = (struct job){ max_bytes, kept_bytes };
        memcpy(job->directory, directory, size);
    }
    pthread_t thread;
    if (job && sight_thread_spawn(&thread, roll_up, job, NULL)) {
        pthread_detach(thread);
        return true;
    }
    free(job);
    busy_pid = 0;
    return false;
}

size_t sight_upkeep_make_room(const char *directory, uint64_t max_bytes, uint64_t kept_bytes)
{
    sight_upkeep_prepare();
    bool due = sight_spool_bytes(directory) > sight_roll_up_due_bytes(max_bytes);
    size_t trimmed =
        due ? sight_spool_trim(directory, start(directory, max_bytes, kept_bytes) ? max_bytes : kept_bytes)
            : 0;
    return trimmed + atomic_exchange(&unsent, 0);
}
