// fork() would run the handlers of the program's libraries. Without them, a lock that another thread held,
// malloc's included, stays locked in the copy. The copy never sleeps for any other reason, so it watches
// itself for that, and one that cannot even start is made again.
#include "os/helper/forked_job.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "os/helper/descriptors.h"
#include "os/helper/headroom.h"

enum {
    RESULT_BYTES_MAX = 16 << 20,
    LEAST_HEADROOM_BYTES = 32 << 20,
    CPU_SECONDS_MAX = 60,
    TICK_US = 5000,
    TICKS_PER_LOOK = 10, // at the memory that is left
    ASLEEP_TICKS_TO_START = 2,
    ASLEEP_TICKS_MAX = 200,
    STARTS = 3,
};

enum outcome {
    DONE,
    FAILED, // and the mailbox says why
    LOCKED_OUT,
    SHORT_OF_MEMORY,
    OUT_OF_TIME,
    CRASHED,
};

enum stage {
    STARTING,
    WORKING,
    GAVE_UP,
};

struct sight_job_mailbox {
    _Atomic uint32_t stage; // a futex
    struct sight_error err;
    size_t size;
    uint8_t result[RESULT_BYTES_MAX];
};

// Of the copy alone.
static struct {
    const struct sight_forked_job *job;
    uint64_t least_headroom_bytes;
    struct rusage usage;
    unsigned ticks, asleep_ticks;
    sigjmp_buf *volatile recovery;
} copy;

static void announce(enum stage stage)
{
    copy.job->mailbox->stage = stage;
    syscall(SYS_futex, &copy.job->mailbox->stage, FUTEX_WAKE, 1, NULL, NULL, 0);
}

_Noreturn static void leave(enum outcome outcome)
{
    if (copy.job->mailbox->stage == STARTING)
        announce(GAVE_UP);
    for (;;)
        syscall(SYS_exit_group, outcome);
}

static uint64_t cpu_ns_of(const struct rusage *usage)
{
    return (uint64_t)(usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * SIGHT_SECOND +
           (uint64_t)(usage->ru_utime.tv_usec + usage->ru_stime.tv_usec) * SIGHT_US;
}

static void on_tick(int number)
{
    (void)number;
    int saved_errno = errno;
    struct rusage before = copy.usage;
    getrusage(RUSAGE_SELF, &copy.usage);
    bool slept = copy.usage.ru_nvcsw > before.ru_nvcsw && copy.usage.ru_majflt == before.ru_majflt;
    copy.asleep_ticks = slept ? copy.asleep_ticks + 1 : 0;
    if (copy.asleep_ticks >=
        (copy.job->mailbox->stage == STARTING ? ASLEEP_TICKS_TO_START : ASLEEP_TICKS_MAX))
        leave(LOCKED_OUT);
    if (getppid() != copy.job->parent || cpu_ns_of(&copy.usage) > CPU_SECONDS_MAX * SIGHT_SECOND)
        leave(OUT_OF_TIME);
    // What the program writes meanwhile is copied too.
    if (++copy.ticks % TICKS_PER_LOOK == 0 && sight_headroom_bytes() < copy.least_headroom_bytes)
        leave(SHORT_OF_MEMORY);
    errno = saved_errno;
}

static void on_fault(int number)
{
    if (copy.recovery && number != SIGABRT)
        siglongjmp(*copy.recovery, 1);
    leave(CRASHED);
}

bool sight_forked_job_try(void (*step)(void *context), void *context)
{
    sigjmp_buf recovery;
    if (sigsetjmp(recovery, 0)) {
        copy.recovery = NULL;
        return false;
    }
    copy.recovery = &recovery;
    step(context);
    copy.recovery = NULL;
    return true;
}

static void watch_self(void)
{
    static const int faults[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT };
    sigset_t watched;
    sigemptyset(&watched);
    for (size_t i = 0; i < SIGHT_COUNT(faults); i++) {
        sigaction(faults[i], &(struct sigaction){ .sa_handler = on_fault, .sa_flags = SA_NODEFER }, NULL);
        sigaddset(&watched, faults[i]);
    }
    sigaction(SIGALRM, &(struct sigaction){ .sa_handler = on_tick, .sa_flags = SA_RESTART }, NULL);
    sigaddset(&watched, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &watched, NULL);
    getrusage(RUSAGE_SELF, &copy.usage);
    setitimer(ITIMER_REAL, &(struct itimerval){ { .tv_usec = TICK_US }, { .tv_usec = TICK_US } }, NULL);
}

static void limit_memory(void)
{
    int score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    if (score >= 0) {
        syscall(SYS_write, score, "1000", strlen("1000"));
        close(score);
    }
    uint64_t headroom = sight_headroom_bytes();
    uint64_t mapped = sight_mapped_bytes();
    struct rlimit limit;
    if (headroom < LEAST_HEADROOM_BYTES)
        leave(SHORT_OF_MEMORY);
    if (headroom == UINT64_MAX || !mapped || getrlimit(RLIMIT_AS, &limit) != 0)
        return;
    copy.least_headroom_bytes = headroom / 4;
    limit.rlim_cur = SIGHT_MIN(limit.rlim_cur, mapped + headroom / 2);
    setrlimit(RLIMIT_AS, &limit);
}

_Noreturn static void be_the_copy(const struct sight_forked_job *job, sight_forked_work *work, void *context)
{
    enum {
        UNCACHED_BYTES = 64 << 10 // too many for a thread's own cache, so malloc takes its lock
    };
    copy.job = job;
    sight_descriptors_close_all();
    watch_self();
    void *volatile trial = malloc(UNCACHED_BYTES);
    free(trial);
    announce(WORKING);
    prctl(PR_SET_NAME, "rbsight");
    limit_memory();
    prctl(PR_SET_DUMPABLE, 0);
    struct sight_buffer result = { 0 };
    if (!work(context, &result, &job->mailbox->err))
        leave(job->mailbox->err.code == SIGHT_NO_MEMORY ? SHORT_OF_MEMORY : FAILED);
    if (result.failed || result.size > RESULT_BYTES_MAX)
        leave(SHORT_OF_MEMORY);
    if (result.size)
        memcpy(job->mailbox->result, result.bytes, result.size);
    job->mailbox->size = result.size;
    leave(DONE);
}

static bool reap(struct sight_forked_job *job, int options)
{
    struct rusage usage = { 0 };
    pid_t ended = 0;
    while (job->copy && (ended = wait4(job->copy, &job->status, __WCLONE | options, &usage)) < 0 &&
           errno == EINTR)
        continue;
    job->cpu_ns += cpu_ns_of(&usage);
    job->copy = ended ? 0 : job->copy;
    return !job->copy;
}

bool sight_forked_job_has_ended(struct sight_forked_job *job)
{
    return reap(job, WNOHANG);
}

static bool make_copy(struct sight_forked_job *job, sight_forked_work *work, void *context)
{
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    job->mailbox->stage = STARTING;
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pid_t pid = (pid_t)syscall(SYS_clone, 0, 0, 0, 0, 0);
    if (!pid)
        be_the_copy(job, work, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (pid < 0)
        return false;
    job->copy = pid;
    while (job->mailbox->stage == STARTING && !reap(job, WNOHANG))
        syscall(SYS_futex, &job->mailbox->stage, FUTEX_WAIT, STARTING,
                &(struct timespec){ .tv_nsec = 10 * SIGHT_MS }, NULL, 0);
    return true;
}

bool sight_forked_job_start(struct sight_forked_job *job, sight_forked_work *work, void *context,
                            struct sight_error *err)
{
    *job = (struct sight_forked_job){ .parent = getpid() };
    void *shared = mmap(NULL, sizeof *job->mailbox, PROT_READ | PROT_WRITE,
                        MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (shared == MAP_FAILED)
        return sight_fail(err, SIGHT_NO_MEMORY, "too little memory is left");
    job->mailbox = shared;
    for (int starts = 0; starts < STARTS; starts++) {
        if (!make_copy(job, work, context))
            return sight_fail_errno(err, "cannot fork");
        if (job->mailbox->stage != GAVE_UP)
            break;
        reap(job, 0);
    }
    return true;
}

bool sight_forked_job_was_locked_out(const struct sight_forked_job *job)
{
    return WIFEXITED(job->status) && WEXITSTATUS(job->status) == LOCKED_OUT;
}

bool sight_forked_job_take(const struct sight_forked_job *job, struct sight_buffer *result,
                           struct sight_error *err)
{
    if (WIFSIGNALED(job->status))
        return sight_fail(err, SIGHT_SYSTEM, "its process died of signal %d%s", WTERMSIG(job->status),
                          WTERMSIG(job->status) == SIGKILL ? ", as when memory runs out" : "");
    switch (WEXITSTATUS(job->status)) {
    case DONE:
        sight_buffer_append(result, job->mailbox->result, job->mailbox->size);
        return !result->failed || sight_fail_memory(err);
    case FAILED:
        return sight_fail(err, job->mailbox->err.code, "%s", job->mailbox->err.message);
    case LOCKED_OUT:
        return sight_fail(err, SIGHT_SYSTEM, "it needed a lock that another thread held");
    case SHORT_OF_MEMORY:
        return sight_fail(err, SIGHT_NO_MEMORY, "too little memory is left");
    case OUT_OF_TIME:
        return sight_fail(err, SIGHT_SYSTEM, "it took over %d s of CPU time", CPU_SECONDS_MAX);
    default:
        return sight_fail(err, SIGHT_SYSTEM, "its process crashed");
    }
}

void sight_forked_job_deinit(struct sight_forked_job *job)
{
    if (job->copy && job->parent == getpid()) {
        kill(job->copy, SIGKILL);
        reap(job, 0);
    }
    if (job->mailbox)
        munmap(job->mailbox, sizeof *job->mailbox);
    *job = (struct sight_forked_job){ 0 };
}
