#include "report/crash.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "base/words.h"
#include "profile/crash.h"

static const char *const FRAME_KINDS[SIGHT_FRAME_KINDS] = { "ruby", "c_method", "native", "kernel",
                                                            "marker" };

static bool is_crash(const struct sight_view *view, const struct sight_event *event)
{
    return event->kind == SIGHT_EVENT_CRASH && event->name && sight_view_has_process(view, event->process);
}

static bool is_bystander(const struct sight_view *view, const struct sight_event *event,
                         const struct sight_event *crash)
{
    return event->kind == SIGHT_EVENT_CRASH && !event->name && event->process == crash->process &&
           event->time_ns == crash->time_ns && view->threads[event->thread].selected;
}

static const char *attribute(const struct sight_view *view, const struct sight_event *event, const char *key)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    return sight_string(catalog, sight_label_value(catalog, event->attributes, key));
}

static const char *state_of(const struct sight_view *view, const struct sight_event *event)
{
    return sight_state_name(sight_state_of(&view->code, event, NULL));
}

// Moves `list` past one line of SIGHT_PROPERTY_LIBRARIES, and leaves its two parts in the buffers.
static bool next_library(const char **list, struct sight_buffer *address, struct sight_buffer *path)
{
    size_t size = strcspn(*list, "\n");
    size_t address_size = strcspn(*list, " \n");
    if (!(*list)[size] || address_size == size)
        return false;
    address->size = path->size = 0;
    sight_buffer_append(address, *list, address_size);
    sight_buffer_append(path, *list + address_size + 1, size - address_size - 1);
    *list += size + 1;
    return true;
}

static void add_text(struct sight_buffer *out, const char *before, const char *text)
{
    if (!*text)
        return;
    sight_buffer_text(out, before);
    sight_text_printable(out, text);
}

static void write_stack(const struct sight_catalog *catalog, sight_id stack, struct sight_buffer *out)
{
    if (!stack)
        sight_buffer_text(out, "    (no frames)\n");
    for (; stack; stack = sight_stack_at(catalog, stack).parent) {
        struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
        struct sight_function function = sight_function_at(catalog, frame.function);
        bool native = function.kind == SIGHT_FRAME_NATIVE;
        add_text(out, native ? "  c " : "    ", sight_string(catalog, function.name));
        add_text(out, "  ", sight_string(catalog, function.file));
        if (function.file && frame.line)
            sight_buffer_printf(out, ":%" PRIu32, frame.line);
        if (function.library) {
            add_text(out, "  [", sight_base_name(sight_string(catalog, function.library)));
            sight_buffer_byte(out, ']');
        }
        sight_buffer_byte(out, '\n');
    }
}

static void write_thread(const struct sight_view *view, const struct sight_event *event,
                         struct sight_buffer *out)
{
    add_text(out, "\nThread \"", view->threads[event->thread].name);
    sight_buffer_printf(out, "\" (%s)%s\n", state_of(view, event), event->name ? " crashed here" : "");
    write_stack(&view->profile->catalog, event->stack, out);
}

static void write_libraries(const char *list, struct sight_buffer *out)
{
    struct sight_buffer address = { 0 };
    struct sight_buffer path = { 0 };
    if (*list)
        sight_buffer_text(out, "\nLoaded libraries\n");
    while (next_library(&list, &address, &path)) {
        add_text(out, "    ", sight_buffer_string(&address));
        add_text(out, "  ", sight_buffer_string(&path));
        sight_buffer_byte(out, '\n');
    }
    sight_buffer_deinit(&address);
    sight_buffer_deinit(&path);
}

static void write_crash(const struct sight_view *view, const struct sight_event *crash,
                        struct sight_buffer *out)
{
    const struct sight_profile *profile = view->profile;
    sight_buffer_printf(out, "Process %" PRIu64 " crashed", sight_process_at(profile, crash->process)->pid);
    add_text(out, ": ", sight_string(&profile->catalog, crash->name));
    add_text(out, " at ", attribute(view, crash, SIGHT_CRASH_ADDRESS));
    add_text(out, ", ", attribute(view, crash, SIGHT_CRASH_CAUSE));
    add_text(out, "\n", sight_process_property(profile, crash->process, SIGHT_PROPERTY_TITLE));
    add_text(out, "\nRuby ", sight_process_property(profile, crash->process, SIGHT_PROPERTY_RUBY));
    sight_buffer_byte(out, '\n');
    write_thread(view, crash, out);
    SIGHT_EACH (event, &profile->events) {
        if (is_bystander(view, event, crash))
            write_thread(view, event, out);
    }
    write_libraries(sight_process_property(profile, crash->process, SIGHT_PROPERTY_LIBRARIES), out);
}

bool sight_crashes_text(const struct sight_view *view, struct sight_buffer *out)
{
    if (!view->kind_counts[SIGHT_EVENT_CRASH])
        return false;
    bool found = false;
    SIGHT_EACH (event, &view->profile->events) {
        if (!is_crash(view, event))
            continue;
        if (found)
            sight_buffer_byte(out, '\n');
        write_crash(view, event, out);
        found = true;
    }
    return found;
}

static void put_text(struct sight_json *json, const char *key, const char *text)
{
    sight_json_string(json, key, *text ? text : NULL);
}

static void put_thread(const struct sight_view *view, const struct sight_event *event,
                       struct sight_json *json)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    sight_json_object(json, NULL);
    sight_json_string(json, "name", view->threads[event->thread].name);
    sight_json_string(json, "state", state_of(view, event));
    sight_json_bool(json, "crashed", event->name != 0);
    sight_json_array(json, "frames");
    for (sight_id stack = event->stack; stack; stack = sight_stack_at(catalog, stack).parent) {
        struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
        struct sight_function function = sight_function_at(catalog, frame.function);
        sight_json_object(json, NULL);
        sight_json_string(json, "function", sight_string(catalog, function.name));
        put_text(json, "file", sight_string(catalog, function.file));
        if (frame.line)
            sight_json_uint(json, "line", frame.line);
        else
            sight_json_null(json, "line");
        sight_json_string(json, "kind",
                          function.kind < SIGHT_FRAME_KINDS ? FRAME_KINDS[function.kind] : NULL);
        put_text(json, "library", sight_string(catalog, function.library));
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_json_end_object(json);
}

static void put_libraries(const char *list, struct sight_json *json)
{
    struct sight_buffer address = { 0 };
    struct sight_buffer path = { 0 };
    sight_json_array(json, "libraries");
    while (next_library(&list, &address, &path)) {
        sight_json_object(json, NULL);
        sight_json_string(json, "address", sight_buffer_string(&address));
        sight_json_string(json, "path", sight_buffer_string(&path));
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
    sight_buffer_deinit(&address);
    sight_buffer_deinit(&path);
}

static void put_crash(const struct sight_view *view, const struct sight_event *crash, struct sight_json *json)
{
    const struct sight_profile *profile = view->profile;
    sight_json_object(json, NULL);
    sight_json_uint(json, "pid", sight_process_at(profile, crash->process)->pid);
    sight_json_string(json, "signal", sight_string(&profile->catalog, crash->name));
    put_text(json, "address", attribute(view, crash, SIGHT_CRASH_ADDRESS));
    put_text(json, "cause", attribute(view, crash, SIGHT_CRASH_CAUSE));
    sight_json_array(json, "threads");
    put_thread(view, crash, json);
    SIGHT_EACH (event, &profile->events) {
        if (is_bystander(view, event, crash))
            put_thread(view, event, json);
    }
    sight_json_end_array(json);
    put_libraries(sight_process_property(profile, crash->process, SIGHT_PROPERTY_LIBRARIES), json);
    sight_json_end_object(json);
}

void sight_crashes_json(const struct sight_view *view, struct sight_json *json)
{
    sight_json_array(json, "crashes");
    SIGHT_EACH (event, &view->profile->events) {
        if (is_crash(view, event))
            put_crash(view, event, json);
    }
    sight_json_end_array(json);
}
