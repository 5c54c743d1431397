// speedscope's own format. Each profile in the file becomes a thread.
#include "import/documents/document.h"

#include <string.h>

struct reader {
    const struct sight_import *import;
    SIGHT_ARRAY(sight_id) frames;
    double total;
    // Of the profile that is being read:
    struct sight_event event; // the next
    double scale;             // of its unit
};

// Tools differ in whether a frame's line is its method's first or the sampled one. Methods are told apart by
// their first lines, so it is taken for the sampled one.
static bool read_frames(struct reader *reader, const struct sight_node *frames)
{
    for (size_t i = 0; i < sight_node_length(frames); i++) {
        const struct sight_node *frame = sight_node_at(frames, i);
        struct sight_function function =
            sight_document_function(&reader->import->profile->catalog, sight_node_get(frame, "name"),
                                    sight_node_get(frame, "file"), &(struct sight_node){ 0 });
        uint64_t line = function.file ? sight_node_index(sight_node_get(frame, "line")) : 0;
        if (!SIGHT_PUSH(&reader->frames, sight_import_frame(reader->import, function, line)))
            return false;
    }
    return true;
}

static sight_id frame_at(const struct reader *reader, const struct sight_node *index)
{
    uint64_t at = sight_node_index(index);
    return at < reader->frames.count ? reader->frames.items[at] : 0;
}

static bool add(struct reader *reader, sight_id stack, double amount, struct sight_error *err)
{
    struct sight_event event = reader->event;
    event.stack = stack;
    if (!sight_document_weigh(&reader->total, amount * reader->scale, &event.weight, err))
        return false;
    event.samples = event.kind == SIGHT_EVENT_SAMPLES ? (uint32_t)SIGHT_MIN(event.weight, UINT32_MAX) : 0;
    event.duration_ns = event.kind == SIGHT_EVENT_TIME ? event.weight : 0;
    reader->event.time_ns += event.duration_ns;
    return !event.weight || sight_import_event(reader->import, event) || sight_fail_memory(err);
}

static bool read_sampled(struct reader *reader, const struct sight_node *profile, struct sight_error *err)
{
    const struct sight_node *samples = sight_node_get(profile, "samples");
    const struct sight_node *weights = sight_node_get(profile, "weights");
    if (sight_node_length(samples) != sight_node_length(weights))
        return sight_fail(err, SIGHT_INVALID,
                          "a profile of the speedscope file has %zu samples and %zu weights",
                          sight_node_length(samples), sight_node_length(weights));
    for (size_t i = 0; i < sight_node_length(samples); i++) {
        const struct sight_node *frames = sight_node_at(samples, i);
        sight_id stack = 0;
        for (size_t depth = 0; depth < sight_node_length(frames); depth++) {
            if (!sight_document_push(reader->import, &stack, depth,
                                     frame_at(reader, sight_node_at(frames, depth)), err))
                return false;
        }
        if (!add(reader, stack, sight_node_number(sight_node_at(weights, i)), err))
            return false;
    }
    return true;
}

// Time with no frame open is no one's, as in speedscope.
static bool read_evented(struct reader *reader, const struct sight_node *events, struct sight_error *err)
{
    const struct sight_catalog *catalog = &reader->import->profile->catalog;
    sight_id stack = 0;
    size_t depth = 0;
    double last = 0;
    for (size_t i = 0; i < sight_node_length(events); i++) {
        const struct sight_node *event = sight_node_at(events, i);
        double at = sight_node_number(sight_node_get(event, "at"));
        sight_id frame = frame_at(reader, sight_node_get(event, "frame"));
        if (stack && !add(reader, stack, at - last, err))
            return false;
        last = at;
        if (sight_node_is(sight_node_get(event, "type"), "O")) {
            if (!sight_document_push(reader->import, &stack, depth++, frame, err))
                return false;
        } else if (stack && sight_stack_at(catalog, stack).frame == frame) {
            stack = sight_stack_at(catalog, stack).parent;
            depth--;
        } else {
            return sight_fail(err, SIGHT_INVALID,
                              "event %zu of the speedscope file closes a frame that is not on top", i + 1);
        }
    }
    return true;
}

static bool read_profile(struct reader *reader, const struct sight_node *profile, size_t index,
                         struct sight_error *err)
{
    struct sight_profile *into = reader->import->profile;
    const char *unit =
        sight_string(&into->catalog, sight_node_intern(sight_node_get(profile, "unit"), &into->catalog));
    uint64_t unit_ns = sight_import_unit_ns(unit);
    bool bytes = strcmp(unit, "bytes") == 0;
    sight_id name = sight_node_intern(sight_node_get(profile, "name"), &into->catalog);
    reader->scale = unit_ns ? (double)unit_ns : 1;
    reader->event = (struct sight_event){
        .kind = unit_ns ? SIGHT_EVENT_TIME
                : bytes ? SIGHT_EVENT_ALLOCATION
                        : SIGHT_EVENT_SAMPLES,
        .thread = sight_import_thread(reader->import, 0, index, name, index == 0),
    };
    sight_profile_add_note(
        into, unit_ns ? "The times of a speedscope file are shown as CPU and as wall time."
              : bytes ? "The bytes of a speedscope file are shown as alloc-bytes."
                      : "The speedscope file has no unit, so its weights are the metric `samples`.");
    const struct sight_node *events = sight_node_get(profile, "events");
    return events->type ? read_evented(reader, events, err) : read_sampled(reader, profile, err);
}

bool sight_speedscope_read(const struct sight_import *import, const struct sight_node *root,
                           struct sight_error *err)
{
    struct reader reader = { .import = import };
    const struct sight_node *profiles = sight_node_get(root, "profiles");
    bool done = read_frames(&reader, sight_node_get(sight_node_get(root, "shared"), "frames")) ||
                sight_fail_memory(err);
    for (size_t i = 0; done && i < sight_node_length(profiles); i++)
        done = read_profile(&reader, sight_node_at(profiles, i), i, err);
    SIGHT_FREE(&reader.frames);
    return done;
}
