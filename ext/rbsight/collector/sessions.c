#include "collector/sessions.h"

#include <sys/resource.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "collector/accounting.h"
#include "collector/collector.h"
#include "os/task.h"
#include "sinks/periods.h"
#include "sinks/recent.h"

struct note {
    const char *text;
    unsigned needed;
};

static struct sight_session *sessions;
static struct note notes[16];
static size_t note_count;

struct sight_session *sight_session_create(int fd, const char *path, const struct sight_options *options,
                                           VALUE threads, struct sight_error *err)
{
    static uint64_t last_id;
    size_t count = NIL_P(threads) ? 0 : (size_t)RARRAY_LEN(threads);
    struct sight_session *session = calloc(1, sizeof *session + count * sizeof(VALUE));
    if (!session) {
        sight_fail_memory(err);
        return NULL;
    }
    session->id = ++last_id;
    session->options = *options;
    session->introduced = SIGHT_SET(uint32_t);
    session->threads = NIL_P(threads) ? NULL : (VALUE *)(session + 1);
    for (; session->thread_count < count; session->thread_count++)
        session->threads[session->thread_count] = RARRAY_AREF(threads, (long)session->thread_count);
    if (sight_appender_adopt(&session->file, fd, path, err))
        return session;
    free(session);
    return NULL;
}

void sight_session_destroy(struct sight_session *session)
{
    sight_writer_destroy(session->writer);
    sight_appender_close(&session->file);
    sight_table_deinit(&session->introduced);
    free(session);
}

struct sight_session *sight_sessions_first(void)
{
    return sessions;
}

struct sight_session *sight_session_find(uint64_t id)
{
    struct sight_session *session = sessions;
    while (session && session->id != id)
        session = session->next;
    return session;
}

struct sight_session *sight_session_in_role(enum sight_role role)
{
    struct sight_session *session = sessions;
    while (session && session->role != role)
        session = session->next;
    return session;
}

void sight_sessions_add(struct sight_session *session)
{
    // One session's budget is no other's.
    sight_shared.thrifty_interval_ns = 0;
    session->next = sessions;
    sessions = session;
}

void sight_sessions_remove(struct sight_session *session)
{
    struct sight_session **link = &sessions;
    while (*link != session)
        link = &(*link)->next;
    *link = session->next;
    if (session->role == SIGHT_ROLE_PERIODS && session->started_ns)
        sight_periods_end(session);
    else if (session->role == SIGHT_ROLE_BACKLOG)
        sight_backlog_end();
}

void sight_sessions_mark(void)
{
    for (const struct sight_session *session = sessions; session; session = session->next) {
        for (size_t i = 0; i < session->thread_count; i++)
            rb_gc_mark(session->threads[i]);
    }
}

bool sight_sessions_merge_options(struct sight_options *merged)
{
    *merged = (struct sight_options){ 0 };
    for (const struct sight_session *session = sessions; session; session = session->next) {
        if (!session->failure.code)
            sight_options_merge(merged, &session->options);
    }
    return merged->rate_hz != 0;
}

void sight_session_drop_stream(struct sight_session *session)
{
    sight_writer_destroy(session->writer);
    session->writer = NULL;
}

void sight_session_give_up(struct sight_session *session)
{
    sight_session_drop_stream(session);
    if (session->failure_told)
        return;
    struct sight_buffer line = { 0 };
    sight_buffer_printf(&line, "rbsight: the recording %s, and the program goes on: ",
                        session->role == SIGHT_ROLE_PERIODS ? "pauses until it can be written again"
                                                            : "stops here");
    sight_text_printable(&line, session->failure.message);
    sight_buffer_byte(&line, '\n');
    // If stderr is gone too, unsubscribing still tells.
    ssize_t written = write(STDERR_FILENO, line.bytes, line.size);
    (void)written;
    sight_buffer_deinit(&line);
}

static uint64_t timeval_ns(struct timeval time)
{
    return (uint64_t)time.tv_sec * SIGHT_SECOND + (uint64_t)time.tv_usec * SIGHT_US;
}

static void write_usage(struct sight_session *session, bool counts)
{
    // The process's CPU clock moves only once a tick while a CPU timer is armed.
    struct rusage process;
    getrusage(RUSAGE_SELF, &process);
    struct sight_usage total = sight_ledger_usage();
    total.cpu_ns = timeval_ns(process.ru_utime) + timeval_ns(process.ru_stime);
    total.overhead_cpu_ns = sight_collector_overhead_ns();
    struct sight_usage *written = &session->written_usage;
    if (counts)
        sight_writer_usage(session->writer, &(struct sight_usage){
                                                .cpu_ns = SIGHT_EXCESS(total.cpu_ns, written->cpu_ns),
                                                .overhead_cpu_ns = SIGHT_EXCESS(total.overhead_cpu_ns,
                                                                                written->overhead_cpu_ns),
                                                .ticks = total.ticks - written->ticks,
                                                .tick_span_ns = total.tick_span_ns - written->tick_span_ns,
                                            });
    *written = total;

    const struct {
        const char *reason;
        uint64_t total;
    } losses[SIGHT_COUNT(session->written_losses)] = {
        { "buffer full", sight_shared.lost_to_full_ring },
        { "stack changed while it was read", sight_shared.lost_to_doubt },
        { "thread could not be followed", sight_shared.lost_threads },
    };
    for (size_t i = 0; i < SIGHT_COUNT(losses); i++) {
        if (counts)
            sight_writer_loss(session->writer, losses[i].reason,
                              losses[i].total - session->written_losses[i]);
        session->written_losses[i] = losses[i].total;
    }
}

static void write_title(struct sight_session *session)
{
    char title[1024];
    sight_process_title(getpid(), title, sizeof title);
    uint64_t hash = sight_hash(title, strlen(title));
    if (hash != session->title_hash)
        sight_writer_property(session->writer, SIGHT_PROPERTY_TITLE, title);
    session->title_hash = hash;
}

static void write_properties(struct sight_session *session)
{
    char text[4096];
    sight_writer_property(session->writer, SIGHT_PROPERTY_RUBY, ruby_version);
    sight_writer_property(session->writer, SIGHT_PROPERTY_ENGINE,
                          sight_shared.uses_signals ? "signals" : "safepoints");
    snprintf(text, sizeof text, "%u", session->options.rate_hz);
    sight_writer_property(session->writer, SIGHT_PROPERTY_RATE, text);
    sight_options_describe(&session->options, text, sizeof text);
    sight_writer_property(session->writer, SIGHT_PROPERTY_FEATURES, text);
    if (getcwd(text, sizeof text))
        sight_writer_property(session->writer, SIGHT_PROPERTY_DIRECTORY, text);
    if (session->role == SIGHT_ROLE_PERIODS)
        sight_periods_write_properties(session);
    session->title_hash = 0;
}

static bool wants_features(const struct sight_session *session, unsigned needed)
{
    return session->writer && (!needed || session->options.features & needed);
}

static bool wants_thread(const struct sight_session *session, const struct sight_ruby_thread *thread)
{
    bool wanted = !thread || !session->threads;
    for (size_t i = 0; !wanted && i < session->thread_count; i++)
        wanted = session->threads[i] == thread->object;
    return wanted && session->writer;
}

static struct sight_process_info own_process(void)
{
    static struct sight_process_info process;
    if (process.pid != (uint64_t)getpid())
        process = (struct sight_process_info){ (uint64_t)getpid(), sight_process_birth(getpid()),
                                               sight_now_ns(), 0 };
    return process;
}

void sight_session_begin_window(struct sight_session *session, uint64_t now_ns)
{
    session->window_ns = now_ns;
    session->window_bytes = 0;
    write_usage(session, false);
    sight_session_begin_stream(session);
}

void sight_session_begin(struct sight_session *session, uint64_t now_ns)
{
    if (session->failure.code)
        return;
    session->started_ns = now_ns;
    if ((session->role == SIGHT_ROLE_PERIODS && !sight_periods_begin(session, now_ns, &session->failure)) ||
        (session->role == SIGHT_ROLE_BACKLOG && !sight_backlog_begin(&session->failure)))
        sight_session_give_up(session);
    sight_session_begin_window(session, now_ns);
}

void sight_session_begin_stream(struct sight_session *session)
{
    if (session->failure.code)
        return;
    struct sight_process_info process = own_process();
    process.started_ns = session->window_ns;
    sight_writer_destroy(session->writer);
    sight_table_clear(&session->introduced);
    session->writer = sight_writer_create(&sight_stacks_catalog, &process);
    if (!session->writer) {
        sight_fail_memory(&session->failure);
        sight_session_give_up(session);
        return;
    }
    write_properties(session);
    for (size_t i = 0; i < note_count; i++) {
        if (wants_features(session, notes[i].needed))
            sight_writer_note(session->writer, notes[i].text);
    }
    SIGHT_EACH_THREAD (thread) {
        if (thread->log && wants_thread(session, thread))
            sight_writer_thread(session->writer, &thread->log->info);
    }
}

void sight_session_flush(struct sight_session *session, uint64_t now_ns, bool last)
{
    static struct sight_buffer chunks;
    if (!session->writer)
        return;
    write_title(session);
    write_usage(session, true);
    if (last)
        sight_writer_end(session->writer);
    if (!sight_writer_flush(session->writer, now_ns, &chunks) ||
        sight_catalog_failed(&sight_stacks_catalog)) {
        sight_buffer_deinit(&chunks);
        sight_fail_memory(&session->failure);
    } else {
        session->window_bytes += chunks.size;
        if (sight_appender_write(&session->file, &chunks, &session->failure))
            return;
    }
    sight_session_give_up(session);
}

void sight_sessions_write(const struct sight_ruby_thread *thread, struct sight_event *event, unsigned needed,
                          unsigned avoided)
{
    event->thread = thread ? thread->serial : 0;
    for (struct sight_session *session = sessions; session; session = session->next) {
        if (!wants_features(session, needed) || session->options.features & avoided ||
            !wants_thread(session, thread))
            continue;
        if (session->role == SIGHT_ROLE_BACKLOG)
            sight_backlog_add(event);
        else
            sight_writer_event(session->writer, event);
    }
}

void sight_sessions_describe(const struct sight_ruby_thread *thread, const struct sight_thread_info *info)
{
    for (struct sight_session *session = sessions; session; session = session->next) {
        if (wants_thread(session, thread) ||
            (session->writer && sight_table_find(&session->introduced, &thread->serial)))
            sight_writer_thread(session->writer, info);
    }
}

void sight_sessions_introduce(const struct sight_ruby_thread *thread, const struct sight_ruby_thread *cause,
                              const struct sight_thread_info *info)
{
    for (struct sight_session *session = sessions; session; session = session->next) {
        if (wants_thread(session, thread) && !wants_thread(session, cause) &&
            !sight_table_find(&session->introduced, &cause->serial) &&
            sight_table_intern(&session->introduced, &cause->serial))
            sight_writer_thread(session->writer, info);
    }
}

void sight_sessions_note(const char *note, unsigned needed)
{
    for (size_t i = 0; i < note_count; i++) {
        if (notes[i].text == note)
            return;
    }
    if (note_count < SIGHT_COUNT(notes))
        notes[note_count++] = (struct note){ note, needed };
    for (struct sight_session *session = sessions; session; session = session->next) {
        if (wants_features(session, needed))
            sight_writer_note(session->writer, note);
    }
}

void sight_sessions_forget_notes(void)
{
    note_count = 0;
}
