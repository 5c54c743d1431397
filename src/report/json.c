// All that the summary shows, for scripts.
#include "analysis/phrases.h"
#include "report/boot/requires.h"
#include "report/crash.h"
#include "report/findings.h"
#include "report/formats.h"
#include "report/libraries.h"
#include "report/memory/holders.h"
#include "report/memory/rss.h"
#include "report/method.h"
#include "report/overview.h"
#include "report/requests/tables.h"
#include "report/terminal.h"
#include "report/values.h"

enum {
    MOST_METHODS = 100, // of the application, and as many others
    MOST_SITES = 100,
};

static void write_where(const struct sight_view *view, sight_id stack, struct sight_json *json)
{
    if (!stack) {
        sight_json_null(json, "where");
        return;
    }
    sight_json_object(json, "where");
    sight_site_write_json(sight_site_of(&view->code, stack), json);
    sight_json_end_object(json);
}

static void write_process(const struct sight_overview *overview, const struct sight_process_row *row,
                          struct sight_json *json)
{
    const struct sight_view *view = overview->view;
    static const char *const properties[] = { SIGHT_PROPERTY_RUBY,     SIGHT_PROPERTY_ENGINE,
                                              SIGHT_PROPERTY_FEATURES, SIGHT_PROPERTY_CONTAINER,
                                              SIGHT_PROPERTY_HOST,     SIGHT_PROPERTY_DIRECTORY };
    const struct sight_process *process = sight_process_at(view->profile, row->process);
    sight_json_object(json, NULL);
    sight_json_uint(json, "pid", process->pid);
    sight_json_string(json, "title",
                      sight_process_property(view->profile, row->process, SIGHT_PROPERTY_TITLE));
    for (size_t i = 0; i < SIGHT_COUNT(properties); i++) {
        const char *value = sight_process_property(view->profile, row->process, properties[i]);
        sight_json_string(json, properties[i], *value ? value : NULL);
    }
    sight_json_seconds(json, "seconds", sight_view_process_ns(view, row->process));
    sight_json_times(json, &row->times);
    sight_json_seconds(json, "kernel_cpu_seconds", process->usage.cpu_ns);
    sight_json_seconds(json, "overhead_cpu_seconds", process->usage.overhead_cpu_ns);
    if (row->peak_rss_bytes) {
        sight_json_uint(json, "rss_bytes", row->rss_bytes);
        sight_json_uint(json, "peak_rss_bytes", row->peak_rss_bytes);
    }
    if (row->heap_bytes)
        sight_json_uint(json, "heap_bytes", row->heap_bytes);
    sight_rss_json(overview, row, json);
    sight_json_bool(json, "finished", process->finished);
    write_where(view, row->where, json);
    sight_json_end_object(json);
}

static void write_thread(const struct sight_overview *overview, sight_id id, struct sight_json *json)
{
    const struct sight_view *view = overview->view;
    const struct sight_thread *thread = sight_thread_at(view->profile, id);
    struct sight_phrase ractor = sight_phrase_ractor(view, id);
    uint64_t from_ns = SIGHT_MAX(thread->started_ns, view->from_ns);
    uint64_t to_ns = SIGHT_MIN(thread->ended_ns, view->to_ns);
    sight_json_object(json, NULL);
    sight_json_uint(json, "pid", sight_process_at(view->profile, thread->process)->pid);
    sight_json_string(json, "name", view->threads[id].name);
    sight_json_string(json, "ractor", *ractor.text ? ractor.text : NULL);
    sight_json_seconds(json, "seconds", SIGHT_EXCESS(to_ns, from_ns));
    sight_json_times(json, &view->threads[id].times);
    write_where(view, overview->thread_wheres[id], json);
    sight_json_end_object(json);
}

static void write_methods(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_view *view = overview->view;
    size_t split = overview->application_method_count;
    sight_json_string(json, "metric", sight_metric_name(view->options.metric));
    sight_json_unit(json, view->options.metric);
    sight_json_value(json, "total", view->options.metric, overview->outline.sum);
    sight_json_array(json, "methods");
    for (size_t i = 0; i < overview->methods.count; i++) {
        if ((i < split ? i : i - split) < sight_rows_of(view, "methods", MOST_METHODS))
            sight_json_method(json, view, &overview->methods.items[i]);
    }
    sight_json_end_array(json);
}

static void write_waits(const char *key, const struct sight_blame *waits, bool with_state,
                        struct sight_json *json)
{
    sight_json_array(json, key);
    for (size_t i = 0; i < waits->methods.count && i < sight_rows_of(waits->view, "waits", MOST_SITES); i++) {
        const struct sight_charge *wait = &waits->methods.items[i];
        sight_json_object(json, NULL);
        sight_site_write_json(sight_site_of(&waits->view->code, wait->stack), json);
        if (with_state) {
            sight_id caller = waits->view->code.stacks[wait->stack].caller_method;
            sight_json_string(json, "caller",
                              caller ? sight_string(&waits->view->profile->catalog, caller) : NULL);
            sight_json_string(json, "state", sight_state_name(sight_wait_state(wait)));
        }
        sight_json_seconds(json, "seconds", wait->value);
        sight_json_uint(json, "count", wait->count);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_objects(uint64_t bytes, uint64_t objects, uint64_t samples, struct sight_squares squares,
                          struct sight_json *json)
{
    sight_json_uint(json, "bytes", bytes);
    sight_json_uint(json, "objects", objects);
    sight_json_uint(json, "samples", samples);
    sight_json_number(json, "margin", sight_margin(sight_even_samples(objects, bytes, samples, squares)), 3);
}

static void write_memory(const char *key, const struct sight_blame *sites, struct sight_json *json)
{
    if (!sites->methods.count) {
        sight_json_null(json, key);
        return;
    }
    const struct sight_charge *most_objects = sites->methods.items;
    SIGHT_EACH (site, &sites->methods)
        most_objects = site->count > most_objects->count ? site : most_objects;
    sight_json_object(json, key);
    write_objects(sites->value, sites->count, sites->samples, sites->squares, json);
    sight_json_array(json, "sites");
    SIGHT_EACH (site, &sites->methods) {
        if ((size_t)(site - sites->methods.items) >= sight_rows_of(sites->view, "memory", MOST_SITES) &&
            site != most_objects)
            continue;
        sight_json_object(json, NULL);
        sight_site_write_json(sight_site_of(&sites->view->code, site->stack), json);
        sight_json_string(json, "class",
                          site->group ? sight_string(&sites->view->profile->catalog, site->group) : NULL);
        write_objects(site->value, site->count, site->samples, site->squares, json);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_end_object(json);
}

static void write_gc(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_gc *gc = &overview->gc;
    sight_json_object(json, "gc");
    sight_json_seconds(json, "cpu_seconds", gc->cpu_ns);
    sight_json_seconds(json, "seconds", overview->times.states_ns[SIGHT_STATE_GC]);
    sight_json_uint(json, "runs", gc->runs);
    sight_json_uint(json, "major_runs", gc->major_runs);
    sight_json_uint(json, "pauses", gc->pauses);
    sight_json_seconds(json, "mark_seconds", gc->mark_ns);
    sight_json_seconds(json, "sweep_seconds", gc->sweep_ns);
    sight_json_seconds(json, "longest_pause_seconds", gc->longest_pause_ns);
    sight_json_object(json, "causes");
    for (sight_id id = 1; id <= gc->causes.last; id++) {
        const struct sight_gc_cause *cause = sight_table_row(&gc->causes, id);
        sight_json_seconds(json, sight_string(&overview->view->profile->catalog, cause->name), cause->ns);
    }
    sight_json_end_object(json);
    sight_json_end_object(json);
}

static void write_caveats(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_profile *profile = overview->view->profile;
    sight_json_object(json, "losses");
    for (sight_id id = 1; id <= profile->losses.last; id++) {
        const struct sight_loss *loss = sight_table_row(&profile->losses, id);
        sight_json_uint(json, sight_string(&profile->catalog, loss->reason), loss->samples);
    }
    sight_json_end_object(json);
    sight_json_uint(json, "damaged_bytes", profile->damaged_bytes);
    sight_lines_write_json("notes", &overview->notes, json);
    sight_lines_write_json("why_empty", &overview->emptiness, json);
}

static void write_overview(const struct sight_overview *overview, struct sight_json *json)
{
    const struct sight_view *view = overview->view;
    sight_json_object(json, NULL);
    sight_json_seconds(json, "seconds", view->to_ns - view->from_ns);
    uint64_t start_ns = view->profile->start_epoch_ns;
    sight_json_string(json, "from",
                      *sight_phrase_window(view).text ? sight_date_iso(start_ns + view->from_ns).text : NULL);
    sight_json_string(json, "to",
                      *sight_phrase_window(view).text ? sight_date_iso(start_ns + view->to_ns).text : NULL);
    sight_json_seconds(json, "cpu_seconds", overview->times.cpu_ns);
    sight_json_uint(json, "samples", overview->times.samples);
    sight_json_uint(json, "lost_samples", overview->lost_samples);
    sight_json_number(json, "actual_rate", sight_actual_rate(&overview->usage), 1);
    sight_json_seconds(json, "overhead_cpu_seconds", overview->usage.overhead_cpu_ns);
    sight_findings_add_json(view, &overview->findings, "findings", json);
    sight_json_array(json, "processes");
    SIGHT_EACH (row, &overview->processes)
        write_process(overview, row, json);
    sight_json_end_array(json);
    sight_json_array(json, "threads");
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        if (sight_thread_is_shown(view, id))
            write_thread(overview, id, json);
    }
    sight_json_end_array(json);
    sight_labels_json(overview, json);
    sight_statements_json(overview, json);
    sight_tail_json(overview, json);
    sight_requires_json(overview, json);
    sight_tests_json(overview, json);
    write_methods(overview, json);
    write_waits("waits", &overview->waits, true, json);
    write_waits("fiber_waits", &overview->fiber_waits, false, json);
    write_memory("allocations", &overview->allocations, json);
    write_memory("heap", &overview->heap, json);
    sight_holders_json(overview, json);
    write_gc(overview, json);
    if (view->options.method)
        sight_method_write_json(view, json);
    sight_libraries_json(view, &overview->outline, json);
    sight_crashes_json(view, json);
    write_caveats(overview, json);
    sight_json_end_object(json);
    sight_buffer_byte(json->out, '\n');
}

static bool write_json(const struct sight_view *view, struct sight_buffer *out, struct sight_error *err)
{
    struct sight_overview overview;
    bool made = sight_overview_init(&overview, view, SIGHT_OF_ALL_TIME, err);
    if (made)
        write_overview(&overview, &(struct sight_json){ .out = out, .indented_levels = 2 });
    sight_overview_deinit(&overview);
    return made && (!out->failed || sight_fail_memory(err));
}

const struct sight_format sight_format_json = {
    .name = "json",
    .suffixes = { ".json" },
    .media_type = "application/json",
    .has_tables = true,
    .write = write_json,
};
