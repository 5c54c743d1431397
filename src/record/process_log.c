#include "record/process_log.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "os/cpus.h"
#include "os/process.h"
#include "os/task.h"

static void write_property(struct sight_writer *writer, const char *key, const char *value)
{
    if (value && value[0])
        sight_writer_property(writer, key, value);
}

static void write_number(struct sight_writer *writer, const char *key, unsigned number)
{
    char text[16];
    snprintf(text, sizeof text, "%u", number);
    write_property(writer, key, number ? text : NULL);
}

void sight_process_log_begin(const struct sight_process_log *log, struct sight_writer *writer)
{
    char text[PATH_MAX];
    sight_writer_this_host(writer);
    write_property(writer, SIGHT_PROPERTY_TITLE, log->title);
    write_property(writer, SIGHT_PROPERTY_RUBY, log->ruby);
    write_property(writer, SIGHT_PROPERTY_ENGINE, log->engine);
    write_property(writer, SIGHT_PROPERTY_FEATURES, log->features);
    snprintf(text, sizeof text, "%u", log->rate_hz);
    write_property(writer, SIGHT_PROPERTY_RATE, text);
    struct sight_cpu_limits limits = sight_cpu_limits_of(log->pid);
    write_number(writer, SIGHT_PROPERTY_CPUS, limits.cpus);
    write_number(writer, SIGHT_PROPERTY_CPU_QUOTA, (unsigned)(limits.quota * 1000));
    // Our own /proc may belong to another pid namespace, or be missing.
    if (log->pid != getpid() || !getcwd(text, sizeof text))
        sight_process_link(log->pid, "cwd", text, sizeof text);
    write_property(writer, SIGHT_PROPERTY_DIRECTORY, text);
}

void sight_process_log_title(struct sight_process_log *log, struct sight_writer *writer, const char *title)
{
    if (!title[0] || strncmp(title, log->title, sizeof log->title - 1) == 0)
        return;
    snprintf(log->title, sizeof log->title, "%s", title);
    sight_writer_property(writer, SIGHT_PROPERTY_TITLE, log->title);
}

static uint64_t advance(uint64_t *counted, uint64_t total)
{
    uint64_t growth = SIGHT_EXCESS(total, *counted);
    *counted += growth;
    return growth;
}

void sight_process_log_usage(struct sight_process_log *log, struct sight_writer *writer,
                             const struct sight_usage *totals)
{
    struct sight_usage *counted = &log->counted;
    struct sight_usage growth = {
        .cpu_ns = advance(&counted->cpu_ns, totals->cpu_ns),
        .overhead_cpu_ns = advance(&counted->overhead_cpu_ns, totals->overhead_cpu_ns),
        .ticks = advance(&counted->ticks, totals->ticks),
        .tick_span_ns = advance(&counted->tick_span_ns, totals->tick_span_ns),
    };
    sight_writer_usage(writer, &growth);
}

bool sight_rss_gauge_raise_peak(struct sight_rss_gauge *gauge, struct sight_catalog *catalog, uint64_t now_ns,
                                uint64_t peak_bytes, struct sight_event *event)
{
    if (!advance(&gauge->peak_bytes, peak_bytes))
        return false;
    *event = (struct sight_event){ .kind = SIGHT_EVENT_COUNTER,
                                   .time_ns = now_ns,
                                   .name = sight_intern_string(catalog, SIGHT_COUNTER_PEAK_RSS),
                                   .weight = peak_bytes };
    return true;
}

size_t sight_rss_gauge_read(struct sight_rss_gauge *gauge, struct sight_catalog *catalog, uint64_t now_ns,
                            struct sight_event events[static SIGHT_RSS_EVENTS_MAX])
{
    events[0] = (struct sight_event){ .kind = SIGHT_EVENT_COUNTER,
                                      .time_ns = now_ns,
                                      .name = sight_intern_string(catalog, SIGHT_COUNTER_RSS),
                                      .weight = sight_process_rss_bytes(gauge->pid) };
    if (!events[0].weight)
        return 0;
    uint64_t peak_bytes = sight_process_peak_rss_bytes(gauge->pid);
    return 1 + sight_rss_gauge_raise_peak(gauge, catalog, now_ns, peak_bytes, &events[1]);
}
