#include "attach/poll/identity.h"

#include <string.h>

#include "base/clock.h"

enum {
    LIST_ATTEMPTS = 4,
    LIST_INTERVAL_MS = 2000, // even when the VM's counts have not changed
    NAME_INTERVAL_MS = 4000,
};

static void adopt_list(struct sight_observer *observer, uint64_t now_ns)
{
    struct sight_thread_table *table = &observer->table;
    uint64_t started_ns = observer->listed_ns ? now_ns : 0;
    observer->listed_ns = now_ns;
    observer->list++;
    SIGHT_EACH (read, &table->list.threads) {
        struct sight_observed *thread =
            read->ended ? NULL : sight_thread_table_add(table, read->address, read->object, started_ns);
        if (!thread)
            continue;
        if (!thread->listed_in) {
            thread->first_seen_ns = now_ns;
            thread->block = sight_vm_thread_block(table->vm, read);
            thread->name_string = read->name;
            sight_vm_thread_name(table->vm, read, thread->known.name, sizeof thread->known.name);
            observer->name_due_ns = 0;
        }
        thread->known.vm = *read;
        thread->listed_in = observer->list;
    }
    SIGHT_EACH (thread, &table->threads) {
        if (sight_observed(*thread)->listed_in != observer->list)
            sight_known_thread_end(*thread, now_ns);
    }
    sight_thread_table_sweep(table);
}

static bool refresh(struct sight_thread_table *table)
{
    if (table->list.threads.count != table->threads.count ||
        !sight_vm_refresh_threads(table->vm, &table->list))
        return false;
    SIGHT_EACH (read, &table->list.threads) {
        struct sight_known_thread *thread = sight_thread_table_find(table, read->address);
        if (read->ended || !thread)
            return false;
        thread->vm = *read;
    }
    return true;
}

bool sight_identity_update(struct sight_observer *observer, uint64_t now_ns)
{
    struct sight_thread_table *table = &observer->table;
    if (table->threads.count && now_ns - observer->listed_ns < LIST_INTERVAL_MS * SIGHT_MS && refresh(table))
        return true;
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        if (sight_vm_list_threads(table->vm, &table->list)) {
            adopt_list(observer, now_ns);
            return true;
        }
    }
    table->list.threads.count = 0;
    return false;
}

void sight_identity_note_gc(struct sight_observer *observer, uint64_t gc_count)
{
    memmove(observer->gc_counts + 1, observer->gc_counts,
            sizeof observer->gc_counts - sizeof *observer->gc_counts);
    observer->gc_counts[0] = gc_count;
}

// After a GC, a new thread can have the rb_thread_t, the Thread and the native thread of an ended one, so a
// new name or block is taken for a new thread. An object that cannot be read may only be in compaction.
static bool is_same_thread(struct sight_vm *vm, struct sight_observed *thread)
{
    struct sight_known_thread *known = &thread->known;
    struct sight_vm_thread read;
    if (!sight_vm_read_thread(vm, known->vm.address, &read) || read.object != known->vm.object)
        return false;
    known->vm.name = read.name;
    char name[sizeof known->name] = "";
    sight_vm_thread_name(vm, &known->vm, name, sizeof name);
    bool renamed = name[0] ? strcmp(name, known->name) != 0 && (thread->begun || known->name[0])
                           : known->name[0] && read.name != thread->name_string;
    bool unstarted = !thread->unreadable && !thread->copy.raw.frames.count && !thread->partial &&
                     thread->activity == SIGHT_ACTIVITY_READY;
    sight_addr block = sight_vm_thread_block(vm, &known->vm);
    if (renamed || (unstarted && thread->begun) || (block && thread->block && block != thread->block))
        return false;
    sight_known_thread_rename(known, name);
    thread->name_string = read.name;
    return true;
}

bool sight_identity_confirm(struct sight_observer *observer, struct sight_observed *thread)
{
    // The last look may have read the thread before a GC, and the count after it.
    bool collected = !observer->gc_counts[0] || observer->gc_counts[0] != observer->gc_counts[2];
    if (collected && !thread->known.vm.main)
        thread->known.replaced = !is_same_thread(observer->table.vm, thread);
    if (thread->known.vm.name != thread->name_string)
        observer->name_due_ns = thread->name_due_ns = 0;
    thread->begun |= thread->stack != 0;
    return !thread->known.replaced;
}

static void read_names(const struct sight_observer *observer, struct sight_observed *thread)
{
    struct sight_vm *vm = observer->table.vm;
    char name[sizeof thread->known.name] = "";
    sight_vm_thread_name(vm, &thread->known.vm, name, sizeof name);
    struct sight_vm_gc gc = { .count = observer->gc_counts[0] };
    if (name[0] && strcmp(name, thread->known.name) != 0)
        sight_vm_read_gc(vm, &gc);
    // After a GC since the look, a new name may be a new thread's.
    if (gc.count != observer->gc_counts[0])
        return;
    sight_known_thread_rename(&thread->known, name);
    thread->name_string = thread->known.vm.name;
    sight_known_thread_name_ractor(&thread->known, vm);
}

void sight_identity_read_names(struct sight_observer *observer, uint64_t now_ns)
{
    if (now_ns < observer->name_due_ns)
        return;
    observer->name_due_ns = UINT64_MAX;
    SIGHT_EACH (entry, &observer->table.threads) {
        struct sight_observed *thread = sight_observed(*entry);
        if (now_ns >= thread->name_due_ns) {
            read_names(observer, thread);
            uint64_t age_ns =
                now_ns - thread->first_seen_ns + (thread->known.started_ns ? 0 : 250 * SIGHT_MS);
            thread->name_due_ns = now_ns + SIGHT_MIN(age_ns, NAME_INTERVAL_MS * SIGHT_MS);
        }
        observer->name_due_ns = SIGHT_MIN(observer->name_due_ns, thread->name_due_ns);
    }
}
