#include "attach/stream.h"

#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "os/task.h"

enum {
    STACKS_MAX = 1 << 19,
    FRAMES_MAX = 1 << 17,
    STRINGS_MAX = 1 << 16,
};

static void write_property(struct sight_stream *stream, const char *key, const char *value)
{
    if (value && value[0])
        sight_writer_property(stream->writer, key, value);
}

static bool begin(struct sight_stream *stream)
{
    stream->generation++;
    if (!sight_catalog_init(&stream->catalog) ||
        !(stream->writer = sight_writer_create(&stream->catalog, &stream->process)))
        return false;
    char text[PATH_MAX];
    write_property(stream, SIGHT_PROPERTY_TITLE, stream->title);
    write_property(stream, SIGHT_PROPERTY_RUBY, sight_vm_version(stream->target->vm));
    write_property(stream, SIGHT_PROPERTY_ENGINE, stream->engine);
    write_property(stream, SIGHT_PROPERTY_FEATURES, stream->features);
    snprintf(text, sizeof text, "%u", stream->rate_hz);
    write_property(stream, SIGHT_PROPERTY_RATE, text);
    sight_process_link(stream->target->pid, "cwd", text, sizeof text);
    write_property(stream, SIGHT_PROPERTY_DIRECTORY, text);
    sight_process_container(stream->target->pid, text);
    write_property(stream, SIGHT_PROPERTY_CONTAINER, text);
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
    uint64_t cpu_ns = sight_process_cpu_ns(target->pid);
    *stream = (struct sight_stream){
        .target = target,
        .process = { (uint64_t)target->pid, target->program.birth, .image = now_ns, .started_ns = now_ns },
        .engine = engine,
        .features = features,
        .rate_hz = rate_hz,
        .cpu_ns = cpu_ns,
        .flushed_cpu_ns = cpu_ns,
    };
    sight_process_title(target->pid, stream->title, sizeof stream->title);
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
    sight_target_destroy(stream->target);
    free(stream);
}

void sight_stream_thread(struct sight_stream *stream, struct sight_roster_thread *thread)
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
    char title[sizeof stream->title];
    sight_process_title(pid, title, sizeof title);
    uint64_t cpu_ns = sight_process_cpu_ns(pid);
    uint64_t rss_bytes = sight_process_rss_bytes(pid);
    // Otherwise these may be another program's.
    if (!rss_bytes || !sight_target_check(stream->target, NULL))
        return;
    stream->cpu_ns = SIGHT_MAX(stream->cpu_ns, cpu_ns);
    if (title[0] && strcmp(title, stream->title) != 0) {
        memcpy(stream->title, title, sizeof title);
        write_property(stream, SIGHT_PROPERTY_TITLE, title);
    }
    sight_writer_event(stream->writer, &(struct sight_event){
                                           .kind = SIGHT_EVENT_COUNTER,
                                           .time_ns = now_ns,
                                           .name = sight_intern_string(&stream->catalog, SIGHT_COUNTER_RSS),
                                           .weight = rss_bytes,
                                       });
}

bool sight_stream_flush(struct sight_stream *stream, uint64_t now_ns, struct sight_buffer *out)
{
    read_process(stream, now_ns);
    stream->usage.cpu_ns = stream->cpu_ns - stream->flushed_cpu_ns;
    stream->flushed_cpu_ns = stream->cpu_ns;
    sight_writer_usage(stream->writer, &stream->usage);
    stream->usage = (struct sight_usage){ 0 };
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
