#include "record/outbox.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"
#include "os/thread.h"

enum {
    QUEUED_BYTES_MAX = 4 << 20,
    BURST_BYTES_MAX = 64 << 20,
};

typedef SIGHT_ARRAY(struct sight_parcel) parcels;

struct sight_outbox {
    struct sight_outlet *outlet;
    _Atomic uint64_t *cpu_ns;
    pthread_t thread;
    bool forked;
    bool complained; // its thread's
    struct sight_buffer contents;

    pthread_mutex_t lock;
    pthread_cond_t changed;
    parcels queue;
    size_t queued_bytes; // with those being written
    // When the oldest thing was asked for, of those that wait and of those in progress; 0 for none.
    uint64_t queued_ns, begun_ns;
    struct sight_error failure;
    bool suspect; // the parent's was stalled at the fork, and this one has yet to finish a write
    bool closing, closed, abandoned;
};

// Each of a server's short forks would otherwise wait out the same stall at its exit.
static uint64_t patience_ns(const struct sight_outbox *outbox)
{
    return outbox->suspect ? 100 * SIGHT_MS : SIGHT_OUTBOX_PATIENCE_SECONDS * SIGHT_SECOND;
}

static uint64_t oldest_request_ns(const struct sight_outbox *outbox)
{
    return outbox->begun_ns ? outbox->begun_ns : outbox->queued_ns;
}

static void free_outbox(struct sight_outbox *outbox)
{
    sight_buffer_deinit(&outbox->contents);
    pthread_cond_destroy(&outbox->changed);
    pthread_mutex_destroy(&outbox->lock);
    free(outbox);
}

static void complain(const struct sight_outlet *outlet, const struct sight_error *failure)
{
    struct sight_buffer line = { 0 };
    sight_buffer_printf(&line, "rbsight: %s, and the program goes on: ", outlet->consequence);
    sight_text_printable(&line, failure->message);
    sight_buffer_byte(&line, '\n');
    (void)!write(STDERR_FILENO, line.bytes, line.size);
    sight_buffer_deinit(&line);
}

// Returns how many bytes it has dealt with.
static size_t write_parcels(struct sight_outbox *outbox, parcels *taken, struct sight_error *failure)
{
    size_t bytes = 0;
    SIGHT_EACH (parcel, taken) {
        bytes += parcel->chunks.capacity;
        bool written = outbox->outlet->write(outbox->outlet, parcel, failure);
        if (written)
            failure->code = SIGHT_OK;
        else if (!outbox->complained)
            complain(outbox->outlet, failure);
        outbox->complained = !written;
        sight_buffer_deinit(&parcel->chunks);
    }
    SIGHT_FREE(taken);
    return bytes;
}

static void *run(void *argument)
{
    struct sight_outbox *outbox = argument;
    sight_thread_set_name("rbsight-output");
    struct sight_error failure = { 0 };
    outbox->outlet->open(outbox->outlet, outbox->forked, &failure);
    size_t written_bytes = 0;
    uint64_t counted_ns = 0;
    for (bool closed = false;;) {
        uint64_t cpu_ns = sight_clock_ns(CLOCK_THREAD_CPUTIME_ID);
        *outbox->cpu_ns += cpu_ns - counted_ns;
        counted_ns = cpu_ns;

        pthread_mutex_lock(&outbox->lock);
        outbox->queued_bytes -= written_bytes;
        outbox->suspect &= !written_bytes;
        outbox->failure = failure;
        outbox->begun_ns = 0;
        outbox->closed = closed;
        pthread_cond_broadcast(&outbox->changed);
        if (closed)
            break;
        while (!outbox->queued_ns)
            pthread_cond_wait(&outbox->changed, &outbox->lock);
        parcels taken = outbox->queue;
        outbox->queue = (parcels){ 0 };
        outbox->begun_ns = outbox->queued_ns;
        outbox->queued_ns = 0;
        closed = outbox->closing;
        pthread_mutex_unlock(&outbox->lock);

        written_bytes = write_parcels(outbox, &taken, &failure);
        if (closed)
            outbox->outlet->close(outbox->outlet, &outbox->contents);
    }
    bool abandoned = outbox->abandoned;
    pthread_mutex_unlock(&outbox->lock);
    if (abandoned)
        free_outbox(outbox);
    return NULL;
}

static struct sight_outbox *create(struct sight_outlet *outlet, _Atomic uint64_t *cpu_ns,
                                   const struct sight_outbox *parents, struct sight_error *err)
{
    struct sight_outbox *outbox = malloc(sizeof *outbox);
    if (!outbox) {
        sight_fail_memory(err);
        return NULL;
    }
    *outbox = (struct sight_outbox){ outlet, cpu_ns, .forked = parents != NULL, .begun_ns = sight_now_ns() };
    outbox->suspect = parents && oldest_request_ns(parents) &&
                      outbox->begun_ns >= oldest_request_ns(parents) + patience_ns(parents);
    outbox->complained = parents && parents->complained;
    sight_condition_init(&outbox->changed);
    pthread_mutex_init(&outbox->lock, NULL);
    if (sight_thread_spawn(&outbox->thread, run, outbox, err))
        return outbox;
    free_outbox(outbox);
    return NULL;
}

struct sight_outbox *sight_outbox_create(struct sight_outlet *outlet, _Atomic uint64_t *cpu_ns,
                                         struct sight_error *err)
{
    return create(outlet, cpu_ns, NULL, err);
}

struct sight_outbox *sight_outbox_fork(const struct sight_outbox *parents, struct sight_error *err)
{
    if (parents->outlet->follow_fork)
        parents->outlet->follow_fork(parents->outlet);
    return create(parents->outlet, parents->cpu_ns, parents, err);
}

bool sight_outbox_has_room(struct sight_outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    // One flush of very wide stacks can fill it, and the next may come before the thread has had its turn.
    bool room =
        outbox->queued_bytes < QUEUED_BYTES_MAX ||
        (outbox->queued_bytes < BURST_BYTES_MAX && sight_now_ns() < oldest_request_ns(outbox) + SIGHT_SECOND);
    pthread_mutex_unlock(&outbox->lock);
    return room;
}

// With the lock.
static void ask(struct sight_outbox *outbox)
{
    if (!outbox->queued_ns)
        outbox->queued_ns = sight_now_ns();
    pthread_cond_broadcast(&outbox->changed);
}

bool sight_outbox_send(struct sight_outbox *outbox, struct sight_parcel *parcel)
{
    pthread_mutex_lock(&outbox->lock);
    bool queued = SIGHT_PUSH(&outbox->queue, *parcel);
    if (queued) {
        outbox->queued_bytes += parcel->chunks.capacity;
        parcel->chunks = (struct sight_buffer){ 0 };
        ask(outbox);
    }
    pthread_mutex_unlock(&outbox->lock);
    sight_buffer_deinit(&parcel->chunks);
    return queued;
}

void sight_outbox_close(struct sight_outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    if (!outbox->closing)
        ask(outbox);
    outbox->closing = true;
    pthread_mutex_unlock(&outbox->lock);
}

bool sight_outbox_wait(struct sight_outbox *outbox, uint64_t longest_ns)
{
    uint64_t until_ns = sight_now_ns() + SIGHT_MIN(longest_ns, SIGHT_OUTBOX_PATIENCE_SECONDS * SIGHT_SECOND);
    pthread_mutex_lock(&outbox->lock);
    uint64_t oldest_ns;
    while ((oldest_ns = oldest_request_ns(outbox))) {
        uint64_t deadline_ns = SIGHT_MIN(until_ns, oldest_ns + patience_ns(outbox));
        if (sight_now_ns() >= deadline_ns)
            break;
        sight_condition_wait(&outbox->changed, &outbox->lock, deadline_ns);
    }
    pthread_mutex_unlock(&outbox->lock);
    return !oldest_ns;
}

bool sight_outbox_failed(struct sight_outbox *outbox, struct sight_error *err)
{
    pthread_mutex_lock(&outbox->lock);
    bool failed = outbox->failure.code != SIGHT_OK;
    if (failed)
        *err = outbox->failure;
    pthread_mutex_unlock(&outbox->lock);
    return failed;
}

void sight_outbox_destroy(struct sight_outbox *outbox, struct sight_buffer *contents)
{
    sight_outbox_close(outbox);
    pthread_t thread = outbox->thread;
    pthread_mutex_lock(&outbox->lock);
    bool closed = outbox->closed;
    outbox->abandoned = !closed;
    pthread_mutex_unlock(&outbox->lock);
    if (!closed) {
        pthread_detach(thread);
        return;
    }
    pthread_join(thread, NULL);
    if (contents) {
        *contents = outbox->contents;
        outbox->contents = (struct sight_buffer){ 0 };
    }
    free_outbox(outbox);
}
