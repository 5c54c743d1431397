#include "report/memory/holders.h"

#include "analysis/phrases.h"
#include "report/sections.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    USUAL_ROWS = 3,
    DUMP_ROWS = 15,
    JSON_ROWS = 100,
    PATH_WIDTH = 110,
    // The summary has more to show than what any Ruby holds as it starts.
    LEAST_NOTABLE_BYTES = 1000000,
};

void sight_json_path(struct sight_json *json, const char *key, const struct sight_view *view, sight_id path)
{
    struct sight_buffer text = { 0 };
    sight_path_spell(&view->profile->catalog, path, &text);
    sight_json_string(json, key, path ? sight_buffer_string(&text) : NULL);
    json->out->failed |= text.failed;
    sight_buffer_deinit(&text);
}

void sight_put_path(const struct sight_view *view, sight_id path, size_t width, struct sight_buffer *out)
{
    struct sight_buffer text = { 0 };
    sight_path_spell(&view->profile->catalog, path, &text);
    sight_put_text(sight_buffer_string(&text), width, out);
    out->failed |= text.failed;
    sight_buffer_deinit(&text);
}

static const struct sight_heap_walk *walk_of(const struct sight_holders *holders,
                                             const struct sight_holder *holder)
{
    return sight_heap_walk_at(holders, sight_path_node_at(holders, holder->node)->walk);
}

static void put_row(const struct sight_holders *holders, const struct sight_holder *holder,
                    struct sight_buffer *out)
{
    const struct sight_view *view = holders->view;
    sight_buffer_printf(out, "%9s %11s  ", sight_amount_bytes((double)holder->bytes).text,
                        sight_amount_count((double)holder->objects).text);
    sight_put_path(view, holder->path, view->options.show ? SIZE_MAX : PATH_WIDTH, out);
    sight_put_style(view, SIGHT_STYLE_FAINT, out);
    if (holder->site) {
        sight_buffer_text(out, "  from ");
        sight_put_site(view, sight_site_of(&view->code, holder->site), out);
    }
    uint64_t shared_bytes = holder->bytes - holder->retained_bytes;
    if (shared_bytes > holder->bytes / 4)
        sight_buffer_printf(out, "  (%s is also held elsewhere)",
                            sight_amount_percent((double)shared_bytes, (double)holder->bytes, false).text);
    if (holder->processes > 1)
        sight_buffer_printf(out, "  (in %u processes)", holder->processes);
    if (holder->ended)
        sight_buffer_printf(out, "  (at %s; it ended later)",
                            sight_amount_ns((double)walk_of(holders, holder)->time_ns).text);
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    sight_buffer_byte(out, '\n');
}

void sight_holders_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    const struct sight_holders *holders = &overview->holders;
    bool is_subject = view->options.metric == SIGHT_METRIC_RETAINED_BYTES;
    uint64_t least_bytes = is_subject || sight_rows_are_chosen(view) ? 0 : LEAST_NOTABLE_BYTES;
    if (!holders->merged.count || holders->merged.items->bytes < least_bytes)
        return;
    sight_put_line(view, SIGHT_STYLE_STRONG, out, "HOLDERS  %s in %s that the program can reach",
                   sight_amount_bytes((double)holders->bytes).text,
                   sight_phrase_count(holders->objects, "object", "objects").text);
    size_t rows =
        SIGHT_MIN(holders->merged.count, sight_rows_wanted(view, is_subject ? DUMP_ROWS : USUAL_ROWS));
    for (size_t i = 0; i < rows && holders->merged.items[i].bytes >= least_bytes; i++)
        put_row(holders, &holders->merged.items[i], out);
    sight_buffer_byte(out, '\n');
}

static void write_holder(const struct sight_holders *holders, const struct sight_holder *holder,
                         struct sight_json *json)
{
    const struct sight_view *view = holders->view;
    const struct sight_heap_walk *walk = walk_of(holders, holder);
    sight_json_object(json, NULL);
    sight_json_path(json, "path", view, holder->path);
    sight_json_uint(json, "bytes", holder->bytes);
    sight_json_uint(json, "objects", holder->objects);
    sight_json_uint(json, "retained_bytes", holder->retained_bytes);
    sight_json_uint(json, "entries", holder->entries);
    sight_json_string(json, "class",
                      holder->class_name ? sight_string(&view->profile->catalog, holder->class_name) : NULL);
    sight_json_uint(json, "pid", sight_process_at(view->profile, (sight_id)walk->process)->pid);
    sight_json_uint(json, "processes", holder->processes);
    sight_json_seconds(json, "at_seconds", walk->time_ns);
    sight_json_bool(json, "ended", holder->ended);
    if (holder->site) {
        sight_json_object(json, "allocated_in");
        sight_site_write_json(sight_site_of(&view->code, holder->site), json);
        sight_json_end_object(json);
    } else {
        sight_json_null(json, "allocated_in");
    }
    sight_json_end_object(json);
}

void sight_holders_json(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_holders *holders = &overview->holders;
    sight_json_array(json, "holders");
    for (size_t i = 0; i < holders->merged.count && i < sight_rows_of(overview->view, "holders", JSON_ROWS);
         i++)
        write_holder(holders, &holders->merged.items[i], json);
    sight_json_end_array(json);
}
