#include "collector/thread_log.h"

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
    log->spells_until_ns = log->polled_ns = log->inspected_ns = thread->started_ns;
    log->polled_phase = thread->phase == SIGHT_PHASE_HOLDING ? SIGHT_PHASE_HOLDING : SIGHT_PHASE_RELEASED;
    return thread->log = log;
}

void sight_account_close(struct sight_ruby_thread *thread)
{
    if (thread->log)
        sight_path_deinit(&thread->log->path);
    free(thread->log);
    thread->log = NULL;
}

static void read_identity(struct sight_ruby_thread *thread, struct sight_thread_log *log)
{
    struct sight_vm *vm = sight_stacks_vm();
    struct sight_vm_thread seen;
    if (!vm || !thread->object || !sight_vm_read_thread(vm, thread->address, &seen))
        return;
    char name[sizeof log->name];
    sight_vm_thread_name(vm, &seen, name, sizeof name);
    if (strcmp(name, log->name) == 0 && seen.main == log->info.main && seen.ractor_id == log->info.ractor)
        return;
    memcpy(log->name, name, sizeof name);
    log->info.main = seen.main;
    log->info.ractor = seen.ractor_id;
    if (seen.ractor_id)
        sight_vm_ractor_name(vm, seen.ractor, log->ractor_name, sizeof log->ractor_name);
    log->described = false;
}

// A thread that has ended without a sample can still be called after its block.
static void read_origin(struct sight_ruby_thread *thread, struct sight_thread_log *log)
{
    struct sight_vm *vm = sight_stacks_vm();
    struct sight_vm_thread seen;
    char path[1024];
    struct sight_function origin = { .kind = SIGHT_FRAME_RUBY };
    if (!vm || !thread->object || log->name[0] || log->path.stacks.capacity ||
        !sight_vm_read_thread(vm, thread->address, &seen) ||
        !sight_vm_thread_origin(vm, &seen, path, sizeof path, &origin.first_line))
        return;
    origin.name = sight_intern_string(&sight_stacks_catalog, "<block>");
    origin.file = sight_intern_string(&sight_stacks_catalog, path);
    log->info.origin = sight_intern_function(&sight_stacks_catalog, origin);
}

void sight_account_describe(struct sight_ruby_thread *thread, bool thoroughly)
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
    if (thoroughly || active || log->checks < YOUNG_CHECKS || log->checks % SLEEPER_CHECKS == 0)
        read_identity(thread, log);
    log->checks++;
    log->releases_at_check = thread->releases;

    struct sight_carrier *carrier = thread->carrier;
    if (carrier && !log->info.tid) {
        log->info.tid = (uint32_t)carrier->tid;
        log->described = false;
    }
    if (thread->phase == SIGHT_PHASE_ENDED) {
        read_origin(thread, log);
        log->info.ended_ns = thread->ended_ns;
        log->described = false;
    }
    if (!log->described)
        sight_sessions_describe(thread, &log->info);
    log->described = true;
}

void sight_account_carry(struct sight_thread_log *log)
{
    log->info.origin = 0;
    sight_path_carry(&log->path);
    for (size_t i = 0; i < SIGHT_PLACES; i++)
        sight_stacks_carry(&log->places[i]);
}
