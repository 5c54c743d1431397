#include "base/json.h"

#include <math.h>

#include "base/array.h"
#include "base/text.h"

void sight_decimal(struct sight_buffer *out, uint64_t value, unsigned decimals)
{
    for (; decimals && value % 10 == 0; decimals--)
        value /= 10;
    unsigned digits = 1;
    for (uint64_t limit = 10; digits < 20 && value >= limit; limit *= 10)
        digits++;
    digits = SIGHT_MAX(digits, decimals + 1);
    size_t size = digits + (decimals ? 1 : 0);
    uint8_t *at = sight_buffer_room(out, size);
    if (!at)
        return;
    out->size += size;
    at += size;
    for (unsigned place = 0; place < digits; place++, value /= 10) {
        if (place && place == decimals)
            *--at = '.';
        *--at = (uint8_t)('0' + value % 10);
    }
}

static void new_line(struct sight_json *json)
{
    sight_buffer_printf(json->out, "\n%*s", (int)json->depth * 2, "");
}

static void begin_value(struct sight_json *json, const char *key)
{
    if (json->follows_value)
        sight_buffer_byte(json->out, ',');
    if (json->depth && json->depth <= json->indented_levels)
        new_line(json);
    else if (json->follows_value && json->indented_levels)
        sight_buffer_byte(json->out, ' ');
    if (key) {
        sight_text_json(json->out, key);
        sight_buffer_text(json->out, json->indented_levels ? ": " : ":");
    }
    json->follows_value = true;
}

static void open_bracket(struct sight_json *json, const char *key, char bracket)
{
    begin_value(json, key);
    sight_buffer_byte(json->out, (uint8_t)bracket);
    json->depth++;
    json->follows_value = false;
}

static void close_bracket(struct sight_json *json, char bracket)
{
    if (json->depth-- <= json->indented_levels && json->follows_value)
        new_line(json);
    sight_buffer_byte(json->out, (uint8_t)bracket);
    json->follows_value = true;
}

void sight_json_object(struct sight_json *json, const char *key)
{
    open_bracket(json, key, '{');
}

void sight_json_end_object(struct sight_json *json)
{
    close_bracket(json, '}');
}

void sight_json_array(struct sight_json *json, const char *key)
{
    open_bracket(json, key, '[');
}

void sight_json_end_array(struct sight_json *json)
{
    close_bracket(json, ']');
}

void sight_json_raw(struct sight_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    sight_buffer_text(json->out, text);
}

void sight_json_null(struct sight_json *json, const char *key)
{
    sight_json_raw(json, key, "null");
}

void sight_json_bool(struct sight_json *json, const char *key, bool value)
{
    sight_json_raw(json, key, value ? "true" : "false");
}

void sight_json_string(struct sight_json *json, const char *key, const char *text)
{
    begin_value(json, key);
    if (text)
        sight_text_json(json->out, text);
    else
        sight_buffer_text(json->out, "null");
}

void sight_json_scaled(struct sight_json *json, const char *key, uint64_t value, unsigned decimals)
{
    begin_value(json, key);
    sight_decimal(json->out, value, decimals);
}

void sight_json_uint(struct sight_json *json, const char *key, uint64_t value)
{
    sight_json_scaled(json, key, value, 0);
}

void sight_json_int(struct sight_json *json, const char *key, int64_t value)
{
    sight_json_raw(json, key, value < 0 ? "-" : "");
    sight_decimal(json->out, value < 0 ? 0 - (uint64_t)value : (uint64_t)value, 0);
}

void sight_json_number(struct sight_json *json, const char *key, double value, unsigned decimals)
{
    double scaled = round(fabs(value) * pow(10, decimals));
    if (!isfinite(value)) {
        sight_json_null(json, key);
    } else if (scaled < 0x1p63) {
        sight_json_raw(json, key, value < 0 && scaled > 0 ? "-" : "");
        sight_decimal(json->out, (uint64_t)scaled, decimals);
    } else {
        begin_value(json, key);
        sight_buffer_printf(json->out, "%.0f", value);
    }
}
