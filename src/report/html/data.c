// The viewer's data: gzip of a JSON header, a NUL, and the columns of the tables that the header lists.
#include <string.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "report/formats.h"
#include "report/html/packer.h"
#include "report/libraries.h"

static void write_names(struct sight_json *json, const char *key, const char *(*name_of)(size_t))
{
    sight_json_array(json, key);
    for (size_t i = 0; name_of(i); i++)
        sight_json_string(json, NULL, name_of(i));
    sight_json_end_array(json);
}

static const char *owner_name(size_t owner)
{
    return owner < SIGHT_OWNERS ? sight_owner_name((enum sight_owner)owner) : NULL;
}

static void write_vocabulary(struct sight_packer *packer)
{
    struct sight_json *json = &packer->json;
    write_names(json, "states", sight_state_name);
    write_names(json, "reasons", sight_reason_name);
    write_names(json, "owners", owner_name);
    sight_json_array(json, "metrics");
    for (enum sight_metric metric = 0; metric < SIGHT_METRICS; metric++) {
        if (!packer->metrics[metric].has_values && metric != packer->view->options.metric)
            continue;
        sight_json_object(json, NULL);
        sight_json_string(json, "name", sight_metrics[metric].name);
        sight_json_string(json, "title", sight_metrics[metric].title);
        sight_json_string(json, "unit", sight_unit_name(sight_metrics[metric].unit));
        sight_json_string(json, "table", packer->metrics[metric].name);
        sight_json_bool(json, "census",
                        sight_metrics[metric].kind == SIGHT_EVENT_HEAP ||
                            sight_metrics[metric].kind == SIGHT_EVENT_HOLDER);
        sight_json_bool(json, "states", sight_metrics[metric].kind == SIGHT_EVENT_TIME);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_array(json, "libraries");
    for (sight_id id = 1; id <= packer->libraries.last; id++) {
        sight_json_object(json, NULL);
        sight_library_name_json(packer->view, &packer->libraries, id, json);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_processes(struct sight_packer *packer)
{
    static const char *const keys[] = { SIGHT_PROPERTY_TITLE, SIGHT_PROPERTY_RUBY, SIGHT_PROPERTY_DIRECTORY,
                                        SIGHT_PROPERTY_ENGINE };
    const struct sight_profile *profile = packer->view->profile;
    struct sight_json *json = &packer->json;
    sight_json_array(json, "processes");
    for (sight_id id = 1; id <= profile->processes.last; id++) {
        if (!sight_view_has_process(packer->view, id))
            continue;
        sight_json_object(json, NULL);
        sight_json_uint(json, "id", id);
        sight_json_uint(json, "pid", sight_process_at(profile, id)->pid);
        for (size_t i = 0; i < SIGHT_COUNT(keys); i++)
            sight_json_string(json, keys[i], sight_process_property(profile, id, keys[i]));
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_threads(struct sight_packer *packer)
{
    const struct sight_view *view = packer->view;
    struct sight_json *json = &packer->json;
    sight_json_array(json, "threads");
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        const struct sight_thread *thread = sight_thread_at(view->profile, id);
        if (!packer->used.threads[id])
            continue;
        sight_json_object(json, NULL);
        sight_json_uint(json, "id", id);
        sight_json_uint(json, "process", thread->process);
        sight_json_uint(json, "serial", thread->serial);
        sight_json_string(json, "name", view->threads[id].name);
        sight_json_string(json, "family", sight_string(packer->catalog, view->threads[id].family));
        sight_json_uint(json, "ractor", thread->ractor);
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_options(struct sight_packer *packer)
{
    const struct sight_view *view = packer->view;
    const struct sight_view_options *options = &view->options;
    struct sight_json *json = &packer->json;
    sight_json_uint(json, "from", view->from_ns);
    sight_json_uint(json, "to", view->to_ns);
    sight_json_scaled(json, "epoch", view->profile->start_epoch_ns / SIGHT_US, 3);
    sight_json_string(json, "title", options->title);
    sight_json_string(json, "metric", sight_metrics[options->metric].name);
    sight_json_string(json, "method", options->method ? sight_string(packer->catalog, view->method) : NULL);
    sight_json_bool(json, "chosen",
                    options->metric_chosen || options->metric != SIGHT_METRIC_CPU || packer->change);
    sight_json_array(json, "filters");
    if (options->thread_glob)
        sight_json_string(json, NULL, options->thread_glob);
    for (size_t i = 0; i < options->label_count; i++)
        sight_json_string(json, NULL, options->labels[i]);
    for (size_t state = 0; state < SIGHT_STATES; state++) {
        if (options->states >> state & 1)
            sight_json_string(json, NULL, sight_state_name(state));
    }
    sight_json_end_array(json);
}

static void write_tables(struct sight_packer *packer)
{
    sight_json_object(&packer->json, "tables");
    sight_mark_stacks(packer);
    sight_pack_stacks(packer);
    sight_pack_events(packer);
    sight_pack_coverage(packer);
    sight_pack_pulses(packer);
    sight_pack_code(packer);
    sight_json_end_object(&packer->json);
}

static void pack(struct sight_packer *packer, const char *report, struct sight_buffer *out)
{
    struct sight_json *json = &packer->json;
    sight_json_object(json, NULL);
    sight_json_raw(json, "report", report);
    sight_json_raw(json, "diff", packer->change ? packer->change->json : "null");
    write_options(packer);
    write_tables(packer);
    sight_pack_statements(packer);
    sight_pack_sources(packer);
    sight_pack_zones(packer);
    write_vocabulary(packer);
    write_processes(packer);
    write_threads(packer);
    sight_json_array(json, "strings");
    for (sight_id id = 0; id <= packer->catalog->strings.last; id++)
        sight_json_string(json, NULL, sight_string(packer->catalog, packer->used.strings[id] ? id : 0));
    sight_json_end_array(json);
    sight_json_end_object(json);

    sight_buffer_byte(&packer->header, 0);
    sight_buffer_append(&packer->header, packer->body.bytes, packer->body.size);
    packer->header.failed |= packer->body.failed;
    sight_buffer_deinit(&packer->body);
    sight_gzip(&packer->header, out);
    sight_buffer_deinit(&packer->header);
}

static void *zeros_for(struct sight_packer *packer, const struct sight_table *table, size_t size)
{
    void *zeros = calloc((size_t)table->last + 1, size);
    packer->failed |= !zeros;
    return zeros;
}

bool sight_html_data(const struct sight_view *view, const struct sight_page_change *change,
                     struct sight_buffer *out, struct sight_error *err)
{
    struct sight_view whole = *view;
    whole.options.method = NULL;
    whole.options.tail = true;
    struct sight_buffer report = { 0 };
    if (!sight_format_json.write(&whole, &report, err)) {
        sight_buffer_deinit(&report);
        return false;
    }
    const char *report_text = sight_buffer_string(&report);
    const struct sight_catalog *catalog = &view->profile->catalog;
    struct sight_packer packer = { .view = view,
                                   .catalog = catalog,
                                   .change = change,
                                   .json.out = &packer.header,
                                   .failed = report.failed };
    packer.used.strings = zeros_for(&packer, &catalog->strings, sizeof(bool));
    packer.used.functions = zeros_for(&packer, &catalog->functions, sizeof(bool));
    packer.used.frames = zeros_for(&packer, &catalog->frames, sizeof(bool));
    packer.used.labels = zeros_for(&packer, &catalog->labels, sizeof(bool));
    packer.used.threads = zeros_for(&packer, &view->profile->threads, sizeof(bool));
    packer.stack_numbers = zeros_for(&packer, &catalog->stacks, sizeof(sight_id));
    if (!packer.failed)
        pack(&packer, report_text, out);
    free(packer.used.strings);
    free(packer.used.functions);
    free(packer.used.frames);
    free(packer.used.labels);
    free(packer.used.threads);
    free(packer.stack_numbers);
    sight_table_deinit(&packer.libraries);
    sight_table_deinit(&packer.statements);
    sight_buffer_deinit(&report);
    return (!packer.failed && !out->failed) || sight_fail_memory(err);
}
