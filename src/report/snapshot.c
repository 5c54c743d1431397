#include "report/snapshot.h"

#include "analysis/phrases.h"
#include "base/json.h"
#include "base/text.h"
#include "base/words.h"
#include "findings/deadlock.h"
#include "report/findings.h"
#include "report/terminal.h"

enum {
    PROCESS = 1,
    NAMES_MAX = 8,           // of a group
    FEW_LIBRARY_FRAMES = 12, // so few do not hide the application's
};

struct group {
    struct {
        sight_id stack, labels, cause_thread;
        uint32_t ractor, state;
    } key;
    struct sight_slice first;
    uint32_t count;
    sight_id threads[NAMES_MAX];
};

// Those that do something, or are kept from it, come first.
static const enum sight_state ORDER[] = { SIGHT_STATE_RUBY,    SIGHT_STATE_GC,      SIGHT_STATE_NATIVE,
                                          SIGHT_STATE_STARVED, SIGHT_STATE_LOCK,    SIGHT_STATE_GVL,
                                          SIGHT_STATE_IO,      SIGHT_STATE_UNKNOWN, SIGHT_STATE_IDLE };

static void write_quoted(struct sight_buffer *out, const char *before, const char *text)
{
    sight_buffer_printf(out, "%s\"", before);
    sight_text_printable(out, text);
    sight_buffer_byte(out, '"');
}

static void write_cause(const struct sight_view *view, const struct sight_slice *slice,
                        struct sight_buffer *out)
{
    const struct sight_event *event = slice->event;
    if (!event->cause_thread)
        return;
    write_quoted(out, event->lock ? ", held by " : ", which is held by ",
                 view->threads[event->cause_thread].name);
    struct sight_site site = sight_site_of(&view->code, event->cause_stack);
    sight_buffer_text(out, site.function[0] ? " in " : "");
    sight_text_printable(out, site.function);
}

static void write_heading(const struct sight_view *view, const struct group *group, struct sight_buffer *out)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_slice *slice = &group->first;
    sight_put_style(view, SIGHT_STYLE_STRONG, out);
    if (group->count > 1)
        sight_buffer_printf(out, "%u threads", group->count);
    else
        sight_buffer_text(out, "Thread");
    for (uint32_t i = 0; i < SIGHT_MIN(group->count, NAMES_MAX); i++)
        write_quoted(out, i ? ", " : " ", view->threads[group->threads[i]].name);
    sight_buffer_text(out, group->count > NAMES_MAX ? ", ..." : "");
    struct sight_phrase ractor = sight_phrase_ractor(view, slice->thread);
    if (ractor.text[0])
        write_quoted(out, " in Ractor ", ractor.text);
    sight_buffer_printf(out, ": %s", sight_state_name(slice->state));
    sight_put_style(view, SIGHT_STYLE_PLAIN, out);
    if (slice->reason != SIGHT_REASON_NONE && slice->reason != SIGHT_REASON_IO)
        sight_buffer_printf(out, " (%s)", sight_reason_name(slice->reason));
    write_cause(view, slice, out);
    for (sight_id id = slice->event->labels; id; id = sight_label_at(catalog, id).parent) {
        sight_buffer_text(out, ", ");
        sight_text_printable(out, sight_string(catalog, sight_label_at(catalog, id).key));
        write_quoted(out, "=", sight_string(catalog, sight_label_at(catalog, id).value));
    }
    sight_buffer_byte(out, '\n');
}

static void write_frame(const struct sight_catalog *catalog, sight_id id, struct sight_buffer *out)
{
    struct sight_frame frame = sight_frame_at(catalog, id);
    struct sight_function function = sight_function_at(catalog, frame.function);
    sight_buffer_text(out, "    ");
    sight_text_printable(out, sight_string(catalog, function.name));
    if (function.file) {
        sight_buffer_text(out, "  ");
        sight_text_printable(out, sight_string(catalog, function.file));
        if (frame.line)
            sight_buffer_printf(out, ":%u", frame.line);
    } else if (function.kind == SIGHT_FRAME_NATIVE && function.library) {
        sight_buffer_text(out, "  [");
        sight_text_printable(out, sight_base_name(sight_string(catalog, function.library)));
        sight_buffer_byte(out, ']');
    }
    sight_buffer_byte(out, '\n');
}

static bool ends_in_application(const struct sight_view *view, sight_id stack)
{
    return view->code.functions[sight_leaf_function(&view->profile->catalog, stack)].owner ==
           SIGHT_OWNER_APPLICATION;
}

static bool buries_application(const struct sight_view *view, sight_id stack)
{
    size_t others = 0;
    for (sight_id at = stack; at; at = sight_stack_at(&view->profile->catalog, at).parent)
        others += !ends_in_application(view, at);
    return view->code.stacks[stack].in_application && others > FEW_LIBRARY_FRAMES;
}

// Abridged, a stack has only its innermost frame and the application's.
static void write_stack(const struct sight_view *view, sight_id stack, bool abridged,
                        struct sight_buffer *out)
{
    enum {
        REPEATS_SHOWN = 3
    };
    const struct sight_catalog *catalog = &view->profile->catalog;
    if (!stack)
        sight_buffer_text(out, "    (no frames)\n");
    for (sight_id leaf = stack; stack;) {
        sight_id frame = sight_stack_at(catalog, stack).frame;
        bool shown = !abridged || stack == leaf || ends_in_application(view, stack);
        uint32_t repeats = 0;
        for (; stack && sight_stack_at(catalog, stack).frame == frame;
             stack = sight_stack_at(catalog, stack).parent)
            repeats++;
        for (uint32_t i = 0; shown && i < (repeats > REPEATS_SHOWN ? 1 : repeats); i++)
            write_frame(catalog, frame, out);
        if (shown && repeats > REPEATS_SHOWN)
            sight_buffer_printf(out, "    ... the same %u more times\n", repeats - 1);
    }
    if (abridged)
        sight_buffer_text(out, "    (the frames of gems and Ruby are below)\n");
}

// The first pass has every group, and abridges the stacks that bury the application. The second has those
// whole.
static void write_groups(const struct sight_view *view, const struct sight_table *groups, bool second_pass,
                         struct sight_buffer *out)
{
    const char *separator = second_pass ? "\nWhole stacks:\n\n" : "";
    for (size_t rank = 0; rank < SIGHT_COUNT(ORDER); rank++) {
        for (sight_id id = 1; id <= groups->last; id++) {
            const struct group *group = sight_table_row(groups, id);
            if (group->key.state != ORDER[rank])
                continue;
            bool buried = buries_application(view, group->key.stack);
            if (second_pass && !buried)
                continue;
            sight_buffer_text(out, separator);
            write_heading(view, group, out);
            write_stack(view, group->key.stack, buried && !second_pass, out);
            separator = "\n";
        }
    }
}

static void write_process(const struct sight_view *view, struct sight_buffer *out)
{
    const struct sight_profile *profile = view->profile;
    sight_buffer_printf(out, "Process %llu, Ruby ",
                        (unsigned long long)sight_process_at(profile, PROCESS)->pid);
    sight_text_printable(out, sight_process_property(profile, PROCESS, SIGHT_PROPERTY_RUBY));
    sight_buffer_printf(out, ", %u thread%s: ", profile->threads.last, profile->threads.last == 1 ? "" : "s");
    sight_text_printable(out, sight_process_property(profile, PROCESS, SIGHT_PROPERTY_TITLE));
    sight_buffer_byte(out, '\n');
    for (sight_id id = 1; id <= profile->notes.last; id++)
        sight_buffer_printf(
            out, "%s\n", sight_string(&profile->catalog, *(sight_id *)sight_table_row(&profile->notes, id)));
    sight_buffer_byte(out, '\n');
}

static void group_threads(const struct sight_view *view, struct sight_table *groups)
{
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);) {
        const struct sight_event *event = slice.event;
        struct group wanted = { .key = { event->stack, event->labels, event->cause_thread,
                                         sight_thread_at(view->profile, slice.thread)->ractor,
                                         slice.state } };
        struct group *group = sight_table_upsert(groups, &wanted.key);
        if (!group)
            return;
        if (!group->count)
            group->first = slice;
        if (group->count < NAMES_MAX)
            group->threads[group->count] = slice.thread;
        group->count++;
    }
}

// The other rules weigh time, of which a snapshot has none.
static bool find(const struct sight_view *view, struct sight_findings *findings)
{
    *findings = (struct sight_findings){ 0 };
    bool ok = sight_find_deadlock(view, findings);
    SIGHT_EACH (finding, &findings->list)
        finding->saving_ns = 0;
    return ok;
}

bool sight_snapshot_write_text(const struct sight_view *view, struct sight_buffer *out,
                               struct sight_error *err)
{
    struct sight_findings findings;
    struct sight_table groups = SIGHT_TABLE(struct group, sizeof((struct group *)NULL)->key);
    bool ok = find(view, &findings);
    group_threads(view, &groups);
    write_process(view, out);
    sight_findings_write_text(view, &findings, SIZE_MAX, out);
    write_groups(view, &groups, false, out);
    write_groups(view, &groups, true, out);
    ok = ok && !groups.failed && !out->failed;
    sight_table_deinit(&groups);
    sight_findings_deinit(&findings);
    return ok || sight_fail_memory(err);
}

static const char *text_or_null(const struct sight_catalog *catalog, sight_id string)
{
    return string ? sight_string(catalog, string) : NULL;
}

static void write_number_or_null(struct sight_json *json, const char *key, uint32_t number)
{
    if (number)
        sight_json_uint(json, key, number);
    else
        sight_json_null(json, key);
}

static void write_json_frames(const struct sight_catalog *catalog, sight_id stack, struct sight_json *json)
{
    static const char *const kinds[SIGHT_FRAME_KINDS] = { "ruby", "c_method", "native", "kernel", "marker" };
    sight_json_array(json, "frames");
    for (; stack; stack = sight_stack_at(catalog, stack).parent) {
        struct sight_frame frame = sight_frame_at(catalog, sight_stack_at(catalog, stack).frame);
        struct sight_function function = sight_function_at(catalog, frame.function);
        sight_json_object(json, NULL);
        sight_json_string(json, "function", sight_string(catalog, function.name));
        sight_json_string(json, "file", text_or_null(catalog, function.file));
        write_number_or_null(json, "line", frame.line);
        sight_json_string(json, "kind", kinds[function.kind]);
        if (function.library)
            sight_json_string(json, "library", sight_string(catalog, function.library));
        sight_json_end_object(json);
    }
    sight_json_end_array(json);
}

static void write_json_thread(const struct sight_view *view, const struct sight_slice *slice,
                              struct sight_json *json)
{
    const struct sight_catalog *catalog = &view->profile->catalog;
    const struct sight_event *event = slice->event;
    struct sight_phrase ractor = sight_phrase_ractor(view, slice->thread);
    sight_json_object(json, NULL);
    sight_json_string(json, "name", view->threads[slice->thread].name);
    write_number_or_null(json, "tid", sight_thread_at(view->profile, slice->thread)->tid);
    sight_json_string(json, "ractor", ractor.text[0] ? ractor.text : NULL);
    sight_json_string(json, "state", sight_state_name(slice->state));
    sight_json_string(json, "reason", slice->reason ? sight_reason_name(slice->reason) : NULL);
    sight_json_string(json, "held_by", event->cause_thread ? view->threads[event->cause_thread].name : NULL);
    sight_json_object(json, "labels");
    for (sight_id id = event->labels; id; id = sight_label_at(catalog, id).parent) {
        struct sight_label label = sight_label_at(catalog, id);
        sight_json_string(json, sight_string(catalog, label.key), sight_string(catalog, label.value));
    }
    sight_json_end_object(json);
    write_json_frames(catalog, event->stack, json);
    sight_json_end_object(json);
}

bool sight_snapshot_write_json(const struct sight_view *view, struct sight_buffer *out,
                               struct sight_error *err)
{
    const struct sight_profile *profile = view->profile;
    struct sight_findings findings;
    bool ok = find(view, &findings);
    struct sight_json json = { .out = out, .indented_levels = 4 };
    sight_json_object(&json, NULL);
    sight_json_uint(&json, "pid", sight_process_at(profile, PROCESS)->pid);
    sight_json_string(&json, "title", sight_process_property(profile, PROCESS, SIGHT_PROPERTY_TITLE));
    sight_json_string(&json, "ruby", sight_process_property(profile, PROCESS, SIGHT_PROPERTY_RUBY));
    sight_json_array(&json, "notes");
    for (sight_id id = 1; id <= profile->notes.last; id++)
        sight_json_string(&json, NULL,
                          sight_string(&profile->catalog, *(sight_id *)sight_table_row(&profile->notes, id)));
    sight_json_end_array(&json);
    sight_findings_add_json(view, &findings, "findings", &json);
    sight_json_array(&json, "threads");
    for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);)
        write_json_thread(view, &slice, &json);
    sight_json_end_array(&json);
    sight_json_end_object(&json);
    sight_buffer_byte(out, '\n');
    sight_findings_deinit(&findings);
    return (ok && !out->failed) || sight_fail_memory(err);
}
