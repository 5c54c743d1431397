#include "attach/poll/snapshot.h"

#include <stdio.h>

#include "attach/poll/observer.h"
#include "base/clock.h"
#include "os/task.h"

enum {
    LOOKS_MAX = 16,
    PAUSE_BETWEEN_LOOKS_US = 1500,
};

// The threads of a chain of locks were read one after the other. It is real only if none has run since.
static bool is_doubtful_link(struct sight_observer *observer, const struct sight_observed *thread)
{
    return thread->lock && thread->cause && thread->cause->lock && thread->task &&
           sight_task_monitor_arrivals(&observer->monitor, thread->task) != thread->task->arrivals;
}

static bool is_settled(struct sight_observer *observer)
{
    bool settled = true;
    SIGHT_EACH (entry, &observer->table.threads) {
        struct sight_observed *thread = sight_observed(*entry);
        if (is_doubtful_link(observer, thread))
            thread->cause = NULL;
        settled &= !thread->unreadable && !thread->partial && (!thread->lock || thread->cause);
    }
    return settled;
}

static bool look(struct sight_observer *observer, struct sight_error *err)
{
    struct sight_target *target = observer->target;
    for (int looks = 1;; looks++) {
        bool seen = sight_observer_look(observer, sight_now_ns(), err);
        if (!sight_target_check(target, err))
            return false;
        if (seen ? is_settled(observer) : err->code != SIGHT_INVALID)
            return seen;
        if (target->core || looks == LOOKS_MAX)
            return seen;
        sight_sleep_ns(PAUSE_BETWEEN_LOOKS_US * SIGHT_US);
        sight_observer_wake_all(observer);
    }
}

static sight_id add_process(const struct sight_target *target, struct sight_profile *profile)
{
    sight_id id = sight_profile_add_process(profile, (uint64_t)target->pid, target->program.birth);
    if (!id)
        return 0;
    char title[256];
    if (target->core)
        snprintf(title, sizeof title, "%s", target->core->title);
    else
        sight_process_title(target->pid, title, sizeof title);
    struct sight_catalog *catalog = &profile->catalog;
    struct sight_process *process = sight_process_at(profile, id);
    process->properties = sight_intern_label_text(catalog, 0, SIGHT_PROPERTY_TITLE, title);
    process->properties = sight_intern_label_text(catalog, process->properties, SIGHT_PROPERTY_RUBY,
                                                  sight_vm_version(target->vm));
    process->started_ns = sight_clock_ns(CLOCK_REALTIME);
    process->ended_ns = process->started_ns + 1;
    process->finished = true;
    return id;
}

static bool add_thread(struct sight_profile *profile, sight_id process, const struct sight_observed *seen)
{
    const struct sight_known_thread *known = &seen->known;
    struct sight_event event = sight_observed_event(seen);
    event.process = process;
    event.time_ns = sight_process_at(profile, process)->started_ns;
    event.duration_ns = event.samples = 1;
    event.thread = sight_profile_add_thread(profile, process, 0, known->serial);
    if (event.cause_thread)
        event.cause_thread = sight_profile_add_thread(profile, process, 0, event.cause_thread);
    if (seen->unreadable)
        event.stack = sight_intern_stack(&profile->catalog, 0,
                                         sight_intern_marker(&profile->catalog, SIGHT_MARKER_UNKNOWN));
    else if (seen->torn)
        event.stack = sight_intern_stack(&profile->catalog, event.stack,
                                         sight_intern_marker(&profile->catalog, SIGHT_MARKER_GAP));
    if (!event.thread)
        return false;
    struct sight_thread *thread = sight_thread_at(profile, event.thread);
    thread->name = sight_intern_string(&profile->catalog, known->name);
    thread->ractor = known->vm.ractor_id;
    thread->ractor_name = sight_intern_string(&profile->catalog, known->ractor_name);
    thread->tid = seen->task ? (uint32_t)seen->task->tid : known->vm.tid;
    thread->main = known->vm.main;
    return SIGHT_PUSH(&profile->events, event);
}

static bool fill(const struct sight_observer *observer, struct sight_profile *profile,
                 struct sight_error *err)
{
    const struct sight_core *core = observer->target->core;
    sight_id process = add_process(observer->target, profile);
    bool ok = process;
    SIGHT_EACH (thread, &observer->table.threads)
        ok = ok && add_thread(profile, process, sight_observed(*thread));
    if (core && core->missing_bytes)
        sight_profile_add_note(profile,
                               "The core was cut short. Frames that lay in the missing part are unknown.");
    if (!ok || sight_profile_failed(profile))
        return sight_fail_memory(err);
    sight_profile_finish(profile);
    return true;
}

bool sight_snapshot_take(struct sight_target *target, struct sight_stack_options options,
                         struct sight_profile *profile, struct sight_error *err)
{
    struct sight_observer observer;
    bool ok = sight_observer_init(&observer, target, &profile->catalog, sizeof(struct sight_observed),
                                  options, err) &&
              look(&observer, err) && fill(&observer, profile, err);
    sight_observer_deinit(&observer);
    if (!ok && err->code == SIGHT_INVALID && target->core && target->core->missing_bytes)
        sight_fail(err, SIGHT_INVALID, "the core was cut short, and Ruby's threads lay in the missing part");
    return ok;
}
