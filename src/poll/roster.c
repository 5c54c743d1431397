#include "poll/roster.h"

#include <string.h>

#include "base/clock.h"

enum {
    LIST_ATTEMPTS = 4,
    LIST_INTERVAL_MS = 2000, // even when the VM's counts have not changed
    NAME_INTERVAL_MS = 4000,
};

struct entry {
    sight_addr address;
    struct sight_roster_thread *thread;
};

struct sight_roster_thread *sight_roster_find(const struct sight_roster *roster, sight_addr address)
{
    sight_id id = address && roster->by_address.last ? sight_table_find(&roster->by_address, &address) : 0;
    return id ? ((const struct entry *)sight_table_row(&roster->by_address, id))->thread : NULL;
}

static struct sight_roster_thread *create_thread(struct sight_roster *roster, uint64_t now_ns)
{
    struct sight_roster_thread *thread = calloc(1, roster->thread_size);
    if (!thread)
        return NULL;
    thread->serial = ++roster->last_serial;
    thread->started_ns = roster->listed_ns ? now_ns : 0;
    thread->listed_ns = now_ns;
    roster->name_due_ns = 0;
    return thread;
}

// Moves the threads that were not listed again to `ended`, which has room for them.
static void retire(struct sight_roster *roster, const struct sight_table *listed, uint64_t now_ns)
{
    SIGHT_EACH (thread, &roster->threads) {
        if (listed && sight_table_find(listed, &(*thread)->vm.address))
            continue;
        (*thread)->ended_ns = now_ns;
        (*thread)->written_into = 0;
        roster->ended.items[roster->ended.count++] = *thread;
    }
    roster->threads.count = 0;
}

static bool adopt_list(struct sight_roster *roster, uint64_t now_ns)
{
    if (!SIGHT_RESERVE(&roster->threads, roster->list.threads.count) ||
        !SIGHT_RESERVE(&roster->ended, roster->ended.count + roster->threads.count))
        return false;
    struct sight_table listed = SIGHT_TABLE(struct entry, sizeof(sight_addr));
    SIGHT_EACH (read, &roster->list.threads) {
        struct entry *entry = read->ended ? NULL : sight_table_upsert(&listed, &read->address);
        if (!entry || entry->thread)
            continue;
        entry->thread = sight_roster_find(roster, read->address);
        if (entry->thread || (entry->thread = create_thread(roster, now_ns)))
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

static bool refresh(struct sight_roster *roster)
{
    if (roster->list.threads.count != roster->threads.count ||
        !sight_vm_refresh_threads(roster->vm, &roster->list))
        return false;
    for (size_t i = 0; i < roster->threads.count; i++) {
        const struct sight_vm_thread *read = &roster->list.threads.items[i];
        if (read->ended || read->address != roster->threads.items[i]->vm.address)
            return false;
        roster->threads.items[i]->vm = *read;
    }
    return true;
}

bool sight_roster_update(struct sight_roster *roster, uint64_t now_ns)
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

void sight_roster_read_names(struct sight_vm *vm, struct sight_roster_thread *thread)
{
    // An empty name may also be a failed read, so a thread keeps the last one that it had.
    char name[sizeof thread->name] = "";
    sight_vm_thread_name(vm, &thread->vm, name, sizeof name);
    if (name[0] && strcmp(name, thread->name) != 0) {
        memcpy(thread->name, name, sizeof name);
        thread->written_into = 0;
    }
    if (thread->vm.ractor_id && !thread->ractor_name[0]) {
        sight_vm_ractor_name(vm, thread->vm.ractor, thread->ractor_name, sizeof thread->ractor_name);
        if (thread->ractor_name[0])
            thread->written_into = 0;
    }
}

void sight_roster_name(struct sight_roster *roster, uint64_t now_ns)
{
    if (now_ns < roster->name_due_ns)
        return;
    roster->name_due_ns = UINT64_MAX;
    SIGHT_EACH (entry, &roster->threads) {
        struct sight_roster_thread *thread = *entry;
        if (now_ns >= thread->name_due_ns) {
            sight_roster_read_names(roster->vm, thread);
            uint64_t age_ns = now_ns - thread->listed_ns + (thread->started_ns ? 0 : 250 * SIGHT_MS);
            thread->name_due_ns = now_ns + SIGHT_MIN(age_ns, NAME_INTERVAL_MS * SIGHT_MS);
        }
        roster->name_due_ns = SIGHT_MIN(roster->name_due_ns, thread->name_due_ns);
    }
}

void sight_roster_deinit(struct sight_roster *roster)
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
