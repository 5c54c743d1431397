#include "report/memory/holder_changes.h"

#include <math.h>

#include "analysis/changes/holder_changes.h"
#include "report/memory/holders.h"
#include "report/terminal.h"

enum {
    MOST_ROWS = 15,
    MOST_JSON_ROWS = 500,
    PATH_WIDTH = 110,
    // A path that holds little counts as its parent, so on one side it may seem new.
    SMALLEST_SHARE = 2000,
};

static const struct sight_view *view_of(const struct sight_diff *diff,
                                        const struct sight_holder_change *change)
{
    return change->side == SIGHT_BEFORE ? &diff->before : &diff->after;
}

static double difference(const uint64_t values[SIGHT_SIDES])
{
    return (double)values[SIGHT_AFTER] - (double)values[SIGHT_BEFORE];
}

static bool find_changes(const struct sight_diff *diff, sight_holder_changes *changes)
{
    bool whole = sight_find_holder_changes(&diff->before, &diff->after, changes);
    double least_bytes = SIGHT_MAX(diff->total.before, diff->total.after) / SMALLEST_SHARE;
    while (changes->count && fabs(difference(changes->items[changes->count - 1].bytes)) < least_bytes)
        changes->count--;
    return whole;
}

static void put_signed(double value, struct sight_amount size, int width, struct sight_buffer *out)
{
    sight_buffer_printf(out, "%*c%s", SIGHT_MAX(width - (int)strlen(size.text), 1), value < 0 ? '-' : '+',
                        size.text);
}

void sight_holder_changes_text(const struct sight_diff *diff, struct sight_buffer *out)
{
    sight_holder_changes changes = { 0 };
    out->failed |= !find_changes(diff, &changes);
    sight_buffer_byte(out, '\n');
    if (changes.count)
        sight_put_line(&diff->after, SIGHT_STYLE_STRONG, out, "%10s %10s %11s %12s  HOLDER", "BEFORE",
                       "AFTER", "CHANGE", "OBJECTS");
    else
        sight_buffer_text(out, "No holder has changed by much.\n");
    for (size_t i = 0; i < changes.count && i < MOST_ROWS; i++) {
        const struct sight_holder_change *change = &changes.items[i];
        for (enum sight_side side = 0; side < SIGHT_SIDES; side++)
            sight_buffer_printf(out, "%10s ",
                                change->bytes[side] ? sight_amount_bytes((double)change->bytes[side]).text
                                                    : "-");
        sight_put_style(&diff->after, change->side == SIGHT_AFTER ? SIGHT_STYLE_ALERT : SIGHT_STYLE_GOOD,
                        out);
        put_signed(difference(change->bytes), sight_amount_bytes(fabs(difference(change->bytes))), 11, out);
        sight_put_style(&diff->after, SIGHT_STYLE_PLAIN, out);
        put_signed(difference(change->objects), sight_amount_count(fabs(difference(change->objects))), 13,
                   out);
        sight_buffer_text(out, "  ");
        sight_put_path(view_of(diff, change), change->path, PATH_WIDTH, out);
        sight_buffer_byte(out, '\n');
    }
    if (changes.count > MOST_ROWS)
        sight_put_line(&diff->after, SIGHT_STYLE_FAINT, out, "and more, with -f json");
    SIGHT_FREE(&changes);
}

void sight_holder_changes_json(const struct sight_diff *diff, struct sight_json *json)
{
    sight_holder_changes changes = { 0 };
    json->out->failed |= !find_changes(diff, &changes);
    sight_json_array(json, "holders");
    for (size_t i = 0; i < changes.count && i < MOST_JSON_ROWS; i++) {
        const struct sight_holder_change *change = &changes.items[i];
        sight_json_object(json, NULL);
        sight_json_path(json, "path", view_of(diff, change), change->path);
        sight_json_uint(json, "before", change->bytes[SIGHT_BEFORE]);
        sight_json_uint(json, "after", change->bytes[SIGHT_AFTER]);
        sight_json_number(json, "change", difference(change->bytes), 0);
        sight_json_uint(json, "objects_before", change->objects[SIGHT_BEFORE]);
        sight_json_uint(json, "objects_after", change->objects[SIGHT_AFTER]);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    SIGHT_FREE(&changes);
}
