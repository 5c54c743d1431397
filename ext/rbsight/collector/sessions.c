#include "collector/sessions.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "collector/thread_log.h"
#include "os/task.h"

static void describe_options(const struct sight_options *options, char *text, size_t size)
{
    static const char *const names[] = { SIGHT_FEATURE_NAMES };
    snprintf(text, size, "%s", options->no_signals ? "no-signals" : "");
    for (size_t i = 0; i < SIGHT_COUNT(names); i++) {
        size_t used = strlen(text);
        if (options->features & 1U << i)
            snprintf(text + used, size - used, "%s%s", used ? " " : "", names[i]);
    }
}

struct sight_session *sight_session_create(const struct sight_subscription *asked)
{
    size_t threads_size = asked->thread_count * sizeof(VALUE);
    struct sight_session *session = calloc(1, sizeof *session + threads_size + asked->sink->state_size);
    if (!session)
        return NULL;
    session->asked = *asked;
    if (asked->threads)
        session->asked.threads = memcpy(session + 1, asked->threads, threads_size);
    session->sink = asked->sink;
    session->sink_state = (uint8_t *)(session + 1) + threads_size;
    session->rate_hz = asked->options.rate_hz;
    session->introduced = SIGHT_SET(uint32_t);
    describe_options(&asked->options, session->features, sizeof session->features);
    session->log =
        (struct sight_process_log){ .pid = getpid(), .ruby = ruby_version, .features = session->features };
    return session;
}

void sight_session_destroy(struct sight_session *session)
{
    sight_writer_destroy(session->writer);
    sight_table_deinit(&session->introduced);
    free(session);
}

void sight_sessions_add(struct sight_collector *collector, struct sight_session *session)
{
    // One session's budget is no other's.
    sight_shared.thrifty_interval_ns = 0;
    session->next = collector->sessions;
    collector->sessions = session;
}

void sight_sessions_remove(struct sight_collector *collector, struct sight_session *session)
{
    struct sight_session **link = &collector->sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
}

struct sight_options sight_sessions_merge_options(const struct sight_collector *collector)
{
    struct sight_options merged = { 0 };
    SIGHT_EACH_SESSION(session, collector)
    {
        const struct sight_options *options = &session->asked.options;
        if (session->failure.code)
            continue;
        merged.rate_hz = SIGHT_MAX(merged.rate_hz, session->rate_hz);
        merged.features |= options->features;
        if (options->alloc_every && (!merged.alloc_every || options->alloc_every < merged.alloc_every))
            merged.alloc_every = options->alloc_every;
        merged.all_native_frames |= options->all_native_frames;
    }
    return merged;
}

struct sight_usage sight_sessions_usage(const struct sight_collector *collector)
{
    // The process's CPU clock moves only once a tick while a CPU timer is armed.
    struct rusage process;
    getrusage(RUSAGE_SELF, &process);
    struct sight_usage total = collector->sampled;
    total.cpu_ns = (uint64_t)(process.ru_utime.tv_sec + process.ru_stime.tv_sec) * SIGHT_SECOND +
                   (uint64_t)(process.ru_utime.tv_usec + process.ru_stime.tv_usec) * SIGHT_US;
    total.overhead_cpu_ns = sight_shared.overhead_ns;
    return total;
}

// Without a writer, the losses so far count as before the recording.
static void write_losses(struct sight_session *session, struct sight_writer *writer)
{
    const struct {
        const char *reason;
        uint64_t total;
    } losses[SIGHT_COUNT(session->counted_losses)] = {
        { "buffer full", sight_shared.lost_to_full_ring },
        { "stack changed while it was read", sight_shared.lost_to_doubt },
        { "thread could not be followed", sight_shared.lost_threads },
    };
    for (size_t i = 0; i < SIGHT_COUNT(losses); i++) {
        if (writer)
            sight_writer_loss(writer, losses[i].reason, losses[i].total - session->counted_losses[i]);
        session->counted_losses[i] = losses[i].total;
    }
}

static void drop_stream(struct sight_session *session)
{
    sight_writer_destroy(session->writer);
    session->writer = NULL;
}

void sight_session_begin_window(struct sight_collector *collector, struct sight_session *session,
                                uint64_t now_ns)
{
    // A period's heap has all objects since the session's start.
    session->started_ns = session->started_ns ? session->started_ns : now_ns;
    session->window_ns = now_ns;
    session->window_bytes = 0;
    session->log.counted = sight_sessions_usage(collector);
    write_losses(session, NULL);
    sight_session_begin_stream(collector, session);
}

void sight_session_begin_stream(struct sight_collector *collector, struct sight_session *session)
{
    struct sight_process_info process = sight_shared.process;
    process.started_ns = session->window_ns;
    drop_stream(session);
    sight_table_clear(&session->introduced);
    session->writer = sight_writer_create(&collector->names->catalog, &process);
    if (!session->writer) {
        sight_fail_memory(&session->failure);
        return;
    }
    session->log.engine = sight_shared.uses_signals ? "signals" : "safepoints";
    session->log.rate_hz = session->rate_hz;
    sight_process_log_begin(&session->log, session->writer);
    if (sight_shared.offers_yjit)
        sight_writer_property(session->writer, SIGHT_PROPERTY_JIT, "yjit");
    if (session->sink->describe)
        session->sink->describe(session);
    for (size_t i = 0; i < collector->note_count; i++) {
        if (sight_session_wants(session, 0, collector->notes[i].needed, 0))
            sight_writer_note(session->writer, collector->notes[i].text);
    }
    SIGHT_EACH_THREAD (thread) {
        if (thread->log && sight_session_wants(session, sight_object_of(thread), 0, 0))
            sight_writer_thread(session->writer, &thread->log->info);
    }
}

bool sight_session_encode(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns,
                          bool last, struct sight_parcel *parcel)
{
    if (!session->writer)
        return false;
    char title[SIGHT_TITLE_BYTES];
    sight_process_title(getpid(), title, sizeof title);
    sight_process_log_title(&session->log, session->writer, title[0] ? title : collector->title);
    struct sight_usage usage = sight_sessions_usage(collector);
    sight_process_log_usage(&session->log, session->writer, &usage);
    write_losses(session, session->writer);
    sight_writer_loss(session->writer, "output stalled", session->dropped_samples);
    session->dropped_samples = 0;
    if (last)
        sight_writer_end(session->writer);
    if (sight_writer_flush(session->writer, now_ns, &parcel->chunks) &&
        !sight_catalog_failed(&collector->names->catalog))
        return true;
    sight_buffer_deinit(&parcel->chunks);
    drop_stream(session);
    return sight_fail_memory(&session->failure);
}

// Later chunks would lack the definitions in this one, so they get a new stream.
static void drop_unflushed(struct sight_collector *collector, struct sight_session *session)
{
    session->dropped_samples += SIGHT_MAX(collector->sampled.ticks - session->log.counted.ticks, (uint64_t)1);
    session->log.counted = sight_sessions_usage(collector);
    sight_session_begin_stream(collector, session);
}

void sight_session_flush(struct sight_collector *collector, struct sight_session *session, uint64_t now_ns,
                         bool last)
{
    struct sight_outbox *outbox = session->asked.outbox;
    if (!session->writer)
        return;
    if (!sight_outbox_has_room(outbox)) {
        drop_unflushed(collector, session);
        if (!last)
            return;
    }
    struct sight_parcel parcel = { 0 };
    if (!sight_session_encode(collector, session, now_ns, last, &parcel))
        return;
    session->window_bytes += parcel.chunks.size;
    if (session->sink->keep)
        sight_buffer_deinit(&parcel.chunks);
    else if (!sight_outbox_send(outbox, &parcel))
        sight_fail_memory(&session->failure);
    if (session->failure.code || (!session->sink->recovers && sight_outbox_failed(outbox, &session->failure)))
        drop_stream(session);
}

void sight_sessions_await(const struct sight_collector *collector)
{
    SIGHT_EACH_SESSION(session, collector)
    sight_outbox_wait(session->asked.outbox, UINT64_MAX);
}

bool sight_session_wants(const struct sight_session *session, VALUE thread, unsigned needed, unsigned avoided)
{
    const struct sight_subscription *asked = &session->asked;
    bool wanted = !thread || !asked->threads;
    for (size_t i = 0; !wanted && i < asked->thread_count; i++)
        wanted = asked->threads[i] == thread;
    return wanted && session->writer && (!needed || asked->options.features & needed) &&
           !(asked->options.features & avoided);
}

static void introduce(struct sight_session *session, uint32_t serial)
{
    if (!serial || !session->asked.threads || sight_table_find(&session->introduced, &serial))
        return;
    sight_table_intern(&session->introduced, &serial);
    SIGHT_EACH_THREAD (thread) {
        if (thread->serial == serial && thread->log)
            sight_writer_thread(session->writer, &thread->log->info);
    }
}

void sight_session_write(struct sight_collector *collector, struct sight_session *session,
                         const struct sight_event *event)
{
    introduce(session, event->cause_thread);
    if (session->sink->keep)
        session->sink->keep(collector, session, event);
    else
        sight_writer_event(session->writer, event);
}

void sight_sessions_write(struct sight_collector *collector, const struct sight_ruby_thread *thread,
                          struct sight_event *event, unsigned needed, unsigned avoided)
{
    event->thread = thread ? thread->serial : 0;
    SIGHT_EACH_SESSION(session, collector)
    {
        if (sight_session_wants(session, thread ? sight_object_of(thread) : 0, needed, avoided))
            sight_session_write(collector, session, event);
    }
}

void sight_sessions_describe(struct sight_collector *collector, const struct sight_ruby_thread *thread,
                             const struct sight_thread_info *info)
{
    SIGHT_EACH_SESSION(session, collector)
    {
        if (sight_session_wants(session, sight_object_of(thread), 0, 0) ||
            (session->writer && sight_table_find(&session->introduced, &thread->serial)))
            sight_writer_thread(session->writer, info);
    }
}

void sight_sessions_note(struct sight_collector *collector, const char *note, unsigned needed)
{
    for (size_t i = 0; i < collector->note_count; i++) {
        if (collector->notes[i].text == note)
            return;
    }
    if (collector->note_count < SIGHT_COUNT(collector->notes))
        collector->notes[collector->note_count++] = (struct sight_note){ note, needed };
    SIGHT_EACH_SESSION(session, collector)
    {
        if (sight_session_wants(session, 0, needed, 0))
            sight_writer_note(session->writer, note);
    }
}
