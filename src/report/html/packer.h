// What the parts of a page's data share. Functions, frames, labels and strings keep the catalog's ids. Those
// that the view does not use are blank, so that a filtered page gives away no name that was filtered out.
#pragma once

#include "report/html/columns.h"
#include "report/html/page.h"

struct sight_packer {
    const struct sight_view *view;
    const struct sight_catalog *catalog;
    const struct sight_page_change *change; // may be NULL
    struct sight_json json;
    struct sight_buffer header, body;
    struct {
        bool *strings, *functions, *frames, *labels, *threads;
    } used;
    sight_id *stack_numbers; // by stack: first whether it is used, and then its place in the page
    struct sight_table libraries, statements;
    struct sight_metric_table {
        const char *name;
        bool has_values;
    } metrics[SIGHT_METRICS];
    bool failed; // memory ran out
};

static inline sight_id sight_mark_used(bool *used, sight_id id)
{
    used[id] = true;
    return id;
}

static inline void sight_pack_table(struct sight_packer *packer, const char *name,
                                    struct sight_columns *table)
{
    sight_columns_finish(table, name, &packer->json, &packer->body);
}

// These add tables, and are called in this order: each marks what it uses of the later ones.
void sight_mark_stacks(struct sight_packer *packer);
void sight_pack_stacks(struct sight_packer *packer);
void sight_pack_events(struct sight_packer *packer);
void sight_pack_coverage(struct sight_packer *packer);
void sight_pack_pulses(struct sight_packer *packer);
void sight_pack_code(struct sight_packer *packer);

// These add keys to the header, after the tables.
void sight_pack_statements(struct sight_packer *packer);
void sight_pack_sources(struct sight_packer *packer);
void sight_pack_zones(struct sight_packer *packer);
