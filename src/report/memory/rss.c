#include "report/memory/rss.h"

#include <inttypes.h>
#include <string.h>

#include "analysis/memory/waste.h"
#include "analysis/phrases.h"
#include "report/terminal.h"

enum {
    MOST_PROCESSES = 3,
    MOST_SITES = 10,
    NOTABLE_RISE_BYTES = 120000000, // more than garbage usually comes to
    FEW_ARENAS = 2,
    READING_SLACK = 50, // one part in so many
};

// The last count of the RSS is a moment later than the last reading, so a small difference goes to `other`.
static bool figures_of(const struct sight_overview *overview, const struct sight_process_row *row,
                       struct sight_rss_figures *figures)
{
    const struct sight_rss_reading *reading = sight_rss_last_reading(&overview->rss, row->process);
    if (!reading)
        return false;
    *figures = reading->figures;
    uint64_t total = sight_rss_total(figures);
    uint64_t named = total - figures->bytes[SIGHT_RSS_OTHER];
    if (row->rss_bytes >= named && row->rss_bytes <= total + total / READING_SLACK + (1 << 20) &&
        total <= row->rss_bytes + total / READING_SLACK + (1 << 20))
        figures->bytes[SIGHT_RSS_OTHER] = row->rss_bytes - named;
    return true;
}

static void write_known(const struct sight_rss_figures *figures, enum sight_rss_figure figure,
                        const char *key, uint64_t bytes, struct sight_json *json)
{
    if (sight_rss_knows(figures, figure))
        sight_json_uint(json, key, bytes);
    else
        sight_json_null(json, key);
}

void sight_rss_json(const struct sight_overview *overview, const struct sight_process_row *row,
                    struct sight_json *json)
{
    struct sight_rss_figures figures;
    if (!figures_of(overview, row, &figures))
        return;
    sight_json_object(json, "memory");
    for (enum sight_rss_figure part = 0; part < SIGHT_RSS_PARTS; part++)
        write_known(&figures, part, sight_rss_figure_name(part), figures.bytes[part], json);
    sight_json_end_object(json);
    uint64_t shared = figures.bytes[SIGHT_RSS_SHARED];
    write_known(&figures, SIGHT_RSS_SHARED, "shared_bytes", shared, json);
    write_known(&figures, SIGHT_RSS_SHARED, "private_bytes", SIGHT_EXCESS(sight_rss_total(&figures), shared),
                json);
}

// Gives whether any figure was unknown.
static bool write_row(const struct sight_overview *overview, const struct sight_process_row *row,
                      const struct sight_rss_figures *figures, struct sight_buffer *out)
{
    const struct sight_profile *profile = overview->view->profile;
    bool lacks = false;
    sight_buffer_printf(out, "%8s", sight_amount_bytes((double)sight_rss_total(figures)).text);
    for (enum sight_rss_figure figure = 0; figure <= SIGHT_RSS_SHARED; figure++) {
        bool known = sight_rss_knows(figures, figure);
        sight_buffer_printf(out, " %8s",
                            known ? sight_amount_bytes((double)figures->bytes[figure]).text : "-");
        lacks |= !known && figure < SIGHT_RSS_PARTS;
    }
    sight_buffer_printf(out, "  %" PRIu64 " ", sight_process_at(profile, row->process)->pid);
    sight_put_text(sight_process_property(profile, row->process, SIGHT_PROPERTY_TITLE), 28, out);
    sight_buffer_byte(out, '\n');
    return lacks;
}

static void write_parts(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    size_t count = 0;
    bool lacks = false;
    SIGHT_EACH (row, &overview->processes) {
        struct sight_rss_figures figures;
        if (count == sight_rows_wanted(view, MOST_PROCESSES) || !figures_of(overview, row, &figures))
            continue;
        if (!count++)
            sight_put_line(view, SIGHT_STYLE_STRONG, out, "%8s %8s %8s %8s %8s %8s %8s %8s %8s  PROCESS",
                           "RSS", "HEAP", "MALLOC", "FREED", "JIT", "FILES", "PROFILER", "OTHER", "SHARED");
        lacks |= write_row(overview, row, &figures, out);
    }
    if (lacks)
        sight_put_line(view, SIGHT_STYLE_FAINT, out,
                       "A part that is not known counts under OTHER, or if it is FREED, under MALLOC.");
}

static const char *attribute_of(const struct sight_view *view, const struct sight_rss_reading *reading,
                                const char *key)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    return sight_string(catalog, sight_label_value(catalog, reading->attributes, key));
}

static const char *setting_for(const struct sight_view *view, enum sight_waste_kind kind,
                               const struct sight_rss_reading *reading)
{
    if (kind == SIGHT_WASTE_SLOTS)
        return "RUBY_GC_HEAP_FREE_SLOTS_MAX_RATIO=0.3, and GC.compact once a large job has ended";
    if (kind == SIGHT_WASTE_SHARING)
        return strcmp(sight_process_property(view->profile, (sight_id)reading->process, SIGHT_PROPERTY_RUBY),
                      "3.3") >= 0
                   ? "Process.warmup in the parent, once it has loaded all and before it forks"
                   : "4.times { GC.start }; GC.compact in the parent, once it has loaded all and before it "
                     "forks";
    if (strcmp(attribute_of(view, reading, SIGHT_RSS_ALLOCATOR), "jemalloc") == 0)
        return "MALLOC_CONF=background_thread:true,dirty_decay_ms:1000";
    return strtoul(attribute_of(view, reading, SIGHT_RSS_ARENAS), NULL, 10) > FEW_ARENAS
               ? "MALLOC_ARENA_MAX=2, or jemalloc: LD_PRELOAD=libjemalloc.so.2"
               : "jemalloc: LD_PRELOAD=libjemalloc.so.2";
}

static void write_waste(const struct sight_view *view, enum sight_waste_kind kind, struct sight_waste waste,
                        struct sight_buffer *out)
{
    struct sight_amount bytes = sight_amount_bytes((double)waste.bytes);
    struct sight_amount whole = sight_amount_bytes((double)waste.of_bytes);
    if (kind == SIGHT_WASTE_SHARING)
        sight_put_line(view, SIGHT_STYLE_ALERT, out,
                       "Lost sharing: %s copied %s of the %s inherited%s%" PRIu64 ".",
                       sight_phrase_count(waste.processes, "fork has", "forks have").text, bytes.text,
                       whole.text, waste.processes > 1 ? ", most of all pid " : ": pid ",
                       sight_process_at(view->profile, (sight_id)waste.worst->process)->pid);
    else
        sight_put_line(
            view, SIGHT_STYLE_ALERT, out, "Fragmentation: %s of the %s of RSS%s%s is free, and kept by %s.",
            bytes.text, whole.text, waste.processes > 1 ? " in " : "",
            waste.processes > 1 ? sight_phrase_count(waste.processes, "process", "processes").text : "",
            kind == SIGHT_WASTE_MALLOC ? "malloc" : "Ruby's heap");
    sight_buffer_printf(out, "  Try: %s\n", setting_for(view, kind, waste.worst));
}

static void write_rise(const struct sight_blame *rises, const struct sight_charge *rise,
                       struct sight_buffer *out)
{
    const struct sight_view *view = rises->view;
    sight_buffer_printf(out, "%8s %6s  ", sight_amount_bytes((double)rise->value).text,
                        sight_amount_percent((double)rise->value, (double)rises->value, true).text);
    sight_put_site(view, sight_site_of(&view->code, rise->stack), out);
    if (rise->group) {
        sight_buffer_text(out, "  in ");
        sight_put_text(sight_string(&view->profile->catalog, rise->group), 60, out);
    }
    sight_buffer_byte(out, '\n');
}

static struct sight_blame rank_rises(const struct sight_view *view, struct sight_buffer *out)
{
    struct sight_blame rises = sight_blame_start(view);
    for (struct sight_slice slice = { 0 }; sight_view_next_of(view, SIGHT_EVENT_PAGING, &slice);) {
        if (slice.weight)
            sight_blame_add(&rises, (struct sight_charge){ .group = sight_endpoint_of(&view->profile->catalog,
                                                                                      slice.event->labels),
                                                           .stack = slice.stack,
                                                           .value = slice.weight });
    }
    out->failed |= !sight_blame_rank(&rises);
    return rises;
}

static void write_rises(const struct sight_view *view, struct sight_buffer *out)
{
    struct sight_blame rises = rank_rises(view, out);
    if (rises.methods.count) {
        sight_put_line(view, SIGHT_STYLE_STRONG, out, "%8s %6s  RAISED THE PEAK RSS: by %s", "BYTES", "SHARE",
                       sight_amount_bytes((double)rises.value).text);
        for (size_t i = 0; i < SIGHT_MIN(rises.methods.count, sight_rows_wanted(view, MOST_SITES)); i++)
            write_rise(&rises, &rises.methods.items[i], out);
        sight_buffer_byte(out, '\n');
    }
    sight_blame_deinit(&rises);
}

void sight_rss_text(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    struct sight_waste wastes[SIGHT_WASTE_KINDS];
    bool wanted = view->options.show && overview->rss.count;
    for (enum sight_waste_kind kind = 0; kind < SIGHT_WASTE_KINDS; kind++) {
        wastes[kind] = sight_waste_of(&overview->rss, kind);
        wanted |= wastes[kind].processes != 0;
    }
    if (wanted) {
        write_parts(overview, out);
        for (enum sight_waste_kind kind = 0; kind < SIGHT_WASTE_KINDS; kind++) {
            if (wastes[kind].processes)
                write_waste(view, kind, wastes[kind], out);
        }
        sight_buffer_byte(out, '\n');
    }
    if (view->options.show)
        write_rises(view, out);
}

void sight_rss_verdict(const struct sight_overview *overview, struct sight_buffer *out)
{
    const struct sight_view *view = overview->view;
    size_t size = out->size;
    struct sight_blame rises = rank_rises(view, out);
    const struct sight_charge *rise = rises.methods.items;
    if (rises.methods.count && rise->value >= NOTABLE_RISE_BYTES && rise->value > rises.value / 3 * 2 &&
        view->code.stacks[rise->stack].in_method) {
        sight_put_site(view, sight_site_of(&view->code, rise->stack), out);
        sight_buffer_printf(out, "  raised the peak RSS by %s: see `--show memory`.\n",
                            sight_amount_bytes((double)rise->value).text);
    }
    sight_blame_deinit(&rises);
    for (enum sight_waste_kind kind = 0; kind < SIGHT_WASTE_KINDS && out->size == size; kind++) {
        if (sight_waste_of(&overview->rss, kind).processes)
            sight_buffer_text(out, "Much of the RSS could be saved: `--show memory` says how.\n");
    }
}
