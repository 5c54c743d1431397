#include "push/uploader.h"

#include <limits.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/table.h"
#include "base/text.h"
#include "push/send.h"
#include "record/spool.h"

enum trouble {
    TROUBLE_WAITING = 1 << 0,
    TROUBLE_TRIMMED = 1 << 1,
    TROUBLE_REFUSED = 1 << 2,
};

// It has no lock, so a fork cannot leave one taken.
struct sight_uploader {
    struct sight_destination destination;
    char *directory;
    uint64_t scan_interval_ns;
    struct sight_push_tally *tally;
    void (*log)(const char *line);

    _Atomic pid_t started_in;
    pthread_t thread;
    sem_t bell;
    _Atomic uint64_t deadline_ns; // set when it is to finish
};

// The thread's own.
struct progress {
    struct sight_table done; // hashes of the names that need no further look
    uint64_t next_try_ns;
    bool told_to_wait;
    unsigned failures;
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

static bool is_out_of_time(const struct sight_uploader *uploader)
{
    return uploader->deadline_ns && sight_now_ns() > uploader->deadline_ns;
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

// False when the pass should end.
static bool send_parts(struct sight_uploader *uploader, struct progress *progress, const char *name,
                       struct sight_parts *parts, uint32_t sent)
{
    const struct sight_destination *destination = &uploader->destination;
    struct sight_error err;
    enum sight_delivery delivery = SIGHT_DELIVERED;
    uint64_t retry_after_ns = 0;
    for (; sent < parts->count && delivery == SIGHT_DELIVERED; sent++) {
        if (is_out_of_time(uploader))
            return false;
        // Noted beforehand: if this process is killed meanwhile, the next must not send the part again. It
        // also shows that notes can be written at all.
        if (!sight_spool_note_sent(uploader->directory, name, destination->id, sent + 1, &err)) {
            postpone(uploader, progress, 0, &err);
            return false;
        }
        delivery =
            sight_part_send(destination, &parts->items[sent], &uploader->deadline_ns, &retry_after_ns, &err);
    }
    uint32_t dealt_with = delivery == SIGHT_TRY_LATER ? sent - 1 : SIGHT_SPOOL_ALL_PARTS;
    sight_spool_note_sent(uploader->directory, name, destination->id, dealt_with, NULL);
    if (delivery == SIGHT_DELIVERED) {
        uploader->tally->sent++;
        progress->failures = 0;
    } else if (delivery == SIGHT_TRY_LATER) {
        postpone(uploader, progress, retry_after_ns, &err);
    } else {
        drop(uploader, TROUBLE_REFUSED, 1, &err);
    }
    if (delivery == SIGHT_UNCONFIRMED)
        back_off(progress, 0);
    return delivery == SIGHT_DELIVERED || delivery == SIGHT_REFUSED;
}

static bool send_recording(struct sight_uploader *uploader, struct progress *progress, const char *name,
                           uint32_t sent)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s/%s", uploader->directory, name);
    struct sight_parts parts;
    struct sight_error err;
    bool go_on = true;
    if (sight_parts_init(&parts, &uploader->destination, path, &err))
        go_on = send_parts(uploader, progress, name, &parts, sent);
    else if (sight_spool_note_sent(uploader->directory, name, uploader->destination.id, SIGHT_SPOOL_ALL_PARTS,
                                   NULL))
        drop(uploader, TROUBLE_REFUSED, 1, &err);
    sight_parts_deinit(&parts);
    return go_on;
}

static void send_all(struct sight_uploader *uploader, struct progress *progress)
{
    struct sight_spool_names names;
    sight_spool_list(uploader->directory, &names, NULL);
    if (progress->done.last > 2 * names.count)
        sight_table_clear(&progress->done);
    uint64_t sent_before = uploader->tally->sent;
    uint64_t dropped_before = uploader->tally->dropped;
    bool go_on = true;
    for (size_t i = 0; go_on && i < names.count && !is_out_of_time(uploader); i++) {
        const char *name = names.items[i];
        uint64_t hash = sight_hash(name, strlen(name));
        int claim =
            sight_table_find(&progress->done, &hash) ? -1 : sight_spool_claim(uploader->directory, name);
        if (claim < 0)
            continue;
        uint32_t sent = sight_spool_parts_sent(uploader->directory, name, uploader->destination.id);
        if (sent == SIGHT_SPOOL_ALL_PARTS)
            sight_table_intern(&progress->done, &hash);
        else
            go_on = send_recording(uploader, progress, name, sent);
        sight_spool_release(claim);
    }
    if (go_on && uploader->tally->sent != sent_before && uploader->tally->dropped == dropped_before)
        uploader->tally->logged = 0;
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
    if (sight_destination_init(&uploader->destination, options->destination, options->service, err) &&
        (uploader->directory || sight_fail_memory(err)))
        return uploader;
    destroy(uploader);
    return NULL;
}

void sight_uploader_start(struct sight_uploader *uploader)
{
    if (uploader->destination.disabled || uploader->started_in == getpid())
        return;
    sem_init(&uploader->bell, 0, 0);
    // The thread inherits this mask, so it takes no signal meant for the program, and a SIGPIPE does nothing.
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&uploader->thread, NULL, run, uploader);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    uploader->started_in = failure ? 0 : getpid();
    if (failure)
        log_once(uploader, TROUBLE_WAITING, "cannot push for now",
                 &(struct sight_error){ .message = "no thread can be started" });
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
    return running ? sight_clock_ns(clock) : 0;
}

void sight_uploader_finish(struct sight_uploader *uploader)
{
    const uint64_t patience_ns = SIGHT_UPLOADER_EXIT_SECONDS * SIGHT_SECOND;
    if (uploader->started_in == getpid()) {
        uploader->deadline_ns = sight_now_ns() + patience_ns - 300 * SIGHT_MS;
        sem_post(&uploader->bell);
        struct timespec until = from_now(patience_ns);
        // A name lookup cannot be interrupted. The thread then keeps its memory, and ends when it can.
        if (pthread_timedjoin_np(uploader->thread, NULL, &until) != 0) {
            pthread_detach(uploader->thread);
            return;
        }
    }
    destroy(uploader);
}
