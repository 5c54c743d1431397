#include "push/uploader.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "os/helper/helper.h"
#include "os/thread.h"
#include "push/pass.h"
#include "push/send.h"
#include "push/variables.h"
#include "record/spool.h"

// What killing a helper and waiting for it may take.
static const uint64_t WINDING_UP_NS = 150 * SIGHT_MS;

enum {
    OVERTAKEN_MAX = 2
};

enum trouble {
    TROUBLE_WAITING = 1 << 0,
    TROUBLE_TRIMMED = 1 << 1,
    TROUBLE_REFUSED = 1 << 2,
};

// It has no lock, so a fork cannot leave one taken.
struct sight_uploader {
    struct sight_destination destination;
    struct sight_push_variables variables;
    char executable[PATH_MAX];
    char *directory;
    uint64_t scan_interval_ns;
    struct sight_push_tally *tally;
    void (*log)(const char *line);

    _Atomic pid_t started_in;
    pthread_t thread;
    sem_t bell;
    _Atomic uint64_t deadline_ns; // set when it is to finish
    _Atomic uint64_t helpers_cpu_ns;
};

// The thread's own.
struct progress {
    struct sight_table done; // hashes of the names that need no further look
    uint64_t next_try_ns;
    bool told_to_wait;
    unsigned failures;
    struct {
        uint64_t name; // its hash
        unsigned put_off, overtaken;
    } first; // the oldest recording that waits
};

static void log_once(struct sight_uploader *uploader, enum trouble trouble, const char *outcome,
                     const struct sight_error *cause)
{
    if (atomic_fetch_or(&uploader->tally->logged, trouble) & trouble)
        return;
    struct sight_buffer line = { 0 };
    sight_buffer_printf(&line, "%s: ", outcome);
    sight_text_printable(&line, cause->message);
    if (*cause->advice)
        sight_buffer_printf(&line, ". %s", cause->advice);
    uploader->log(sight_buffer_string(&line));
    sight_buffer_deinit(&line);
}

static void drop(struct sight_uploader *uploader, enum trouble trouble, size_t count,
                 const struct sight_error *cause)
{
    uploader->tally->dropped += count;
    log_once(uploader, trouble, "dropped a recording from the push, and further ones are only counted",
             cause);
}

void sight_uploader_count_trimmed(struct sight_uploader *uploader, size_t count)
{
    struct sight_error cause;
    sight_fail(&cause, SIGHT_SYSTEM, "%s is full", uploader->directory);
    if (count && !uploader->destination.disabled)
        drop(uploader, TROUBLE_TRIMMED, count, &cause);
}

static void back_off(struct progress *progress, uint64_t retry_after_ns)
{
    progress->next_try_ns = sight_now_ns() + sight_backoff_ns(++progress->failures, retry_after_ns);
    progress->told_to_wait = retry_after_ns != 0;
}

static void postpone(struct sight_uploader *uploader, struct progress *progress, uint64_t retry_after_ns,
                     const struct sight_error *cause)
{
    uploader->tally->retries++;
    log_once(uploader, TROUBLE_WAITING, "cannot push for now, so recordings wait in their directory", cause);
    back_off(progress, retry_after_ns);
}

static bool is_waiting(const struct sight_uploader *uploader, struct progress *progress, const char *name)
{
    uint64_t hash = sight_hash(name, strlen(name));
    if (sight_table_find(&progress->done, &hash))
        return false;
    if (sight_spool_parts_sent(uploader->directory, name, uploader->destination.id) ==
        SIGHT_SPOOL_ALL_PARTS) {
        sight_table_intern(&progress->done, &hash);
        return false;
    }
    int claim = sight_spool_claim(uploader->directory, name);
    if (claim >= 0)
        sight_spool_release(claim);
    return claim >= 0;
}

static void take_outcome(struct sight_uploader *uploader, struct progress *progress,
                         const struct sight_pass_outcome *outcome)
{
    progress->first.put_off += outcome->answered;
    progress->first.overtaken += outcome->overtaken;
    if (outcome->sent)
        progress->failures = 0;
    if (outcome->dropped)
        drop(uploader, TROUBLE_REFUSED, outcome->dropped, &outcome->refusal);
    if (outcome->delay.code)
        postpone(uploader, progress, outcome->retry_after_ns, &outcome->delay);
    else if (outcome->unanswered)
        back_off(progress, 0);
    else if (outcome->sent && !outcome->dropped)
        uploader->tally->logged = 0;
    uploader->tally->sent += outcome->sent;
}

// Every other try is in order, since it may be the newest that the server will never take.
static enum sight_pass_plan plan_for(struct progress *progress, const char *first)
{
    uint64_t name = sight_hash(first, strlen(first));
    if (progress->first.name != name)
        progress->first.put_off = progress->first.overtaken = 0;
    progress->first.name = name;
    if (!progress->first.put_off || progress->first.put_off % 2)
        return SIGHT_PASS_IN_ORDER;
    return progress->first.overtaken < OVERTAKEN_MAX ? SIGHT_PASS_NEWEST_FIRST : SIGHT_PASS_LAST_CHANCE;
}

static void send_from(struct sight_uploader *uploader, struct progress *progress, char *first)
{
    char plan[16];
    (void)snprintf(plan, sizeof plan, "%d", (int)plan_for(progress, first));
    struct sight_pass_outcome outcome = { 0 };
    struct sight_helper_job job = {
        .executable = uploader->executable,
        .arguments = (char *[]){ "rbsight", SIGHT_PASS_ARGUMENT, uploader->directory, first, plan, NULL },
        .environment = uploader->variables.items,
        .reply = &outcome,
        .reply_size = sizeof outcome,
        .deadline_ns = &uploader->deadline_ns,
    };
    sight_helper_run(&job, &outcome.delay);
    uploader->helpers_cpu_ns += job.cpu_ns;
    take_outcome(uploader, progress, &outcome);
}

static void send_all(struct sight_uploader *uploader, struct progress *progress)
{
    if (uploader->deadline_ns && sight_now_ns() > uploader->deadline_ns)
        return;
    struct sight_spool_names names;
    sight_spool_list(uploader->directory, &names, NULL);
    if (progress->done.last > 2 * names.count)
        sight_table_clear(&progress->done);
    size_t first = 0;
    while (first < names.count && !is_waiting(uploader, progress, names.items[first]))
        first++;
    if (first < names.count)
        send_from(uploader, progress, names.items[first]);
    sight_spool_names_deinit(&names);
}

static struct timespec from_now(uint64_t ns)
{
    return sight_timespec(sight_clock_ns(CLOCK_REALTIME) + ns);
}

static void *run(void *data)
{
    struct sight_uploader *uploader = data;
    struct progress progress = { .done = SIGHT_SET(uint64_t) };
    pthread_setname_np(pthread_self(), "rbsight-push");
    for (bool last = false; !last;) {
        uint64_t now_ns = sight_now_ns();
        struct timespec until = from_now(progress.next_try_ns > now_ns ? progress.next_try_ns - now_ns
                                                                       : uploader->scan_interval_ns);
        if (!uploader->deadline_ns)
            sem_timedwait(&uploader->bell, &until);
        last = uploader->deadline_ns != 0;
        if (sight_now_ns() >= progress.next_try_ns || (last && !progress.told_to_wait))
            send_all(uploader, &progress);
    }
    sight_table_deinit(&progress.done);
    return NULL;
}

static void destroy(struct sight_uploader *uploader)
{
    sight_destination_deinit(&uploader->destination);
    sight_push_variables_deinit(&uploader->variables);
    free(uploader->directory);
    free(uploader);
}

struct sight_uploader *sight_uploader_create(const struct sight_uploader_options *options,
                                             struct sight_error *err)
{
    struct sight_uploader *uploader = malloc(sizeof *uploader);
    if (!uploader) {
        sight_fail_memory(err);
        return NULL;
    }
    *uploader = (struct sight_uploader){ .directory = strdup(options->directory),
                                         .scan_interval_ns = options->scan_interval_ns,
                                         .tally = options->tally,
                                         .log = options->log };
    sight_helper_find_executable(uploader->executable);
    if (sight_destination_init(&uploader->destination, options->destination, options->service, err) &&
        ((uploader->directory &&
          sight_push_variables_init(&uploader->variables, options->destination, &uploader->destination)) ||
         sight_fail_memory(err)))
        return uploader;
    destroy(uploader);
    return NULL;
}

void sight_uploader_start(struct sight_uploader *uploader)
{
    if (uploader->destination.disabled || uploader->started_in == getpid())
        return;
    sem_init(&uploader->bell, 0, 0);
    uploader->helpers_cpu_ns = 0;
    struct sight_error err;
    bool started = sight_thread_spawn(&uploader->thread, run, uploader, &err);
    uploader->started_in = started ? getpid() : 0;
    if (!started)
        log_once(uploader, TROUBLE_WAITING, "cannot push for now", &err);
}

void sight_uploader_wake(struct sight_uploader *uploader)
{
    sight_uploader_start(uploader);
    if (uploader->started_in == getpid())
        sem_post(&uploader->bell);
}

uint64_t sight_uploader_cpu_ns(const struct sight_uploader *uploader)
{
    clockid_t clock;
    bool running = uploader->started_in == getpid() && pthread_getcpuclockid(uploader->thread, &clock) == 0;
    return running ? sight_clock_ns(clock) + uploader->helpers_cpu_ns : 0;
}

void sight_uploader_finish(struct sight_uploader *uploader)
{
    if (uploader->started_in == getpid()) {
        uint64_t patience_ns = SIGHT_UPLOADER_EXIT_SECONDS * SIGHT_SECOND;
        uploader->deadline_ns = sight_now_ns() + patience_ns - WINDING_UP_NS;
        sem_post(&uploader->bell);
        struct timespec until = from_now(patience_ns);
        // The disk may have stalled. The thread then keeps its memory, and ends when it can.
        if (pthread_timedjoin_np(uploader->thread, NULL, &until) != 0) {
            pthread_detach(uploader->thread);
            return;
        }
    }
    destroy(uploader);
}
