#include "analysis/gc.h"

#include <string.h>

struct cycle {
    sight_id process, number; // the number is a string
    bool major;
};

static bool has_attribute(const struct sight_catalog *catalog, sight_id attributes, const char *key,
                          const char *value)
{
    return strcmp(sight_string(catalog, sight_label_value(catalog, attributes, key)), value) == 0;
}

static void add_span(struct sight_gc *gc, const struct sight_catalog *catalog,
                     const struct sight_slice *slice, struct sight_table *cycles)
{
    const struct sight_event *event = slice->event;
    gc->ns += slice->duration_ns;
    gc->pauses += slice->count;
    gc->longest_pause_ns = SIGHT_MAX(gc->longest_pause_ns, event->duration_ns / SIGHT_MAX(event->count, 1));
    if (has_attribute(catalog, event->attributes, "phase", "mark"))
        gc->mark_ns += slice->duration_ns;
    else if (has_attribute(catalog, event->attributes, "phase", "sweep"))
        gc->sweep_ns += slice->duration_ns;

    sight_id name = sight_label_value(catalog, event->attributes, "cause");
    struct sight_gc_cause *cause = name ? sight_table_upsert(&gc->causes, &name) : NULL;
    if (cause)
        cause->ns += slice->duration_ns;

    struct cycle key = { event->process, sight_label_value(catalog, event->attributes, "cycle"), false };
    struct cycle *cycle = key.number ? sight_table_upsert(cycles, &key) : NULL;
    if (cycle && !cycle->major && has_attribute(catalog, event->attributes, "kind", "major")) {
        cycle->major = true;
        gc->major_runs++;
    }
}

bool sight_gc_init(struct sight_gc *gc, const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    *gc = (struct sight_gc){ .causes = SIGHT_TABLE(struct sight_gc_cause, sizeof(sight_id)) };
    struct sight_table cycles = SIGHT_TABLE(struct cycle, offsetof(struct cycle, major));
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (strcmp(sight_string(catalog, slice.event->name), SIGHT_SPAN_GC) == 0)
            add_span(gc, catalog, &slice, &cycles);
    }
    gc->runs = cycles.last;
    uint64_t most_ns = 0;
    for (sight_id id = 1; id <= gc->causes.last; id++) {
        const struct sight_gc_cause *cause = sight_table_row(&gc->causes, id);
        if (cause->ns > most_ns) {
            most_ns = cause->ns;
            gc->main_cause = cause->name;
        }
    }
    bool whole = !cycles.failed && !gc->causes.failed;
    sight_table_deinit(&cycles);
    return whole;
}

void sight_gc_deinit(struct sight_gc *gc)
{
    sight_table_deinit(&gc->causes);
}
