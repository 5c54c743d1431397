#include "attach/poll/observer.h"

#include "attach/activity.h"
#include "attach/poll/identity.h"
#include "base/clock.h"

enum {
    LOOK_ATTEMPTS = 3,
    FEW_THREADS = 8,          // so few are read in one batch, whichever of them ran
    UPDATE_INTERVAL_MS = 500, // the others are read this often, in case the signs of a change were missed
};

static void deinit_thread(struct sight_known_thread *thread)
{
    sight_stack_copy_deinit(&sight_observed(thread)->copy);
}

bool sight_observer_init(struct sight_observer *observer, struct sight_target *target,
                         struct sight_catalog *catalog, size_t thread_size,
                         struct sight_stack_options options, struct sight_error *err)
{
    *observer = (struct sight_observer){ .target = target };
    sight_thread_table_init(&observer->table, target->vm, thread_size, deinit_thread);
    if (!target->core)
        sight_task_monitor_init(&observer->monitor, target->pid);
    return sight_stack_reader_init(&observer->reader, target, &observer->monitor, catalog, options, err);
}

void sight_observer_deinit(struct sight_observer *observer)
{
    sight_thread_table_deinit(&observer->table);
    sight_stack_reader_deinit(&observer->reader);
    sight_task_monitor_deinit(&observer->monitor);
    SIGHT_FREE(&observer->ractors);
    SIGHT_FREE(&observer->gvl.waiters);
    SIGHT_FREE(&observer->awake);
    SIGHT_FREE(&observer->parked);
}

void sight_observer_wake_all(struct sight_observer *observer)
{
    observer->updated_ns = 0;
}

void sight_observer_forget(struct sight_observer *observer)
{
    sight_stack_reader_forget(&observer->reader);
    SIGHT_EACH (thread, &observer->table.threads) {
        sight_observed(*thread)->stack = sight_observed(*thread)->labels = 0;
        sight_observed(*thread)->stale = true;
    }
    sight_observer_wake_all(observer);
}

// ---- Which threads there are

// `awake` has room for every thread.
static void wake(struct sight_observer *observer, struct sight_observed *thread)
{
    if (!thread->awake)
        observer->awake.items[observer->awake.count++] = thread;
    thread->awake = true;
}

// A thread that waits for a lock stays awake, because the owner can change and move.
static void let_sleep(struct sight_observer *observer)
{
    size_t kept = 0;
    SIGHT_EACH (entry, &observer->awake) {
        struct sight_observed *thread = *entry;
        thread->awake = thread->stale || thread->lock || thread->activity != SIGHT_ACTIVITY_BLOCKED;
        if (thread->awake)
            observer->awake.items[kept++] = thread;
    }
    observer->awake.count = kept;
}

static void release_task(struct sight_observed *thread)
{
    if (thread->task && thread->task->owner == thread)
        thread->task->owner = NULL;
    thread->task = NULL;
    thread->blocks = 0;
    thread->stale = true;
}

static struct sight_monitored_task *find_task(struct sight_task_monitor *monitor,
                                              struct sight_observed *thread)
{
    pid_t tid = (pid_t)thread->known.vm.tid;
    bool is_new = thread->sought_tid != thread->known.vm.tid;
    thread->sought_tid = thread->known.vm.tid;
    struct sight_monitored_task *task = tid ? sight_task_monitor_find(monitor, tid, is_new) : NULL;
    if (task || !thread->known.vm.main)
        return task;
    // After a fork, some Rubies still have the parent's tid for what is now the first thread.
    SIGHT_EACH (first, &monitor->tasks) {
        if ((*first)->tid == monitor->pid && !(*first)->gone)
            return *first;
    }
    return NULL;
}

static void match_task(struct sight_observer *observer, struct sight_observed *thread)
{
    if (thread->task && thread->task->inner_tid == (pid_t)thread->known.vm.tid &&
        thread->task->owner == thread)
        return;
    struct sight_monitored_task *task = find_task(&observer->monitor, thread);
    if (task == thread->task && (!task || task->owner == thread))
        return;
    release_task(thread);
    if (!task)
        return;
    if (task->owner)
        release_task(task->owner);
    thread->task = task;
    thread->known.tid = task->tid;
    task->owner = thread;
    task->ever_owned = true;
}

static struct sight_observer_ractor *find_ractor(const struct sight_observer *observer, sight_addr address)
{
    // From the end: the VM lists threads by their Ractor.
    for (size_t i = observer->ractors.count; i--;) {
        if (observer->ractors.items[i].address == address)
            return &observer->ractors.items[i];
    }
    return NULL;
}

static bool update_threads(struct sight_observer *observer, uint64_t now_ns)
{
    observer->updated_ns = 0;
    observer->monitor.gained_tasks = false;
    if (!sight_identity_update(observer, now_ns))
        return false;
    SIGHT_EACH (thread, &observer->table.ended)
        release_task(sight_observed(*thread));
    observer->ractors.count = observer->awake.count = observer->parked.count = 0;
    bool ok = SIGHT_RESERVE(&observer->awake, observer->table.threads.count);
    SIGHT_EACH (entry, &observer->table.threads) {
        struct sight_observed *thread = sight_observed(*entry);
        sight_addr ractor = thread->known.vm.ractor;
        if (!find_ractor(observer, ractor))
            ok &= SIGHT_PUSH(&observer->ractors, (struct sight_observer_ractor){ .address = ractor });
        match_task(observer, thread);
    }
    SIGHT_EACH (entry, &observer->table.threads) {
        sight_observed(*entry)->cause = NULL;
        sight_observed(*entry)->awake = !ok; // without room, none must be added
        wake(observer, sight_observed(*entry));
        if (!sight_observed(*entry)->task)
            ok &= SIGHT_PUSH(&observer->parked, sight_observed(*entry));
    }
    observer->updated_ns = ok ? now_ns : 0;
    return ok;
}

// Marks the threads that have run. True when that alone shows that the list of threads may have changed.
static bool check_tasks(struct sight_observer *observer, uint64_t now_ns)
{
    struct sight_task_monitor *monitor = &observer->monitor;
    sight_task_monitor_refresh(monitor, now_ns);
    bool changed = monitor->gained_tasks || monitor->lost_tasks;
    for (size_t i = 0; i < monitor->moved_count; i++) {
        const struct sight_monitored_task *task = monitor->tasks.items[i];
        if (task->owner) {
            ((struct sight_observed *)task->owner)->stale = true;
            wake(observer, task->owner);
        }
        // Ruby keeps native threads for reuse, and under M:N shares them.
        changed |= task->ever_owned && !task->owner;
    }
    if (monitor->lost_tasks) {
        SIGHT_EACH (task, &monitor->tasks) {
            if ((*task)->gone && (*task)->owner)
                release_task((*task)->owner);
        }
        sight_task_monitor_sweep(monitor);
    }
    if (!observer->awake.count)
        return changed;
    return changed || observer->parked.count || observer->table.threads.count <= FEW_THREADS ||
           now_ns - observer->updated_ns > UPDATE_INTERVAL_MS * SIGHT_MS;
}

// False when a GVL cannot be read, or knows of a thread that the table lacks.
static bool read_gvls(struct sight_observer *observer)
{
    bool complete = true;
    observer->look++;
    SIGHT_EACH (ractor, &observer->ractors) {
        ractor->holder = NULL;
        if (!sight_vm_read_gvl(observer->target->vm, ractor->address, &observer->gvl)) {
            complete = false;
            continue;
        }
        struct sight_observed *holder = sight_thread_table_find(&observer->table, observer->gvl.holder);
        complete &= holder || !observer->gvl.holder;
        ractor->holder = holder;
        if (holder) {
            holder->holds_in = observer->look;
            holder->stale = true;
            wake(observer, holder);
        }
        SIGHT_EACH (address, &observer->gvl.waiters) {
            struct sight_observed *waiter = sight_thread_table_find(&observer->table, *address);
            complete &= waiter != NULL;
            if (waiter) {
                waiter->queued_in = observer->look;
                wake(observer, waiter);
            }
        }
    }
    return complete;
}

// False when one of them has ended, has been replaced, or has changed its native thread.
static bool reread_stale_threads(struct sight_observer *observer)
{
    SIGHT_EACH (thread, &observer->awake) {
        struct sight_vm_thread *known = &(*thread)->known.vm;
        struct sight_vm_thread read;
        if (!(*thread)->stale)
            continue;
        if (!sight_vm_read_thread(observer->target->vm, known->address, &read) || read.ended ||
            read.tid != known->tid || read.object != known->object)
            return false;
        *known = read;
    }
    return true;
}

static bool read_threads(struct sight_observer *observer, uint64_t now_ns)
{
    let_sleep(observer);
    bool changed = observer->target->core || check_tasks(observer, now_ns) || !observer->updated_ns;
    // A parked thread that turns up in a GVL may be on any native thread now.
    if (!changed && read_gvls(observer) && !(observer->awake.count && observer->parked.count) &&
        reread_stale_threads(observer))
        return true;
    if (!update_threads(observer, now_ns))
        return false;
    // A thread may have started since; it is then seen next time.
    if (!read_gvls(observer))
        observer->updated_ns = 0;
    return true;
}

// ---- What they do

// Without a native thread to watch, only a thread's frames tell whether it has run.
static void check_parked(struct sight_observer *observer)
{
    enum {
        BATCH = 128
    };
    for (size_t done = 0; done < observer->parked.count; done += BATCH) {
        struct sight_observed **threads = observer->parked.items + done;
        size_t count = SIGHT_MIN(observer->parked.count - done, (size_t)BATCH);
        struct sight_raw_stack *stacks[BATCH];
        bool changed[BATCH];
        for (size_t i = 0; i < count; i++)
            stacks[i] = &threads[i]->copy.raw;
        sight_vm_stacks_changed(observer->target->vm, stacks, count, changed);
        for (size_t i = 0; i < count; i++)
            threads[i]->stale |= changed[i] || threads[i]->copy.ec != threads[i]->known.vm.ec;
    }
}

static bool is_working(struct sight_observer *observer, struct sight_observed *thread)
{
    if (observer->target->core) {
        const struct sight_task_registers *registers =
            sight_registers_in_core(observer->target->core, &thread->known.vm);
        return registers && registers->computing;
    }
    struct sight_monitored_task *task = thread->task;
    if (!task)
        return false;
    uint64_t blocks = task->blocks;
    enum sight_task_state state = sight_task_monitor_state(&observer->monitor, task, task->arrivals);
    // It was preempted while it held the GVL, however often, and has blocked since.
    if (state == SIGHT_TASK_PREEMPTED && thread->activity == SIGHT_ACTIVITY_HOLDING &&
        thread->known.vm.released && task->blocks != blocks) {
        task->woken = true;
        state = SIGHT_TASK_WOKEN;
    }
    thread->blocks = SIGHT_EXCESS(task->blocks, thread->copy.pauses);
    // On a crowded machine a woken thread waits long, and would seem to burn CPU time in its blocking call.
    return state == SIGHT_TASK_ON_CPU || state == SIGHT_TASK_PREEMPTED;
}

static enum sight_activity find_activity(struct sight_observer *observer, struct sight_observed *thread,
                                         bool during_gc)
{
    bool unchanged = !thread->stale && thread->activity == SIGHT_ACTIVITY_BLOCKED;
    struct sight_thread_facts facts = {
        .holds_gvl = thread->holds_in == observer->look,
        // One that calls itself runnable has just been taken off the queue, or is about to join it.
        .awaits_gvl = thread->queued_in == observer->look || (!unchanged && !thread->known.vm.released),
        .during_gc = during_gc,
    };
    // The kernel is asked only where its answer matters.
    if (facts.holds_gvl)
        facts.on_cpu = during_gc && (observer->ractors.count == 1 || observer->target->core ||
                                     is_working(observer, thread));
    else
        facts.on_cpu = !facts.awaits_gvl && !unchanged && is_working(observer, thread);
    return sight_activity_of(facts);
}

static bool copy_stacks(struct sight_observer *observer, struct sight_error *err)
{
    SIGHT_EACH (entry, &observer->awake) {
        struct sight_observed *thread = *entry;
        thread->stale |= thread->activity == SIGHT_ACTIVITY_UNKNOWN;
        thread->activity = find_activity(observer, thread, false);
        if (!thread->stale)
            continue;
        struct sight_error cause;
        cause.code = SIGHT_OK;
        thread->copied = sight_stack_reader_copy(&observer->reader, &thread->copy, &thread->known.vm,
                                                 thread->task, &cause);
        if (cause.code == SIGHT_DENIED) {
            *err = cause;
            return false;
        }
    }
    return true;
}

static void name_stack(struct sight_observer *observer, struct sight_observed *thread)
{
    struct sight_named_stack named = { 0 };
    if (thread->copied)
        named = sight_stack_reader_name(&observer->reader, &thread->copy);
    thread->stack = named.stack;
    thread->labels = named.labels;
    thread->unreadable = !thread->copied;
    thread->torn = named.torn;
    thread->partial = named.unknown_frames || named.torn || thread->copy.raw.unsteady;
    thread->stale = thread->unreadable || thread->partial || sight_activity_runs(thread->activity);
    thread->copied = false;
}

static const struct sight_observed *find_lock_owner(struct sight_observer *observer,
                                                    const struct sight_observed *waiter)
{
    struct sight_vm *vm = observer->target->vm;
    const struct sight_observed *owner =
        sight_thread_table_find(&observer->table, sight_vm_mutex_owner(vm, waiter->lock));
    return owner == waiter ? NULL : owner;
}

// False when a thread turns out to have been replaced.
static bool name_stacks_and_causes(struct sight_observer *observer)
{
    struct sight_vm_gc gc = { 0 };
    sight_vm_read_gc(observer->target->vm, &gc);
    sight_identity_note_gc(observer, gc.count);
    bool confirmed = true;
    const struct sight_observed *last_waiter = NULL;
    SIGHT_EACH (entry, &observer->awake) {
        struct sight_observed *thread = *entry;
        if (thread->stale) {
            name_stack(observer, thread);
            confirmed &= sight_identity_confirm(observer, thread);
        }
        if (gc.during && thread->activity == SIGHT_ACTIVITY_HOLDING &&
            sight_vm_is_collecting(observer->target->vm, &gc, thread->known.vm.ractor))
            thread->activity = find_activity(observer, thread, true);
        thread->lock = thread->activity == SIGHT_ACTIVITY_BLOCKED ? thread->known.vm.locking_mutex : 0;
        thread->cause = NULL;
        if (thread->activity == SIGHT_ACTIVITY_READY) {
            const struct sight_observer_ractor *ractor = find_ractor(observer, thread->known.vm.ractor);
            thread->cause = ractor ? ractor->holder : NULL;
        } else if (thread->lock) {
            bool same_lock = last_waiter && last_waiter->lock == thread->lock && last_waiter->cause != thread;
            thread->cause = same_lock ? last_waiter->cause : find_lock_owner(observer, thread);
            last_waiter = thread;
        }
    }
    return confirmed;
}

bool sight_observer_look(struct sight_observer *observer, uint64_t now_ns, struct sight_error *err)
{
    for (int attempt = 0; attempt < LOOK_ATTEMPTS && read_threads(observer, now_ns); attempt++) {
        if (observer->awake.count) {
            check_parked(observer);
            if (!copy_stacks(observer, err))
                return false;
            if (!name_stacks_and_causes(observer)) {
                sight_observer_wake_all(observer);
                continue;
            }
        } else {
            sight_identity_note_gc(observer, observer->gc_counts[0]);
        }
        sight_identity_read_names(observer, now_ns);
        return true;
    }
    return sight_fail(err, SIGHT_INVALID, "the threads of process %d cannot be read", observer->target->pid);
}

struct sight_event sight_observed_event(const struct sight_observed *thread)
{
    return (struct sight_event){
        .kind = SIGHT_EVENT_TIME,
        .activity = (uint8_t)thread->activity,
        .thread = thread->known.serial,
        .stack = thread->stack,
        .labels = thread->labels,
        .cause_thread = thread->cause ? thread->cause->known.serial : 0,
        .cause_stack = thread->cause ? thread->cause->stack : 0,
        // Objects are 8-byte aligned, so this tells apart those within 32 GiB of each other.
        .lock = (uint32_t)(thread->lock >> 3),
    };
}
