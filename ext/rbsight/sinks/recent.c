#include "sinks/sinks.h"

#include "base/clock.h"
#include "collector/thread_list.h"

enum {
    EVENTS_MAX = 32768
};

struct recent {
    uint64_t added, forgotten_until_ns;
    uint32_t edition; // of all its ids
    struct sight_event events[EVENTS_MAX];
};

static struct recent *updated(struct sight_collector *collector, const struct sight_session *session)
{
    struct recent *recent = session->sink_state;
    for (size_t i = 0;
         recent->edition != collector->names->edition && i < SIGHT_MIN(recent->added, (uint64_t)EVENTS_MAX);
         i++)
        sight_names_update_event(collector->names, &recent->events[i], recent->edition);
    recent->edition = collector->names->edition;
    return recent;
}

static void keep(struct sight_collector *collector, struct sight_session *session,
                 const struct sight_event *event)
{
    struct recent *recent = updated(collector, session);
    if (!event->thread)
        return;
    struct sight_event *slot = &recent->events[recent->added % EVENTS_MAX];
    if (recent->added++ >= EVENTS_MAX)
        recent->forgotten_until_ns = SIGHT_MAX(recent->forgotten_until_ns, slot->time_ns);
    *slot = *event;
}

const struct sight_sink sight_recent_sink = {
    .state_size = sizeof(struct recent),
    .exclusive = true,
    .recovers = true,
    .keep = keep,
};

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
static bool is_under(const struct sight_catalog *catalog, const struct sight_event *event, sight_id labels)
{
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

static void write_events(struct sight_collector *collector, const struct recent *recent,
                         struct sight_session *file, uint32_t serial, sight_id labels)
{
    struct sight_usage usage = { 0 };
    for (uint64_t i = SIGHT_EXCESS(recent->added, (uint64_t)EVENTS_MAX); i < recent->added; i++) {
        struct sight_event event = recent->events[i % EVENTS_MAX];
        if (event.thread != serial || !is_under(&collector->names->catalog, &event, labels) ||
            !clip(&event, file->window_ns))
            continue;
        usage.cpu_ns += event.kind == SIGHT_EVENT_TIME ? event.weight : 0;
        sight_session_write(collector, file, &event);
    }
    if (recent->forgotten_until_ns > file->window_ns)
        sight_writer_note(file->writer,
                          "Its beginning is missing: only the process's latest events are kept.");
    sight_writer_usage(file->writer, &usage);
}

bool sight_recent_save(struct sight_collector *collector, struct sight_session *session,
                       const struct sight_ruby_thread *thread, const struct sight_slow_request *request)
{
    VALUE object = thread->object;
    struct sight_subscription asked = {
        .sink = &sight_file_sink, .options = session->asked.options, .threads = &object, .thread_count = 1
    };
    struct sight_session *file =
        sight_outbox_has_room(session->asked.outbox) ? sight_session_create(&asked) : NULL;
    if (!file)
        return false;
    uint64_t now_ns = sight_now_ns();
    sight_collector_settle(collector, now_ns, false);
    sight_thread_list_settle(collector, now_ns, true);
    sight_session_begin_window(collector, file, request->from_ns);
    if (file->writer) {
        write_events(collector, updated(collector, session), file, thread->serial, request->labels);
        if (*request->note)
            sight_writer_note(file->writer, request->note);
    }
    struct sight_parcel parcel = { .last = true, .place = request->place, .displaces = request->displaces };
    snprintf(parcel.tag, sizeof parcel.tag, "%s", request->tag);
    bool sent = sight_session_encode(collector, file, now_ns, true, &parcel) &&
                sight_outbox_send(session->asked.outbox, &parcel);
    sight_session_destroy(file);
    return sent;
}
