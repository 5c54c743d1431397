#include "attach/threads.h"

#include <string.h>

#include "base/clock.h"

enum {
    LIST_ATTEMPTS = 4,
    LIST_INTERVAL_MS = 2000, // even when the VM's counts have not changed
    NAME_INTERVAL_MS = 4000,
};

struct entry {
    sight_addr address;
    struct sight_known_thread *thread;
};

struct sight_known_thread *sight_thread_table_find(const struct sight_thread_table *roster,
                                                   sight_addr address)
{
    sight_id id = address && roster->by_address.last ? sight_table_find(&roster->by_address, &address) : 0;
    return id ? ((const struct entry *)sight_table_row(&roster->by_address, id))->thread : NULL;
}

static struct sight_known_thread *create_thread(struct sight_thread_table *roster,
                                                const struct sight_vm_thread *read, uint64_t now_ns)
{
    struct sight_known_thread *thread = calloc(1, roster->thread_size);
    if (!thread)
        return NULL;
    thread->serial = ++roster->last_serial;
    thread->started_ns = roster->listed_ns ? now_ns : 0;
    thread->listed_ns = now_ns;
    thread->block = sight_vm_thread_block(roster->vm, read);
    thread->name_string = read->name;
    sight_vm_thread_name(roster->vm, read, thread->name, sizeof thread->name);
    roster->name_due_ns = 0;
    return thread;
}

// Moves the threads that were not listed again to `ended`, which has room for them.
static void retire(struct sight_thread_table *roster, const struct sight_table *listed, uint64_t now_ns)
{
    SIGHT_EACH (thread, &roster->threads) {
        sight_id id = sight_table_find(listed, &(*thread)->vm.address);
        if (id && ((const struct entry *)sight_table_row(listed, id))->thread == *thread)
            continue;
        (*thread)->ended_ns = now_ns;
        (*thread)->written_into = 0;
        roster->ended.items[roster->ended.count++] = *thread;
    }
    roster->threads.count = 0;
}

static bool adopt_list(struct sight_thread_table *roster, uint64_t now_ns)
{
    if (!SIGHT_RESERVE(&roster->threads, roster->list.threads.count) ||
        !SIGHT_RESERVE(&roster->ended, roster->ended.count + roster->threads.count))
        return false;
    struct sight_table listed = SIGHT_TABLE(struct entry, sizeof(sight_addr));
    SIGHT_EACH (read, &roster->list.threads) {
        struct entry *entry = read->ended ? NULL : sight_table_upsert(&listed, &read->address);
        if (!entry || entry->thread)
            continue;
        struct sight_known_thread *known = sight_thread_table_find(roster, read->address);
        bool same = known && !known->replaced && known->vm.object == read->object;
        entry->thread = same ? known : create_thread(roster, read, now_ns);
        if (entry->thread)
            entry->thread->vm = *read;
    }
    retire(roster, &listed, now_ns);
    for (sight_id id = 1; id <= listed.last; id++) {
        const struct entry *entry = sight_table_row(&listed, id);
        if (entry->thread)
            roster->threads.items[roster->threads.count++] = entry->thread;
    }
    sight_table_deinit(&roster->by_address);
    roster->by_address = listed;
    roster->listed_ns = now_ns;
    return true;
}

static bool refresh(struct sight_thread_table *roster)
{
    if (roster->list.threads.count != roster->threads.count ||
        !sight_vm_refresh_threads(roster->vm, &roster->list))
        return false;
    for (size_t i = 0; i < roster->threads.count; i++) {
        const struct sight_vm_thread *read = &roster->list.threads.items[i];
        if (read->ended || read->address != roster->threads.items[i]->vm.address ||
            roster->threads.items[i]->replaced)
            return false;
        roster->threads.items[i]->vm = *read;
    }
    return true;
}

bool sight_thread_table_update(struct sight_thread_table *roster, uint64_t now_ns)
{
    if (roster->threads.count && now_ns - roster->listed_ns < LIST_INTERVAL_MS * SIGHT_MS && refresh(roster))
        return true;
    for (int attempt = 0; attempt < LIST_ATTEMPTS; attempt++) {
        if (sight_vm_list_threads(roster->vm, &roster->list))
            return adopt_list(roster, now_ns);
    }
    roster->list.threads.count = 0;
    return false;
}

void sight_thread_table_read_ractor_name(struct sight_vm *vm, struct sight_known_thread *thread)
{
    if (thread->vm.ractor_id && !thread->ractor_name[0]) {
        sight_vm_ractor_name(vm, thread->vm.ractor, thread->ractor_name, sizeof thread->ractor_name);
        if (thread->ractor_name[0])
            thread->written_into = 0;
    }
}

void sight_thread_table_note_gc(struct sight_thread_table *roster, uint64_t gc_count)
{
    memmove(roster->gc_counts + 1, roster->gc_counts, sizeof roster->gc_counts - sizeof *roster->gc_counts);
    roster->gc_counts[0] = gc_count;
}

// An empty name may also be a failed read, so a thread keeps the last one that it had.
static void set_name(struct sight_known_thread *thread, const char name[static SIGHT_THREAD_NAME_BYTES])
{
    if (name[0] && strcmp(name, thread->name) != 0) {
        memcpy(thread->name, name, sizeof thread->name);
        thread->written_into = 0;
    }
    thread->name_string = thread->vm.name;
}

// After a GC, a new thread can have the rb_thread_t, the Thread and the native thread of an ended one, so a
// new name or block is taken for a new thread. An object that cannot be read may only be in compaction.
static void check_identity(struct sight_vm *vm, struct sight_known_thread *thread, bool unstarted)
{
    struct sight_vm_thread read;
    thread->replaced =
        !sight_vm_read_thread(vm, thread->vm.address, &read) || read.object != thread->vm.object;
    if (thread->replaced)
        return;
    thread->vm.name = read.name;
    char name[sizeof thread->name] = "";
    sight_vm_thread_name(vm, &thread->vm, name, sizeof name);
    bool renamed = name[0] ? strcmp(name, thread->name) != 0 && (thread->begun || thread->name[0])
                           : thread->name[0] && thread->vm.name != thread->name_string;
    sight_addr block = sight_vm_thread_block(vm, &thread->vm);
    thread->replaced =
        renamed || (unstarted && thread->begun) || (block && thread->block && block != thread->block);
    if (!thread->replaced)
        set_name(thread, name);
}

bool sight_thread_table_confirm(struct sight_thread_table *roster, struct sight_known_thread *thread,
                                bool unstarted)
{
    // The last look may have read the thread before a GC, and the count after it.
    bool collected = !roster->gc_counts[0] || roster->gc_counts[0] != roster->gc_counts[2];
    if (collected && !thread->vm.main)
        check_identity(roster->vm, thread, unstarted);
    if (thread->vm.name != thread->name_string)
        roster->name_due_ns = thread->name_due_ns = 0;
    return !thread->replaced;
}

static bool collected_since_look(const struct sight_thread_table *roster)
{
    struct sight_vm_gc gc = { 0 };
    sight_vm_read_gc(roster->vm, &gc);
    return gc.count != roster->gc_counts[0];
}

static void read_names(const struct sight_thread_table *roster, struct sight_known_thread *thread)
{
    struct sight_vm *vm = roster->vm;
    char name[sizeof thread->name] = "";
    sight_vm_thread_name(vm, &thread->vm, name, sizeof name);
    if (name[0] && strcmp(name, thread->name) != 0 && collected_since_look(roster))
        return;
    set_name(thread, name);
    sight_thread_table_read_ractor_name(vm, thread);
}

void sight_thread_table_name(struct sight_thread_table *roster, uint64_t now_ns)
{
    if (now_ns < roster->name_due_ns)
        return;
    roster->name_due_ns = UINT64_MAX;
    SIGHT_EACH (entry, &roster->threads) {
        struct sight_known_thread *thread = *entry;
        if (now_ns >= thread->name_due_ns) {
            read_names(roster, thread);
            uint64_t age_ns = now_ns - thread->listed_ns + (thread->started_ns ? 0 : 250 * SIGHT_MS);
            thread->name_due_ns = now_ns + SIGHT_MIN(age_ns, NAME_INTERVAL_MS * SIGHT_MS);
        }
        roster->name_due_ns = SIGHT_MIN(roster->name_due_ns, thread->name_due_ns);
    }
}

void sight_thread_table_deinit(struct sight_thread_table *roster)
{
    SIGHT_EACH (thread, &roster->threads)
        free(*thread);
    SIGHT_EACH (thread, &roster->ended)
        free(*thread);
    SIGHT_FREE(&roster->threads);
    SIGHT_FREE(&roster->ended);
    SIGHT_FREE(&roster->list.threads);
    sight_table_deinit(&roster->by_address);
}
