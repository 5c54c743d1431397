// The tables of a page's data. Each column is a run of varints, which viewer/payload.js reads on first use.
#pragma once

#include "base/json.h"

enum {
    SIGHT_COLUMNS_MAX = 32
};

enum sight_column_type {
    SIGHT_COLUMN_ID,     // fits in 32 bits
    SIGHT_COLUMN_AMOUNT, // of any size
    SIGHT_COLUMN_TIME,   // nanoseconds, stored as zigzag differences of microseconds
};

struct sight_column {
    const char *name;
    enum sight_column_type type;
};

// Start with { .shape = ... }, which ends in a column without a name.
struct sight_columns {
    const struct sight_column *shape;
    size_t rows;
    struct sight_buffer bytes[SIGHT_COLUMNS_MAX]; // empty while all zeros
    uint64_t previous[SIGHT_COLUMNS_MAX];
};

// Takes a value for each column.
void sight_columns_add(struct sight_columns *table, const uint64_t *values);
// Describes the table under the key `name`, moves its columns to `body`, and frees them.
void sight_columns_finish(struct sight_columns *table, const char *name, struct sight_json *json,
                          struct sight_buffer *body);
