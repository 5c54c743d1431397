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
    gc->longest_pause_ns =
        SIGHT_MAX(gc->longest_pause_ns,
                  event->step ? event->longest_ns : event->duration_ns / SIGHT_MAX(event->count, 1));
    if (has_attribute(catalog, event->attributes, "phase", "mark"))
        gc->mark_ns += slice->duration_ns;
    else if (has_attribute(catalog, event->attributes, "phase", "sweep"))
        gc->sweep_ns += slice->duration_ns;

    sight_id name = sight_label_value(catalog, event->attributes, "cause");
    struct sight_gc_cause *cause = name ? sight_table_upsert(&gc->causes, &name) : NULL;
    if (cause)
        cause->ns += slice->duration_ns;

    // A sum has no cycle's number, and counts the cycles that began in it.
    uint32_t begun = event->step ? slice->samples : 0;
    gc->runs += begun;
    gc->loads[event->process].runs += begun;
    gc->major_runs += has_attribute(catalog, event->attributes, "kind", "major") ? begun : 0;

    struct cycle key = { event->process, sight_label_value(catalog, event->attributes, "cycle"), false };
    struct cycle *cycle = key.number ? sight_table_upsert(cycles, &key) : NULL;
    if (cycle && !cycle->major && has_attribute(catalog, event->attributes, "kind", "major")) {
        cycle->major = true;
        gc->major_runs++;
    }
}

// On a crowded machine, samples meet a program's long bursts more than its short ones, and GC is a long one.
// So GC gets no more CPU time than its pauses lasted, where those were measured. On older Rubies, those of
// other Ractors are not.
static void add_loads(struct sight_gc *gc, const struct sight_view *view, const uint64_t *paused_ns)
{
    for (sight_id id = 1; id <= view->profile->threads.last; id++) {
        const struct sight_times *times = &view->threads[id].times;
        const struct sight_thread *thread = sight_thread_at(view->profile, id);
        struct sight_gc_load *load = &gc->loads[thread->process];
        load->in_other_ractor |= thread->ractor && times->gc_cpu_ns;
        load->gc_cpu_ns += times->gc_cpu_ns;
        load->cpu_ns += times->gc_cpu_ns + times->ruby_cpu_ns;
        load->wall_ns += times->states_ns[SIGHT_STATE_GC] + times->states_ns[SIGHT_STATE_RUBY];
    }
    for (sight_id id = 1; id <= view->profile->processes.last; id++) {
        struct sight_gc_load *load = &gc->loads[id];
        if (load->in_other_ractor)
            gc->misses_pauses |= paused_ns[id] < load->gc_cpu_ns / 2;
        else if (paused_ns[id])
            load->gc_cpu_ns = SIGHT_MIN(load->gc_cpu_ns, paused_ns[id]);
        gc->cpu_ns += load->gc_cpu_ns;
    }
}

static sight_id main_cause(const struct sight_table *causes)
{
    struct sight_gc_cause most = { 0 };
    for (sight_id id = 1; id <= causes->last; id++) {
        const struct sight_gc_cause *cause = sight_table_row(causes, id);
        most = cause->ns > most.ns ? *cause : most;
    }
    return most.name;
}

bool sight_gc_init(struct sight_gc *gc, const struct sight_view *view)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    size_t processes = (size_t)view->profile->processes.last + 1;
    *gc = (struct sight_gc){ .loads = calloc(processes, sizeof *gc->loads),
                             .causes = SIGHT_TABLE(struct sight_gc_cause, sizeof(sight_id)) };
    uint64_t *paused_ns = gc->loads ? calloc(processes, sizeof *paused_ns) : NULL;
    if (!paused_ns)
        return false;
    struct sight_table cycles = SIGHT_TABLE(struct cycle, offsetof(struct cycle, major));
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_SPAN, &slice);) {
        if (!sight_is_span(view, &slice, SIGHT_SPAN_GC))
            continue;
        add_span(gc, catalog, &slice, &cycles);
        paused_ns[slice.event->process] += slice.duration_ns;
    }
    add_loads(gc, view, paused_ns);
    free(paused_ns);
    gc->runs += cycles.last;
    for (sight_id id = 1; id <= cycles.last; id++)
        gc->loads[((const struct cycle *)sight_table_row(&cycles, id))->process].runs++;
    gc->main_cause = main_cause(&gc->causes);
    bool whole = !cycles.failed && !gc->causes.failed;
    sight_table_deinit(&cycles);
    return whole;
}

void sight_gc_deinit(struct sight_gc *gc)
{
    free(gc->loads);
    sight_table_deinit(&gc->causes);
}
