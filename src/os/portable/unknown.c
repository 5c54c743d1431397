// What only Linux tells or does. Each answer is the one that its header gives for "unknown" or "failed".
#include <errno.h>

#include "os/cpus.h"
#include "os/helper/forked_job.h"
#include "os/helper/helper.h"
#include "os/mapping.h"
#include "os/process.h"
#include "os/task.h"

static size_t read_nothing(struct sight_memory *memory, const struct sight_read *reads, size_t count)
{
    return 0;
}

void sight_process_memory_init(struct sight_process_memory *memory, pid_t pid)
{
    *memory = (struct sight_process_memory){ { read_nothing }, pid, ENOSYS };
}

bool sight_mappings_read(struct sight_mappings *mappings, pid_t pid, struct sight_error *err)
{
    return sight_fail(err, SIGHT_UNSUPPORTED, "listing a process's mappings needs Linux");
}

const struct sight_mapping *sight_mappings_find(const struct sight_mappings *mappings, sight_addr address)
{
    return NULL;
}

void sight_mappings_deinit(struct sight_mappings *mappings)
{
}

struct sight_cpu_limits sight_cpu_limits_of(pid_t pid)
{
    return (struct sight_cpu_limits){ 0 };
}

void sight_process_link(pid_t pid, const char *link, char *path, size_t size)
{
    path[0] = '\0';
}

void sight_process_title(pid_t pid, char *title, size_t size)
{
    title[0] = '\0';
}

bool sight_task_status(pid_t pid, pid_t tid, struct sight_task_status *status)
{
    return false;
}

const bool sight_task_counts_starved = false;

uint64_t sight_task_starved_ns(pid_t tid)
{
    return 0;
}

uint64_t sight_process_birth(pid_t pid)
{
    return 0;
}

uint64_t sight_process_rss_bytes(pid_t pid)
{
    return 0;
}

uint64_t sight_process_peak_rss_bytes(pid_t pid)
{
    return 0;
}

void sight_helper_find_executable(char path[PATH_MAX])
{
    path[0] = '\0';
}

// Elsewhere the program would get SIGCHLD for a helper, and its Process.wait would find it.
bool sight_helper_run(struct sight_helper_job *job, struct sight_error *err)
{
    return sight_fail(err, SIGHT_UNSUPPORTED, "a helper process needs Linux");
}

bool sight_forked_job_start(struct sight_forked_job *job, sight_forked_work *work, void *context,
                            struct sight_error *err)
{
    return sight_helper_run(NULL, err);
}

bool sight_forked_job_has_ended(struct sight_forked_job *job)
{
    return true;
}

bool sight_forked_job_was_locked_out(const struct sight_forked_job *job)
{
    return false;
}

bool sight_forked_job_take(const struct sight_forked_job *job, struct sight_buffer *result,
                           struct sight_error *err)
{
    return sight_helper_run(NULL, err);
}

void sight_forked_job_deinit(struct sight_forked_job *job)
{
}

bool sight_forked_job_try(void (*step)(void *context), void *context)
{
    return false;
}
