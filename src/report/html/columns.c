#include "report/html/columns.h"

#include <string.h>

#include "base/clock.h"

void sight_columns_add(struct sight_columns *table, const uint64_t *values)
{
    for (size_t i = 0; table->shape[i].name; i++) {
        struct sight_buffer *column = &table->bytes[i];
        uint64_t value = values[i];
        if (table->shape[i].type == SIGHT_COLUMN_TIME) {
            uint64_t previous = table->previous[i];
            uint64_t us = table->previous[i] = value / SIGHT_US;
            value = us < previous ? (previous - us) * 2 - 1 : (us - previous) * 2;
        }
        if (!value && !column->size)
            continue;
        size_t zeros = column->size ? 0 : table->rows;
        uint8_t *room = sight_buffer_room(column, zeros + SIGHT_VARINT_MAX);
        if (!room)
            continue;
        if (zeros)
            memset(room, 0, zeros);
        column->size += (size_t)(sight_varint_put(room + zeros, value) - room);
    }
    table->rows++;
}

// The first column with the same values, such as the durations for wall time; else the column itself.
static size_t first_like(const struct sight_columns *table, size_t index)
{
    const struct sight_buffer *column = &table->bytes[index];
    size_t first = 0;
    while (first < index && (table->shape[first].type != table->shape[index].type ||
                             table->bytes[first].size != column->size ||
                             memcmp(table->bytes[first].bytes, column->bytes, column->size) != 0))
        first++;
    return first;
}

void sight_columns_finish(struct sight_columns *table, const char *name, struct sight_json *json,
                          struct sight_buffer *body)
{
    static const char *const types[] = { "id", "amount", "time" };
    size_t offsets[SIGHT_COLUMNS_MAX] = { 0 };
    sight_json_object(json, name);
    sight_json_uint(json, "rows", table->rows);
    sight_json_object(json, "columns");
    for (size_t i = 0; table->shape[i].name; i++) {
        const struct sight_buffer *column = &table->bytes[i];
        sight_json_object(json, table->shape[i].name);
        sight_json_string(json, "type", types[table->shape[i].type]);
        if (column->size) {
            size_t first = first_like(table, i);
            offsets[i] = body->size;
            sight_json_uint(json, "offset", offsets[first]);
            if (first == i)
                sight_buffer_append(body, column->bytes, column->size);
        }
        sight_json_end_object(json);
        body->failed |= column->failed;
    }
    sight_json_end_object(json);
    sight_json_end_object(json);
    for (size_t i = 0; table->shape[i].name; i++)
        sight_buffer_deinit(&table->bytes[i]);
}
