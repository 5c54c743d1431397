#include "attach/target.h"

#include <errno.h>
#include <string.h>

#include "attach/vm_search.h"
#include "base/clock.h"
#include "os/library.h"
#include "os/task.h"

enum {
    STARTING_MS = 2000, // a younger process may still be on its way to Ruby
    RETRY_MS = 10,
    DESCENDANTS_TRIED = 16,
    TITLE_TRIES = 100,
};

bool sight_target_check(const struct sight_target *target, struct sight_error *err)
{
    enum sight_fate fate = target->core ? SIGHT_FATE_RUNNING : sight_program_fate(&target->program);
    if (fate == SIGHT_FATE_RUNNING)
        return true;
    if (fate == SIGHT_FATE_ENDED)
        return sight_fail(err, SIGHT_NOT_FOUND, "process %d has exited", target->pid);
    char title[128];
    sight_process_title(target->pid, title, sizeof title);
    // The kernel replaces the memory first, and fills in the command line a moment later.
    for (int tries = 0; err && !title[0] && tries < TITLE_TRIES; tries++) {
        sight_sleep_ns(SIGHT_MS);
        sight_process_title(target->pid, title, sizeof title);
    }
    return sight_fail(err, SIGHT_NOT_FOUND, "process %d has replaced itself by exec: %s", target->pid, title);
}

static bool open_memory(struct sight_target *target, struct sight_error *err)
{
    if (!sight_mappings_read(target->mappings, target->pid, err))
        return err->code == SIGHT_DENIED ? sight_process_fail_denied(target->pid, EACCES, err) : false;
    SIGHT_EACH (mapping, &target->mappings->list) {
        char byte;
        if (!mapping->readable)
            continue;
        int cause = sight_memory_read(target->memory, mapping->start, &byte, 1)
                        ? 0
                        : target->process_memory.last_errno;
        return cause == EPERM || cause == ENOSYS ? sight_process_fail_denied(target->pid, cause, err) : true;
    }
    return true;
}

static bool open_process(struct sight_target *target, const char *forced_version, struct sight_error *err)
{
    if (!open_memory(target, err))
        return false;
    if (sight_target_find_vm(target, forced_version, err))
        return true;
    if (!target->image_path[0]) {
        char title[128];
        sight_process_title(target->pid, title, sizeof title);
        sight_fail(err, SIGHT_NOT_FOUND, "process %d is not a Ruby: %s", target->pid,
                   title[0] ? title : "it has no command line");
        sight_advise(err, "`pgrep -af ruby` lists candidates. JRuby and TruffleRuby cannot be read.");
    }
    return false;
}

static struct sight_target *finish(struct sight_target *target, bool opened)
{
    if (!opened) {
        sight_target_destroy(target);
        return NULL;
    }
    sight_vm_on_library(target->vm, sight_library_of, target->mappings);
    return target;
}

struct sight_target *sight_target_attach(pid_t pid, const char *forced_version, struct sight_error *err)
{
    struct sight_process_facts facts;
    if (!sight_process_facts(pid, &facts)) {
        sight_fail(err, SIGHT_NOT_FOUND, "no such process: %d", pid);
        sight_advise(err,
                     "`pgrep -af ruby` lists candidates. A container has pids of its own: use the pid as "
                     "seen from where rbsight runs.");
        return NULL;
    }
    struct sight_target *target = sight_allocate(sizeof *target, err);
    if (!target)
        return NULL;
    target->pid = facts.pid;
    target->memory = &target->cache.memory;
    target->mappings = &target->process_mappings;
    sight_process_memory_init(&target->process_memory, target->pid);
    sight_memory_cache_init(&target->cache, &target->process_memory.memory);
    sight_program_init(&target->program, target->pid);
    struct sight_error cause = { 0 };
    bool opened = open_process(target, forced_version, &cause);
    // Whatever went wrong, an exit or an exec in the middle of it is the better explanation.
    if (!sight_target_check(target, err))
        return finish(target, false);
    if (!opened && err)
        *err = cause;
    return finish(target, opened);
}

static void advise_descendant(pid_t pid, struct sight_error *err)
{
    struct sight_births births = { 0 };
    sight_births_update(&births);
    sight_pids family = { 0 };
    bool go_on = SIGHT_PUSH(&family, pid);
    for (size_t i = 0; go_on && i < family.count; i++) {
        SIGHT_EACH (child, &births.found) {
            if (!go_on || child->parent != family.items[i])
                continue;
            struct sight_target *ruby = sight_target_attach(child->pid, NULL, NULL);
            if (ruby)
                sight_advise(err, "Its descendant %d is one: use -p %d, or `rbsight record -s`.", ruby->pid,
                             ruby->pid);
            go_on = !ruby && family.count < DESCENDANTS_TRIED && SIGHT_PUSH(&family, child->pid);
            sight_target_destroy(ruby);
        }
    }
    SIGHT_FREE(&family);
    sight_births_deinit(&births);
}

struct sight_target *sight_target_await(pid_t pid, const char *forced_version, struct sight_error *err)
{
    for (;;) {
        struct sight_target *target = sight_target_attach(pid, forced_version, err);
        struct sight_process_facts facts;
        if (target || err->code != SIGHT_NOT_FOUND || !sight_process_facts(pid, &facts) || facts.ended)
            return target;
        if (sight_process_age_ns(pid) > STARTING_MS * SIGHT_MS) {
            advise_descendant(pid, err);
            return NULL;
        }
        sight_sleep_ns(RETRY_MS * SIGHT_MS);
    }
}

static const char *missing_file(const struct sight_core *core)
{
    SIGHT_EACH (mapping, &core->mappings.list) {
        char byte;
        const char *name = strrchr(mapping->path, '/');
        if (name && strstr(name, "ruby") && mapping->executable &&
            !sight_memory_read((struct sight_memory *)&core->memory, mapping->end - 1, &byte, 1) &&
            !sight_memory_read((struct sight_memory *)&core->memory, mapping->start + 4096, &byte, 1))
            return mapping->path;
    }
    return NULL;
}

static bool open_core(struct sight_target *target, const char *path, const char *forced_version,
                      struct sight_error *err)
{
    struct sight_core *core = target->core;
    if (!sight_core_open(core, path, err))
        return false;
    target->pid = core->pid;
    target->memory = &core->memory;
    target->mappings = &core->mappings;
    if (sight_target_find_vm(target, forced_version, err))
        return true;
    const char *missing = missing_file(core);
    if (core->missing_bytes && err->code != SIGHT_USAGE) {
        sight_fail(err, SIGHT_INVALID,
                   "%s was cut short: its last %llu bytes are missing, and Ruby's VM with them", path,
                   (unsigned long long)core->missing_bytes);
        sight_advise(err, "Check `ulimit -c` and the free disk space, and copy or make the core again.");
    } else if (missing) {
        sight_fail(err, SIGHT_NOT_FOUND, "%s needs %s, which is missing here or has changed since", path,
                   missing);
        sight_advise(err, "Read the core on the machine or in the container image that it came from.");
    } else if (!target->image_path[0]) {
        sight_fail(err, SIGHT_NOT_FOUND, "%s is not the core of a Ruby: %s", path, core->title);
    }
    return false;
}

struct sight_target *sight_target_open_core(const char *path, const char *forced_version,
                                            struct sight_error *err)
{
    struct sight_target *target = calloc(1, sizeof *target);
    struct sight_core *core = calloc(1, sizeof *core);
    if (!target || !core) {
        free(target);
        free(core);
        sight_fail_memory(err);
        return NULL;
    }
    target->core = core;
    target->program.memory_fd = -1;
    return finish(target, open_core(target, path, forced_version, err));
}

void sight_target_destroy(struct sight_target *target)
{
    if (!target)
        return;
    sight_vm_destroy(target->vm);
    if (target->core)
        sight_core_close(target->core);
    free(target->core);
    sight_mappings_deinit(&target->process_mappings);
    sight_memory_cache_deinit(&target->cache);
    sight_program_deinit(&target->program);
    free(target);
}
