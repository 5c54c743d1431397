#include "base/table.h"

#include <string.h>

#include "base/array.h"

enum {
    CACHED_SLOTS = 4096 // a smaller table gains nothing from prefetching
};

struct sight_table_slot {
    uint32_t hash;
    sight_id id;
};

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ (hash >> 29);
}

uint64_t sight_hash(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t hash = size;
    uint64_t word;
    for (; size >= sizeof word; size -= sizeof word, at += sizeof word) {
        memcpy(&word, at, sizeof word);
        hash = mix(hash, word);
    }
    for (word = 0; size; size--)
        word = word << 8 | *at++;
    return mix(mix(hash, word), 0);
}

void sight_table_deinit(struct sight_table *table)
{
    free(table->rows);
    free(table->slots);
    *table = (struct sight_table){ .key_size = table->key_size, .row_size = table->row_size };
}

void sight_table_clear(struct sight_table *table)
{
    if (table->used_slots)
        memset(table->slots, 0, ((size_t)table->slot_mask + 1) * sizeof *table->slots);
    table->last = table->used_slots = 0;
    table->failed = false;
}

// By the word, as keys are written: a wider load of a key that was just stored would stall.
static bool same_key(const uint8_t *row, const uint8_t *key, size_t size)
{
    size_t at = 0;
    for (; at + sizeof(uint32_t) <= size; at += sizeof(uint32_t)) {
        if (memcmp(row + at, key + at, sizeof(uint32_t)) != 0)
            return false;
    }
    return at == size || memcmp(row + at, key + at, size - at) == 0;
}

static struct sight_table_slot *probe(const struct sight_table *table, const void *key, uint32_t hash)
{
    for (uint32_t i = hash;; i++) {
        struct sight_table_slot *slot = &table->slots[i & table->slot_mask];
        if (!slot->id ||
            (slot->hash == hash && same_key(sight_table_row(table, slot->id), key, table->key_size)))
            return slot;
    }
}

sight_id sight_table_find(const struct sight_table *table, const void *key)
{
    return table->used_slots ? probe(table, key, (uint32_t)sight_hash(key, table->key_size))->id : 0;
}

void sight_table_rehash(struct sight_table *table)
{
    if (table->used_slots)
        memset(table->slots, 0, ((size_t)table->slot_mask + 1) * sizeof *table->slots);
    for (sight_id id = 1; id <= table->last; id++) {
        const void *key = sight_table_row(table, id);
        uint32_t hash = (uint32_t)sight_hash(key, table->key_size);
        *probe(table, key, hash) = (struct sight_table_slot){ hash, id };
    }
}

static bool grow_slots(struct sight_table *table)
{
    size_t old_count = table->slots ? (size_t)table->slot_mask + 1 : 0;
    size_t count = old_count ? old_count * 2 : 16;
    struct sight_table_slot *slots = count <= UINT32_MAX ? calloc(count, sizeof *slots) : NULL;
    if (!slots)
        return false;
    for (size_t i = 0; i < old_count; i++) {
        if (!table->slots[i].id)
            continue;
        size_t at = table->slots[i].hash;
        while (slots[at & (count - 1)].id)
            at++;
        slots[at & (count - 1)] = table->slots[i];
    }
    free(table->slots);
    table->slots = slots;
    table->slot_mask = (uint32_t)(count - 1);
    return true;
}

static sight_id add_row(struct sight_table *table, const void *key)
{
    size_t wanted = (size_t)table->last + 2;
    if (wanted > table->row_capacity) {
        if (wanted > UINT32_MAX ||
            !sight_array_grow(&table->rows, &table->row_capacity, wanted, table->row_size)) {
            table->failed = true;
            return 0;
        }
        memset(table->rows, 0, table->row_size);
    }
    uint8_t *row = sight_table_row(table, ++table->last);
    memcpy(row, key, table->key_size);
    memset(row + table->key_size, 0, table->row_size - table->key_size);
    return table->last;
}

sight_id sight_table_intern(struct sight_table *table, const void *key)
{
    uint32_t hash = (uint32_t)sight_hash(key, table->key_size);
    sight_id id = table->used_slots ? probe(table, key, hash)->id : 0;
    if (id)
        return id;
    if (table->used_slots >= table->slot_mask / 3 * 2 && !grow_slots(table)) {
        table->failed = true;
        return 0;
    }
    struct sight_table_slot *slot = probe(table, key, hash);
    id = add_row(table, key);
    *slot = (struct sight_table_slot){ hash, id };
    table->used_slots += id != 0;
    return id;
}

sight_id sight_table_intern_child(struct sight_table *table, const void *key)
{
    sight_id parent;
    memcpy(&parent, key, sizeof parent);
    if (parent == table->last)
        return add_row(table, key);
    if (parent < table->last && same_key(sight_table_row(table, parent + 1), key, table->key_size))
        return parent + 1;
    return sight_table_intern(table, key);
}

void sight_table_prefetch(const struct sight_table *table, const void *keys, size_t stride, size_t count)
{
    if (table->used_slots < CACHED_SLOTS)
        return;
    uint32_t hashes[SIGHT_TABLE_BATCH];
    count = SIGHT_MIN(count, SIGHT_COUNT(hashes));
    for (size_t i = 0; i < count; i++) {
        hashes[i] = (uint32_t)sight_hash((const uint8_t *)keys + i * stride, table->key_size);
        __builtin_prefetch(&table->slots[hashes[i] & table->slot_mask]);
    }
    for (size_t i = 0; i < count; i++) {
        uint32_t at = hashes[i] & table->slot_mask;
        while (table->slots[at].id && table->slots[at].hash != hashes[i])
            at = (at + 1) & table->slot_mask;
        const uint8_t *row = sight_table_row(table, table->slots[at].id);
        __builtin_prefetch(row);
        __builtin_prefetch(row + table->row_size - 1);
    }
}

void *sight_table_upsert(struct sight_table *table, const void *key)
{
    sight_id id = sight_table_intern(table, key);
    return id ? sight_table_row(table, id) : NULL;
}
