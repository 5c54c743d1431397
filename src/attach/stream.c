#include "attach/stream.h"

#include "base/clock.h"
#include "os/task.h"

enum {
    STACKS_MAX = 1 << 19,
    FRAMES_MAX = 1 << 17,
    STRINGS_MAX = 1 << 16,
};

static bool begin(struct sight_stream *stream)
{
    stream->generation++;
    if (!sight_catalog_init(&stream->catalog) ||
        !(stream->writer = sight_writer_create(&stream->catalog, &stream->process)))
        return false;
    sight_process_log_begin(&stream->log, stream->writer);
    char container[65];
    sight_process_container(stream->target->pid, container);
    if (container[0])
        sight_writer_property(stream->writer, SIGHT_PROPERTY_CONTAINER, container);
    return true;
}

struct sight_stream *sight_stream_create(struct sight_target *target, const char *engine, uint32_t rate_hz,
                                         const char *features)
{
    struct sight_stream *stream = malloc(sizeof *stream);
    if (!stream) {
        sight_target_destroy(target);
        return NULL;
    }
    uint64_t now_ns = sight_now_ns();
    struct sight_usage usage = { .cpu_ns = sight_process_cpu_ns(target->pid) };
    *stream = (struct sight_stream){
        .target = target,
        .process = { (uint64_t)target->pid, target->program.birth, .image = now_ns, .started_ns = now_ns },
        .usage = usage,
        .log = { target->pid, sight_vm_version(target->vm), engine, features, rate_hz, .counted = usage },
        .rss = { .pid = target->pid },
    };
    sight_peak_watch_init(&stream->peak, target->pid);
    sight_process_title(target->pid, stream->log.title, sizeof stream->log.title);
    if (begin(stream))
        return stream;
    sight_stream_destroy(stream);
    return NULL;
}

void sight_stream_destroy(struct sight_stream *stream)
{
    if (!stream)
        return;
    sight_writer_destroy(stream->writer);
    sight_catalog_deinit(&stream->catalog);
    sight_peak_watch_deinit(&stream->peak);
    sight_target_destroy(stream->target);
    free(stream);
}

void sight_stream_thread(struct sight_stream *stream, struct sight_known_thread *thread)
{
    if (thread->written_into == stream->generation)
        return;
    thread->written_into = stream->generation;
    sight_writer_thread(stream->writer, &(struct sight_thread_info){
                                            .serial = thread->serial,
                                            .tid = (uint32_t)thread->tid,
                                            .ractor = thread->vm.ractor_id,
                                            .main = thread->vm.main,
                                            .started_ns = thread->started_ns,
                                            .ended_ns = thread->ended_ns,
                                            .name = thread->name,
                                            .ractor_name = thread->ractor_name,
                                        });
}

static void read_process(struct sight_stream *stream, uint64_t now_ns)
{
    pid_t pid = stream->target->pid;
    char title[SIGHT_TITLE_BYTES];
    sight_process_title(pid, title, sizeof title);
    uint64_t cpu_ns = sight_process_cpu_ns(pid);
    struct sight_event counters[SIGHT_RSS_EVENTS_MAX];
    size_t count = sight_rss_gauge_read(&stream->rss, &stream->catalog, now_ns, counters);
    // Otherwise these may be another program's.
    if (!count || !sight_target_check(stream->target, NULL))
        return;
    stream->usage.cpu_ns = SIGHT_MAX(stream->usage.cpu_ns, cpu_ns);
    sight_process_log_title(&stream->log, stream->writer, title);
    for (size_t i = 0; i < count; i++)
        sight_writer_event(stream->writer, &counters[i]);
}

void sight_stream_note_peak(struct sight_stream *stream, uint64_t now_ns)
{
    uint64_t peak_bytes = sight_peak_watch_read(&stream->peak, stream->usage.cpu_ns);
    struct sight_event peak;
    if (sight_rss_gauge_raise_peak(&stream->rss, &stream->catalog, now_ns, peak_bytes, &peak) &&
        sight_target_check(stream->target, NULL))
        sight_writer_event(stream->writer, &peak);
}

bool sight_stream_flush(struct sight_stream *stream, uint64_t now_ns, struct sight_buffer *out)
{
    read_process(stream, now_ns);
    sight_process_log_usage(&stream->log, stream->writer, &stream->usage);
    return sight_writer_flush(stream->writer, now_ns, out) && !sight_catalog_failed(&stream->catalog);
}

bool sight_stream_is_full(const struct sight_stream *stream)
{
    const struct sight_catalog *catalog = &stream->catalog;
    return catalog->stacks.last > STACKS_MAX || catalog->frames.last > FRAMES_MAX ||
           catalog->labels.last > FRAMES_MAX || catalog->strings.last > STRINGS_MAX;
}

bool sight_stream_restart(struct sight_stream *stream, uint64_t now_ns)
{
    stream->process.started_ns = now_ns;
    sight_writer_destroy(stream->writer);
    stream->writer = NULL;
    sight_catalog_deinit(&stream->catalog);
    sight_vm_forget(stream->target->vm);
    return begin(stream);
}
