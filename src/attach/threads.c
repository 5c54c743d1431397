#include "attach/threads.h"

#include <string.h>

struct entry {
    sight_addr address;
    struct sight_known_thread *thread;
};

void sight_thread_table_init(struct sight_thread_table *table, struct sight_vm *vm, size_t thread_size,
                             void (*deinit_thread)(struct sight_known_thread *thread))
{
    *table = (struct sight_thread_table){ vm, thread_size, deinit_thread,
                                          .by_address = SIGHT_TABLE(struct entry, sizeof(sight_addr)) };
}

void *sight_thread_table_find(const struct sight_thread_table *table, sight_addr address)
{
    sight_id id = sight_table_find(&table->by_address, &address);
    struct sight_known_thread *thread =
        id ? ((const struct entry *)sight_table_row(&table->by_address, id))->thread : NULL;
    return thread && !thread->replaced ? thread : NULL;
}

static void index_thread(struct sight_thread_table *table, struct sight_known_thread *thread)
{
    struct entry *entry = sight_table_upsert(&table->by_address, &thread->vm.address);
    if (entry)
        entry->thread = thread;
}

void *sight_thread_table_add(struct sight_thread_table *table, sight_addr address, sight_addr object,
                             uint64_t started_ns)
{
    struct sight_known_thread *thread = sight_thread_table_find(table, address);
    if (thread && thread->vm.object == object)
        return thread;
    if (thread)
        thread->replaced = true;
    thread = calloc(1, table->thread_size);
    // With room among the ended, a sweep cannot fail.
    if (!thread || !SIGHT_RESERVE(&table->ended, table->ended.count + table->threads.count + 1) ||
        !SIGHT_PUSH(&table->threads, thread)) {
        free(thread);
        return NULL;
    }
    *thread = (struct sight_known_thread){ { .address = address, .object = object },
                                           ++table->last_serial,
                                           .started_ns = started_ns };
    index_thread(table, thread);
    return thread;
}

void sight_thread_table_sweep(struct sight_thread_table *table)
{
    size_t kept = 0;
    sight_table_clear(&table->by_address);
    SIGHT_EACH (thread, &table->threads) {
        if ((*thread)->ended_ns) {
            table->ended.items[table->ended.count++] = *thread;
        } else {
            index_thread(table, *thread);
            table->threads.items[kept++] = *thread;
        }
    }
    table->threads.count = kept;
}

void sight_thread_table_free_ended(struct sight_thread_table *table)
{
    SIGHT_EACH (thread, &table->ended) {
        table->deinit_thread(*thread);
        free(*thread);
    }
    table->ended.count = 0;
}

void sight_thread_table_deinit(struct sight_thread_table *table)
{
    SIGHT_EACH (thread, &table->threads)
        table->ended.items[table->ended.count++] = *thread;
    sight_thread_table_free_ended(table);
    SIGHT_FREE(&table->threads);
    SIGHT_FREE(&table->ended);
    SIGHT_FREE(&table->list.threads);
    sight_table_deinit(&table->by_address);
}

void sight_known_thread_rename(struct sight_known_thread *thread, const char *name)
{
    char kept[sizeof thread->name];
    sight_vm_cut_text(name, kept, sizeof kept);
    if (kept[0] && strcmp(kept, thread->name) != 0) {
        memcpy(thread->name, kept, sizeof kept);
        thread->written_into = 0;
    }
}

void sight_known_thread_name_ractor(struct sight_known_thread *thread, struct sight_vm *vm)
{
    if (thread->vm.ractor_id && !thread->ractor_name[0]) {
        sight_vm_ractor_name(vm, thread->vm.ractor, thread->ractor_name, sizeof thread->ractor_name);
        if (thread->ractor_name[0])
            thread->written_into = 0;
    }
}
