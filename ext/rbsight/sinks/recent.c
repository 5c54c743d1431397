#include "sinks/recent.h"

#include "collector/thread_log.h"
#include "features/feature.h"

enum {
    EVENTS_MAX = 32768
};

static struct sight_event *events;
static uint64_t added;
static uint64_t forgotten_until_ns;

bool sight_backlog_begin(struct sight_error *err)
{
    added = forgotten_until_ns = 0;
    events = events ? events : malloc(EVENTS_MAX * sizeof *events);
    return events || sight_fail_memory(err);
}

void sight_backlog_end(void)
{
    free(events);
    events = NULL;
    added = 0;
}

void sight_backlog_add(const struct sight_event *event)
{
    if (!event->thread)
        return;
    struct sight_event *slot = &events[added % EVENTS_MAX];
    if (added++ >= EVENTS_MAX)
        forgotten_until_ns = SIGHT_MAX(forgotten_until_ns, slot->time_ns);
    *slot = *event;
}

static void carry(void)
{
    for (size_t i = 0; i < SIGHT_MIN(added, (uint64_t)EVENTS_MAX); i++) {
        struct sight_event *event = &events[i];
        struct sight_named_stack own = { .stack = event->stack, .labels = event->labels };
        struct sight_named_stack rest = { .stack = event->cause_stack, .labels = event->attributes };
        sight_stacks_carry(&own);
        sight_stacks_carry(&rest);
        event->stack = own.stack;
        event->labels = own.labels;
        event->cause_stack = rest.stack;
        event->attributes = rest.labels;
        event->name = sight_stacks_carry_string(event->name);
    }
}

// False when nothing of it is left.
static bool clip(struct sight_event *event, uint64_t from_ns)
{
    uint64_t early_ns = SIGHT_EXCESS(from_ns, event->time_ns);
    if (!early_ns)
        return true;
    if (early_ns >= event->duration_ns || event->kind == SIGHT_EVENT_SPAN)
        return false;
    event->weight -= (uint64_t)((double)event->weight * (double)early_ns / (double)event->duration_ns);
    event->duration_ns -= early_ns;
    event->time_ns = from_ns;
    event->count = 0;
    return true;
}

// An event's place in time is only near its spells', so one of the request before may lie within this one.
static bool is_under(const struct sight_event *event, sight_id labels)
{
    const struct sight_catalog *catalog = &sight_stacks_catalog;
    for (; labels && (event->stack || event->labels); labels = sight_label_at(catalog, labels).parent) {
        struct sight_label label = sight_label_at(catalog, labels);
        const char *key = sight_string(catalog, label.key);
        sight_id value = sight_label_value(catalog, event->labels, key);
        // The request's own code may have set it anew.
        if (!value && label.value)
            return false;
        if (value != label.value && (strcmp(key, "endpoint") == 0 || strcmp(key, "job") == 0))
            return false;
    }
    return true;
}

static void introduce(struct sight_session *session, uint32_t serial)
{
    if (!serial || sight_table_find(&session->introduced, &serial))
        return;
    sight_table_intern(&session->introduced, &serial);
    SIGHT_EACH_THREAD (thread) {
        if (thread->serial == serial && thread->log)
            sight_writer_thread(session->writer, &thread->log->info);
    }
}

void sight_backlog_save(struct sight_session *session, const struct sight_ruby_thread *thread,
                        sight_id labels, uint64_t from_ns, uint64_t now_ns)
{
    sight_session_begin(session, from_ns);
    if (!session->writer)
        return;
    struct sight_usage usage = { 0 };
    for (uint64_t i = SIGHT_EXCESS(added, (uint64_t)EVENTS_MAX); i < added; i++) {
        struct sight_event event = events[i % EVENTS_MAX];
        if (event.thread != thread->serial || !is_under(&event, labels) || !clip(&event, from_ns))
            continue;
        usage.cpu_ns += event.kind == SIGHT_EVENT_TIME ? event.weight : 0;
        introduce(session, event.cause_thread);
        sight_writer_event(session->writer, &event);
    }
    if (forgotten_until_ns > from_ns)
        sight_writer_note(session->writer,
                          "Its beginning is missing: only the process's latest events are kept.");
    sight_writer_usage(session->writer, &usage);
    sight_session_flush(session, now_ns, true);
}

const struct sight_feature sight_feature_backlog = { .carry = carry };
