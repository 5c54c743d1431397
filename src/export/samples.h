// A view as pprof and OTLP want it: one sample for each stack and set of labels, with a value for each
// metric.
#pragma once

#include "export/encode.h"

// Strings are ids in `strings` of the samples.
struct sight_sample_key {
    sight_id process;
    sight_id stack;
    sight_id labels;
    sight_id thread_name;
    uint32_t tid;
    sight_id state;
    sight_id class_name;
};

struct sight_sample {
    struct sight_sample_key key;
    uint64_t observations;
    uint64_t values[]; // in the order of the encoding's metrics
};

struct sight_samples {
    const struct sight_view *view;
    const struct sight_encoding *encoding;
    struct sight_table rows;      // in the order of their stacks, so it cannot be searched
    sight_id *string_ids;         // in `strings`, by the profile's; 0 until one is used
    struct sight_catalog strings; // the export's string table; nothing else in it is used
    struct sight_buffer scratch;
};

// Deinit is due either way.
bool sight_samples_init(struct sight_samples *samples, const struct sight_view *view,
                        const struct sight_encoding *encoding, struct sight_error *err);
void sight_samples_deinit(struct sight_samples *samples);
bool sight_samples_failed(const struct sight_samples *samples);

// These give an index into the export's string table.
sight_id sight_samples_text(struct sight_samples *samples, const char *text);
sight_id sight_samples_string(struct sight_samples *samples, sight_id profile_string);
// An application's key that is among `reserved`, which ends in NULL, gets the prefix "label.".
sight_id sight_samples_key(struct sight_samples *samples, sight_id key, const char *const *reserved);

// The table, as repeated `field`.
void sight_samples_write_strings(const struct sight_samples *samples, uint32_t field,
                                 struct sight_buffer *out);
// The ValueType messages of both formats.
void sight_samples_write_type(struct sight_samples *samples, uint32_t field, const char *type,
                              const char *unit, struct sight_buffer *out);
void sight_samples_write_metric(struct sight_samples *samples, uint32_t field, enum sight_metric metric,
                                struct sight_buffer *out);
// Writes the period's type, and returns the period.
uint64_t sight_samples_write_period(struct sight_samples *samples, uint32_t field, enum sight_metric metric,
                                    struct sight_buffer *out);
