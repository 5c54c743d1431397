#include "report/values.h"

static const char *or_null(const char *text)
{
    return text && *text ? text : NULL;
}

void sight_site_write_json(struct sight_site site, struct sight_json *json)
{
    sight_json_string(json, "function", or_null(site.function));
    sight_json_string(json, "file", or_null(site.file));
    if (site.line)
        sight_json_uint(json, "line", site.line);
    else
        sight_json_null(json, "line");
}

void sight_json_seconds(struct sight_json *json, const char *key, uint64_t ns)
{
    sight_json_scaled(json, key, ns, 9);
}

void sight_json_times(struct sight_json *json, const struct sight_times *times)
{
    sight_json_seconds(json, "cpu_seconds", times->cpu_ns);
    sight_json_object(json, "states");
    for (size_t state = 0; state < SIGHT_STATES; state++) {
        if (times->states_ns[state])
            sight_json_seconds(json, sight_state_name(state), times->states_ns[state]);
    }
    sight_json_end_object(json);
    sight_json_uint(json, "waits", times->waits);
    sight_json_uint(json, "gvl_waits", times->gvl_waits);
    sight_json_uint(json, "samples", times->samples);
}

void sight_json_known_seconds(struct sight_json *json, const char *key, uint64_t ns)
{
    if (ns)
        sight_json_seconds(json, key, ns);
    else
        sight_json_null(json, key);
}

void sight_json_value(struct sight_json *json, const char *key, enum sight_metric metric, uint64_t value)
{
    sight_json_scaled(json, key, value, sight_metrics[metric].unit == SIGHT_UNIT_NANOSECONDS ? 9 : 0);
}

void sight_json_unit(struct sight_json *json, enum sight_metric metric)
{
    enum sight_unit unit = sight_metrics[metric].unit;
    sight_json_string(json, "unit", unit == SIGHT_UNIT_NANOSECONDS ? "seconds" : sight_unit_name(unit));
}

void sight_json_function(struct sight_json *json, const struct sight_view *view, sight_id name,
                         sight_id function, uint32_t line)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_function_facts *facts = &view->code.functions[function];
    const char *file = sight_string(catalog, sight_function_at(catalog, function).file);
    sight_site_write_json((struct sight_site){ sight_string(catalog, name), file, line }, json);
    sight_json_string(json, "owner", sight_owner_name(facts->owner));
    if (facts->gem)
        sight_json_string(json, "gem", sight_string(catalog, facts->gem));
}

void sight_json_method(struct sight_json *json, const struct sight_view *view,
                       const struct sight_method *method)
{
    uint64_t samples;
    uint64_t value = sight_method_value(view, method, &samples);
    sight_json_object(json, NULL);
    sight_json_function(json, view, method->name, method->function, method->line);
    sight_json_value(json, "self", view->options.metric, value);
    sight_json_value(json, "leaf", view->options.metric, method->self);
    sight_json_value(json, "total", view->options.metric, method->total);
    sight_json_uint(json, "samples", samples);
    sight_json_end_object(json);
}
