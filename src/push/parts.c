#include "push/parts.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"
#include "base/gzip.h"
#include "base/text.h"
#include "export/samples.h"
#include "import/load.h"
#include "push/labels.h"
#include "record/spool.h"

// Pyroscope's default limits. It takes OTLP too.
enum {
    SAMPLES_MAX = 16000,
    BYTES_MAX = 1 << 20,    // uncompressed; one beyond its burst of 2 MB gets 429 every time
    SERIES_LABELS_MAX = 10, // of its 30; samples have the rest
};

// Pyroscope names an upload after one of its types.
static const struct group {
    enum sight_metric metrics[4];
    size_t count;
} groups[] = {
    { { SIGHT_METRIC_CPU }, 1 },
    { { SIGHT_METRIC_WALL, SIGHT_METRIC_GC, SIGHT_METRIC_GVL_WAIT, SIGHT_METRIC_GVL_CAUSED }, 4 },
    { { SIGHT_METRIC_ALLOC_OBJECTS, SIGHT_METRIC_ALLOC_BYTES }, 2 },
    { { SIGHT_METRIC_HEAP_OBJECTS, SIGHT_METRIC_HEAP_BYTES }, 2 },
};

struct cutter {
    const struct sight_destination *destination;
    struct sight_parts *parts;
    struct sight_pairs resource;
    struct sight_encoding encoding;
    unsigned pieces; // of the current group
    struct sight_error *err;
};

static bool set_if_given(struct sight_pairs *pairs, const char *key, const char *value)
{
    return !value || !*value || sight_pairs_set(pairs, key, value);
}

// Each overrides those before it. A recording may have waited through a deployment, so its own words count.
static bool describe(struct cutter *cutter, const struct sight_profile *profile, sight_id process)
{
    const struct sight_destination *destination = cutter->destination;
    struct sight_pairs *pairs = &cutter->resource;
    sight_pairs_deinit(pairs);
    bool whole =
        set_if_given(pairs, "service.name", "unknown_service:ruby") &&
        set_if_given(pairs, "host.name", sight_process_property(profile, process, SIGHT_PROPERTY_HOST)) &&
        set_if_given(pairs, "container.id",
                     sight_process_property(profile, process, SIGHT_PROPERTY_CONTAINER));
    sight_pairs_parse(pairs, destination->resource);
    whole = whole && set_if_given(pairs, "service.name", destination->default_service);
    sight_pairs_parse(pairs, sight_process_property(profile, process, SIGHT_PROPERTY_RESOURCE));
    return (whole &&
            set_if_given(pairs, "service.name",
                         sight_process_property(profile, process, SIGHT_PROPERTY_SERVICE)) &&
            set_if_given(pairs, "service.name", destination->service)) ||
           sight_fail_memory(cutter->err);
}

static void append_name(struct sight_buffer *out, const char *text, const char *allowed)
{
    for (size_t i = 0; text[i] && i < SIGHT_PUSHED_KEY_BYTES_MAX; i++) {
        bool plain = (isascii(text[i]) && isalnum((unsigned char)text[i])) || strchr(allowed, text[i]);
        sight_buffer_byte(out, plain ? (uint8_t)text[i] : '_');
    }
}

// The syntax of a series' name has no escapes.
static void append_value(struct sight_buffer *out, const char *text)
{
    struct sight_buffer valid = { 0 };
    char start[SIGHT_PUSHED_VALUE_BYTES_MAX];
    snprintf(start, sizeof start, "%.*s", (int)sizeof start - 1, text);
    sight_text_printable(&valid, start);
    for (const char *at = sight_buffer_string(&valid); *at; at++)
        sight_buffer_printf(out, "%%%02X", strchr("{},=", *at) ? '_' : (uint8_t)*at);
    sight_buffer_deinit(&valid);
}

static void append_query(const struct cutter *cutter, const struct sight_profile *profile,
                         struct sight_buffer *url)
{
    sight_buffer_text(url, strchr(cutter->destination->url, '?') ? "&name=" : "?name=");
    append_name(url, sight_pairs_get(&cutter->resource, "service.name"), "_.-/");
    sight_buffer_text(url, "%7B");
    size_t count = 0;
    SIGHT_EACH (pair, &cutter->resource) {
        if (strcmp(pair->key, "service.name") == 0 || !*pair->value || count == SERIES_LABELS_MAX)
            continue;
        sight_buffer_text(url, count++ ? "%2C" : "");
        sight_buffer_text(url, isalpha((unsigned char)*pair->key) ? "" : "label_");
        append_name(url, pair->key, "_");
        sight_buffer_text(url, "%3D");
        append_value(url, pair->value);
    }
    sight_buffer_printf(url, "%%7D&from=%" PRIu64 "&until=%" PRIu64 "&format=pprof&spyName=rbsight",
                        profile->start_epoch_ns / SIGHT_SECOND,
                        (profile->start_epoch_ns + profile->duration_ns) / SIGHT_SECOND + 1);
}

static bool add_part(struct cutter *cutter, const struct sight_profile *profile,
                     const struct sight_buffer *plain)
{
    if (!SIGHT_PUSH(cutter->parts, (struct sight_part){ 0 }))
        return sight_fail_memory(cutter->err);
    struct sight_part *part = &cutter->parts->items[cutter->parts->count - 1];
    sight_buffer_text(&part->url, cutter->destination->url);
    if (cutter->destination->backend == SIGHT_BACKEND_PYROSCOPE)
        append_query(cutter, profile, &part->url);
    if (cutter->destination->compress)
        sight_gzip(plain, &part->body);
    else
        sight_buffer_append(&part->body, plain->bytes, plain->size);
    cutter->pieces++;
    return !(part->url.failed || part->body.failed) || sight_fail_memory(cutter->err);
}

static size_t count_samples(const struct cutter *cutter, const struct sight_view *view)
{
    struct sight_samples samples;
    sight_samples_init(&samples, view, &cutter->encoding, NULL);
    size_t count = samples.rows.last;
    sight_samples_deinit(&samples);
    return count;
}

// Halves the events until they fit, so nothing is lost or rounded.
// NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of the count
static bool cut(struct cutter *cutter, const struct sight_view *whole, struct sight_event *events,
                size_t count)
{
    struct sight_profile profile = *whole->profile;
    profile.events.items = events;
    profile.events.count = count;
    // A server may take profiles of one series and instant for copies.
    profile.start_epoch_ns += cutter->pieces * SIGHT_MS;
    struct sight_view view = *whole;
    view.profile = &profile;
    size_t samples = count_samples(cutter, &view);
    if (!samples)
        return true;
    struct sight_buffer plain = { 0 };
    bool otlp = cutter->destination->backend == SIGHT_BACKEND_OTLP;
    bool done = samples > SAMPLES_MAX || (otlp ? sight_otlp_encode : sight_pprof_encode)(
                                             &view, &cutter->encoding, &plain, cutter->err);
    bool fits = count == 1 || (samples <= SAMPLES_MAX && plain.size <= BYTES_MAX);
    done = done && (!fits || add_part(cutter, &profile, &plain));
    sight_buffer_deinit(&plain);
    return done && (fits || (cut(cutter, whole, events, count / 2) &&
                             cut(cutter, whole, events + count / 2, count - count / 2)));
}

static bool cut_for_otlp(struct cutter *cutter, const struct sight_view *view, struct sight_event *events,
                         size_t count)
{
    enum sight_metric metrics[SIGHT_METRICS];
    struct sight_attribute *attributes = calloc(cutter->resource.count + 1, sizeof *attributes);
    if (!attributes)
        return sight_fail_memory(cutter->err);
    for (size_t i = 0; i < cutter->resource.count; i++)
        attributes[i] =
            (struct sight_attribute){ cutter->resource.items[i].key, cutter->resource.items[i].value };
    cutter->encoding = (struct sight_encoding){ metrics, sight_recorded_metrics(view, metrics), attributes,
                                                cutter->resource.count, .without_threads = true };
    cutter->pieces = 0;
    bool done = cut(cutter, view, events, count);
    cutter->encoding = (struct sight_encoding){ 0 };
    free(attributes);
    return done;
}

static bool cut_for_pyroscope(struct cutter *cutter, const struct sight_view *view,
                              struct sight_event *events, size_t count)
{
    bool done = true;
    for (const struct group *group = groups; done && group < groups + SIGHT_COUNT(groups); group++) {
        cutter->encoding =
            (struct sight_encoding){ group->metrics, group->count, .sample_counts = group == groups,
                                     .without_threads = true, .plain_keys = true };
        done = cut(cutter, view, events, count);
    }
    return done;
}

static bool are_alike(const struct sight_profile *profile, sight_id one, sight_id other)
{
    static const char *const keys[] = { SIGHT_PROPERTY_HOST, SIGHT_PROPERTY_SERVICE, SIGHT_PROPERTY_RESOURCE,
                                        SIGHT_PROPERTY_CONTAINER };
    bool alike = true;
    for (size_t i = 0; one != other && i < SIGHT_COUNT(keys); i++)
        alike &= strcmp(sight_process_property(profile, one, keys[i]),
                        sight_process_property(profile, other, keys[i])) == 0;
    return alike;
}

// Equal samples lie together, so that halving the events halves the samples.
static int compare_events(const void *left, const void *right)
{
    const struct sight_event *a = left;
    const struct sight_event *b = right;
    const uint64_t keys[][2] = { { a->process, b->process },
                                 { a->stack, b->stack },
                                 { a->labels, b->labels },
                                 { a->time_ns, b->time_ns } };
    size_t i = 0;
    while (i + 1 < SIGHT_COUNT(keys) && keys[i][0] == keys[i][1])
        i++;
    return (keys[i][0] > keys[i][1]) - (keys[i][0] < keys[i][1]);
}

static void keep_metric_events(struct sight_profile *profile)
{
    size_t kept = 0;
    SIGHT_EACH (event, &profile->events) {
        if (event->kind != SIGHT_EVENT_SPAN && event->kind != SIGHT_EVENT_SPELL)
            profile->events.items[kept++] = *event;
    }
    profile->events.count = kept;
}

static bool cut_profile(struct cutter *cutter, struct sight_profile *profile, struct sight_view *view)
{
    keep_metric_events(profile);
    struct sight_event *events = profile->events.items;
    size_t count = profile->events.count;
    if (count)
        qsort(events, count, sizeof *events, compare_events);
    bool done = (sight_push_bound_labels(profile) || sight_fail_memory(cutter->err)) &&
                sight_view_init(view, profile, &(struct sight_view_options){ 0 }, cutter->err);
    bool otlp = cutter->destination->backend == SIGHT_BACKEND_OTLP;
    if (done && !otlp && view->options.metric == SIGHT_METRIC_SAMPLES) {
        sight_fail(cutter->err, SIGHT_UNSUPPORTED, "its counts have no unit, and Pyroscope needs one");
        return sight_advise(cutter->err,
                            "If they are times, begin the file with a line such as `# unit: us`.");
    }
    for (size_t first = 0, end = 0; done && first < count; first = end) {
        while (end < count && are_alike(profile, events[first].process, events[end].process))
            end++;
        done = describe(cutter, profile, events[first].process) &&
               (otlp ? cut_for_otlp : cut_for_pyroscope)(cutter, view, events + first, end - first);
    }
    return done;
}

bool sight_parts_init(struct sight_parts *parts, const struct sight_destination *destination,
                      const char *path, struct sight_error *err)
{
    *parts = (struct sight_parts){ 0 };
    struct cutter cutter = { .destination = destination, .parts = parts, .err = err };
    struct sight_profile profile = { 0 };
    struct sight_view view = { 0 };
    bool done = sight_profile_load(&profile, (char *[]){ (char *)path }, 1, err);
    // Collapsed stacks have no date.
    if (!profile.start_epoch_ns)
        profile.start_epoch_ns = sight_clock_ns(CLOCK_REALTIME) - profile.duration_ns;
    done = done && cut_profile(&cutter, &profile, &view);
    sight_view_deinit(&view);
    sight_profile_deinit(&profile);
    sight_pairs_deinit(&cutter.resource);
    return done;
}

void sight_parts_deinit(struct sight_parts *parts)
{
    SIGHT_EACH (part, parts) {
        sight_buffer_deinit(&part->url);
        sight_buffer_deinit(&part->body);
    }
    SIGHT_FREE(parts);
}
