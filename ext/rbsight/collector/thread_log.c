#include "collector/thread_log.h"

#include "capture/given_names.h"
#include "collector/sessions.h"

struct sight_thread_log *sight_thread_log_of(struct sight_ruby_thread *thread)
{
    if (thread->log)
        return thread->log;
    struct sight_thread_log *log = calloc(1, sizeof *log);
    if (!log)
        return NULL;
    log->info = (struct sight_thread_info){
        .serial = thread->serial,
        .started_ns = thread->started_ns,
        .name = log->name,
        .ractor_name = log->ractor_name,
    };
    log->sampled_ns = log->spells_until_ns = log->polled.until_ns = log->polled.inspected_ns =
        thread->started_ns;
    log->polled.phase = thread->phase == SIGHT_PHASE_HOLDING ? SIGHT_PHASE_HOLDING : SIGHT_PHASE_RELEASED;
    return thread->log = log;
}

void sight_thread_log_close(struct sight_ruby_thread *thread)
{
    if (!thread->log)
        return;
    sight_last_stack_deinit(&thread->log->stack);
    SIGHT_FREE(&thread->log->first_samples);
    free(thread->log);
    thread->log = NULL;
}

static bool take_given_identity(struct sight_ruby_thread *thread, struct sight_thread_log *log)
{
    char name[SIGHT_THREAD_NAME_BYTES];
    if (!sight_given_name_get(thread, name))
        return false;
    bool main = thread->object == sight_shared.main_thread;
    uint32_t ractor = (uint32_t)(thread->ractor ? thread->ractor + 1 : 0);
    log->described &= strcmp(name, log->name) == 0 && main == log->info.main && ractor == log->info.ractor;
    memcpy(log->name, name, sizeof name);
    log->info.main = main;
    log->info.ractor = ractor;
    return true;
}

// A GC may let go of a thread that has ended while it is read. False then, and it is to be read again.
static bool read_identity(struct sight_collector *collector, struct sight_ruby_thread *thread,
                          struct sight_thread_log *log)
{
    struct sight_vm *vm = collector->names->vm;
    struct sight_vm_thread seen;
    uintptr_t address = thread->address;
    if (!vm)
        return take_given_identity(thread, log);
    if (!thread->object || !sight_vm_read_thread(vm, address, &seen))
        return address == thread->address;
    char name[sizeof log->name];
    sight_vm_thread_name(vm, &seen, name, sizeof name);
    if (address != thread->address)
        return false;
    if (strcmp(name, log->name) == 0 && seen.main == log->info.main && seen.ractor_id == log->info.ractor)
        return true;
    memcpy(log->name, name, sizeof name);
    log->info.main = seen.main;
    log->info.ractor = seen.ractor_id;
    if (seen.ractor_id)
        sight_vm_ractor_name(vm, seen.ractor, log->ractor_name, sizeof log->ractor_name);
    log->described = false;
    return true;
}

// A thread that has ended without a sample can still be called after its block.
static void read_origin(struct sight_collector *collector, struct sight_ruby_thread *thread,
                        struct sight_thread_log *log)
{
    struct sight_vm *vm = collector->names->vm;
    struct sight_vm_thread seen;
    char path[1024];
    struct sight_function origin = { .kind = SIGHT_FRAME_RUBY };
    if (!vm || !thread->object || log->name[0] || log->stack.raw.frames.capacity ||
        !sight_vm_read_thread(vm, thread->address, &seen) ||
        !sight_vm_thread_origin(vm, &seen, path, sizeof path, &origin.first_line) ||
        seen.address != thread->address)
        return;
    origin.name = sight_intern_string(&collector->names->catalog, "<block>");
    origin.file = sight_intern_string(&collector->names->catalog, path);
    log->info.origin = sight_intern_function(&collector->names->catalog, origin);
}

void sight_thread_log_describe(struct sight_collector *collector, struct sight_ruby_thread *thread,
                               bool thoroughly)
{
    // Names are mostly given at a thread's start or by the thread itself, so a sleeper's is seldom read.
    enum {
        YOUNG_CHECKS = 2,
        SLEEPER_CHECKS = 16
    };
    struct sight_thread_log *log = sight_thread_log_of(thread);
    if (!log)
        return;
    bool active = thread->phase != SIGHT_PHASE_RELEASED || thread->releases != log->releases_at_check;
    bool due = thoroughly || active || log->checks < YOUNG_CHECKS || log->checks % SLEEPER_CHECKS == 0;
    if (due && !read_identity(collector, thread, log))
        read_identity(collector, thread, log);
    log->checks++;
    log->releases_at_check = thread->releases;

    struct sight_carrier *carrier = thread->carrier;
    if (carrier && !log->info.tid) {
        log->info.tid = (uint32_t)carrier->tid;
        log->described = false;
    }
    if (thread->phase == SIGHT_PHASE_ENDED) {
        read_origin(collector, thread, log);
        log->info.ended_ns = thread->ended_ns;
        log->described = false;
    }
    if (!log->described)
        sight_sessions_describe(collector, thread, &log->info);
    log->described = true;
}

struct sight_event sight_time_event(struct sight_collector *collector, enum sight_activity activity,
                                    uint64_t until_ns, uint64_t duration_ns, struct sight_place place)
{
    struct sight_named_stack ids = sight_place_ids(collector->names, &place);
    return (struct sight_event){
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)activity,
        .time_ns = until_ns - duration_ns,
        .duration_ns = duration_ns,
        .stack = ids.stack,
        .labels = ids.labels,
    };
}

void sight_write_time(struct sight_collector *collector, const struct sight_ruby_thread *thread,
                      enum sight_activity activity, uint64_t until_ns, uint64_t duration_ns,
                      struct sight_place place)
{
    if (!duration_ns)
        return;
    struct sight_event event = sight_time_event(collector, activity, until_ns, duration_ns, place);
    sight_sessions_write(collector, thread, &event, 0, 0);
}
