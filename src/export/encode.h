// pprof and OTLP, for files and for uploads. Neither encoder compresses.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

struct sight_attribute {
    const char *key, *value;
};

struct sight_encoding {
    // Each at most once. The first is pprof's default and gives its period type. Pyroscope names a pprof
    // upload after one of its types, so CPU, wall time and memory take an upload each.
    const enum sight_metric *metrics;
    size_t metric_count;
    // OTLP's resource attributes, which override those of the process; pprof's comments.
    const struct sight_attribute *attributes;
    size_t attribute_count;
    bool sample_counts;   // pprof gets samples/count as its first type
    bool without_threads; // leaves out the labels that tell threads apart, and with them many series
    bool plain_keys;      // in labels' keys, what Pyroscope refuses becomes an underscore
};

bool sight_pprof_encode(const struct sight_view *view, const struct sight_encoding *encoding,
                        struct sight_buffer *out, struct sight_error *err);
// An ExportProfilesServiceRequest: a resource for each process, with a profile for each metric that it has.
bool sight_otlp_encode(const struct sight_view *view, const struct sight_encoding *encoding,
                       struct sight_buffer *out, struct sight_error *err);

// The view's metric, then every other that has a value in it. Returns how many.
size_t sight_recorded_metrics(const struct sight_view *view, enum sight_metric metrics[SIGHT_METRICS]);
// As Go and Pyroscope name it, such as "inuse_space".
const char *sight_sample_type_name(enum sight_metric metric);
