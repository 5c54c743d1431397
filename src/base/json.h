// Writes JSON to a buffer, and places the commas. `key` is NULL inside an array and at the top.
// Strings may hold any bytes, and the result is safe inside an HTML <script>.
#pragma once

#include "base/buffer.h"

// Start with { .out = buffer }.
struct sight_json {
    struct sight_buffer *out;
    unsigned indented_levels; // values nested at most this deep get a line each; deeper ones share a line
    unsigned depth;
    bool follows_value;
};

void sight_json_object(struct sight_json *json, const char *key);
void sight_json_end_object(struct sight_json *json);
void sight_json_array(struct sight_json *json, const char *key);
void sight_json_end_array(struct sight_json *json);

// NULL text gives null.
void sight_json_string(struct sight_json *json, const char *key, const char *text);
void sight_json_uint(struct sight_json *json, const char *key, uint64_t value);
void sight_json_int(struct sight_json *json, const char *key, int64_t value);
// `value` over ten to the power of `decimals`, exactly: nanoseconds with 9 decimals give seconds.
void sight_json_scaled(struct sight_json *json, const char *key, uint64_t value, unsigned decimals);
// Rounded to at most `decimals` places, whatever the locale. Null when it is not finite.
void sight_json_number(struct sight_json *json, const char *key, double value, unsigned decimals);
void sight_json_bool(struct sight_json *json, const char *key, bool value);
void sight_json_null(struct sight_json *json, const char *key);
// `text` is JSON already.
void sight_json_raw(struct sight_json *json, const char *key, const char *text);

// The digits of sight_json_scaled alone, for other texts. At most 19 decimals.
void sight_decimal(struct sight_buffer *out, uint64_t value, unsigned decimals);
