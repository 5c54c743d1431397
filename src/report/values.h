// Metrics and methods as the JSON reports give them: times in seconds, the rest as whole numbers.
#pragma once

#include "analysis/methods.h"
#include "base/json.h"

void sight_json_seconds(struct sight_json *json, const char *key, uint64_t ns);
// Null for 0.
void sight_json_known_seconds(struct sight_json *json, const char *key, uint64_t ns);
// The keys cpu_seconds, states, waits, gvl_waits and samples.
void sight_json_times(struct sight_json *json, const struct sight_times *times);
void sight_json_value(struct sight_json *json, const char *key, enum sight_metric metric, uint64_t value);
// The key "unit": seconds, count or bytes.
void sight_json_unit(struct sight_json *json, enum sight_metric metric);
// The keys function, file, line, owner and gem.
void sight_json_function(struct sight_json *json, const struct sight_view *view, sight_id name,
                         sight_id function, uint32_t line);
// An object in an array.
void sight_json_method(struct sight_json *json, const struct sight_view *view,
                       const struct sight_method *method);
// The keys function, file and line, each null when unknown.
void sight_site_write_json(struct sight_site site, struct sight_json *json);
