// The hash table. Rows are fixed-size structs that begin with their key, and are numbered from 1 in the
// order of insertion, so it serves as a map, a set and an interner. Row 0 is all zeros and means "none".
// Keys are compared as bytes: they must have no padding.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uint32_t sight_id;

struct sight_table {
    uint8_t *rows;
    struct sight_table_slot *slots;
    size_t row_capacity;
    uint32_t key_size, row_size, slot_mask;
    uint32_t used_slots;
    sight_id last; // the highest id, which is also the number of rows
    bool failed;   // an insertion ran out of memory
};

#define SIGHT_TABLE(row_type, key_bytes) \
    ((struct sight_table){ .key_size = (key_bytes), .row_size = sizeof(row_type) })
#define SIGHT_SET(row_type) SIGHT_TABLE(row_type, sizeof(row_type))

// Frees the rows. The table stays usable, and empty.
void sight_table_deinit(struct sight_table *table);
// Forgets the rows and keeps their memory.
void sight_table_clear(struct sight_table *table);
// After keys were changed in place, and are still distinct. Not for a table of children.
void sight_table_rehash(struct sight_table *table);
// 0 when absent.
sight_id sight_table_find(const struct sight_table *table, const void *key);
// Finds the row, or adds one that is zero after its key. 0 when out of memory.
sight_id sight_table_intern(struct sight_table *table, const void *key);
// The same, but gives the row, or NULL.
void *sight_table_upsert(struct sight_table *table, const void *key);
// Interns a node of a tree, whose key begins with its parent's id in this table, or 0. Such a table is
// searched in no other way: a row that follows its parent's, as most do, is found there and never hashed.
sight_id sight_table_intern_child(struct sight_table *table, const void *key);

// In a table larger than the cache, each lookup waits for memory twice. This starts those loads for up to
// SIGHT_TABLE_BATCH keys at once, which lie `stride` bytes apart.
void sight_table_prefetch(const struct sight_table *table, const void *keys, size_t stride, size_t count);
enum {
    SIGHT_TABLE_BATCH = 64
};

// Valid until the next insertion. Row 0 exists once any other does.
static inline void *sight_table_row(const struct sight_table *table, sight_id id)
{
    return table->rows + (size_t)id * table->row_size;
}

uint64_t sight_hash(const void *bytes, size_t size);
