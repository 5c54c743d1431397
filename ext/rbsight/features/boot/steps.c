#include "features/boot/steps.h"

#include <inttypes.h>
#include <limits.h>
#include <ruby/ractor.h>

#include "base/clock.h"
#include "binding/labels.h"
#include "capture/threads.h"
#include "collector/sessions.h"
#include "sources/sources.h"

enum {
    OPEN_MAX = 512 // a deeper step counts as part of its parent
};

// They are not on the C stack, because a fiber may be dropped in the middle of one. The GVL of the main
// Ractor guards them.
static struct {
    struct sight_boot_step items[OPEN_MAX]; // the oldest first
    size_t count;
    uint64_t last_ticket;
} open_steps;
static _Atomic bool followed;
static rb_ractor_local_key_t main_ractor_key;

struct body {
    uint64_t duration_ns, loading_ns, node, parent;
    uint32_t line;
    uint16_t file_size, name_size;
    uint8_t kind;
    // The file follows, then the name.
};

void sight_boot_steps_init(void)
{
    static const struct rb_ractor_local_storage_type plain_mark = { 0 };
    main_ractor_key = rb_ractor_local_storage_ptr_newkey(&plain_mark);
    rb_ractor_local_storage_ptr_set(main_ractor_key, &main_ractor_key);
}

bool sight_boot_is_followed(void)
{
    return followed && sight_shared.running && rb_ractor_local_storage_ptr(main_ractor_key);
}

void sight_boot_follow(bool on)
{
    followed = on;
    while (open_steps.count)
        sight_boot_drop(&open_steps.items[open_steps.count - 1]);
}

static uint64_t hash_text(const char *text)
{
    return text ? sight_hash(text, strlen(text)) : 0;
}

static uint64_t node_of(struct sight_boot_step *step)
{
    if (!step->node) {
        uint64_t way[] = { step->parent, step->kind, step->file ? hash_text(step->file) : step->asked,
                           hash_text(step->name) };
        step->node = sight_hash(way, sizeof way) >> 16 | 1;
    }
    return step->node;
}

uint64_t sight_boot_begin(enum sight_boot_kind kind, uint64_t asked)
{
    const struct sight_ruby_thread *thread = sight_thread_current();
    if (!thread || open_steps.count == OPEN_MAX)
        return 0;
    struct sight_boot_step *parent = sight_boot_innermost();
    open_steps.items[open_steps.count++] = (struct sight_boot_step){
        .kind = kind,
        .ticket = ++open_steps.last_ticket,
        .parent_ticket = parent ? parent->ticket : 0,
        .thread = thread->serial,
        .asked = asked,
        .parent = parent ? node_of(parent) : 0,
        .from_ns = sight_now_ns(),
    };
    return open_steps.last_ticket;
}

struct sight_boot_step *sight_boot_step_of(uint64_t ticket)
{
    for (size_t i = open_steps.count; i--;) {
        if (open_steps.items[i].ticket == ticket)
            return &open_steps.items[i];
    }
    return NULL;
}

struct sight_boot_step *sight_boot_innermost(void)
{
    const struct sight_ruby_thread *thread = open_steps.count ? sight_thread_current() : NULL;
    for (size_t i = open_steps.count; thread && i--;) {
        if (open_steps.items[i].thread == thread->serial)
            return &open_steps.items[i];
    }
    return NULL;
}

void sight_boot_set_text(char **text, VALUE string)
{
    free(*text);
    *text = RB_TYPE_P(string, T_STRING)
                ? strndup(RSTRING_PTR(string), (size_t)SIGHT_MIN(RSTRING_LEN(string), PATH_MAX))
                : NULL;
}

// Naming a stack of new code costs as much as loading a small file. So the quick steps inside a library go
// without, unless they have labels, which come with the stack.
static bool needs_stack(const struct sight_boot_step *step, uint64_t duration_ns)
{
    const struct sight_boot_step *parent = sight_boot_step_of(step->parent_ticket);
    bool in_library =
        parent && parent->file && (strstr(parent->file, "/gems/") || strstr(parent->file, "/ruby/"));
    char label;
    return !in_library || duration_ns >= 20 * SIGHT_MS || sight_labels_copy(rb_thread_current(), &label, 1);
}

static void push(struct sight_ruby_thread *thread, struct sight_boot_step *step, uint64_t now_ns)
{
    struct body head = {
        .duration_ns = now_ns - step->from_ns,
        .loading_ns = SIGHT_MIN(step->loading_ns, now_ns - step->from_ns),
        .node = node_of(step),
        .parent = step->parent,
        .line = step->line,
        .file_size = (uint16_t)strlen(step->file),
        .name_size = step->name ? (uint16_t)strlen(step->name) : 0,
        .kind = (uint8_t)step->kind,
    };
    struct sight_capture_request request = { .kind = SIGHT_CAPTURE_BOOT,
                                             .time_ns = step->from_ns,
                                             .body_size = sizeof head + head.file_size + head.name_size,
                                             .stackless = !needs_stack(step, head.duration_ns) };
    struct sight_capture *capture = sight_shared.stacks->begin(thread, &request);
    if (!capture)
        return;
    struct body *body = sight_capture_body(capture);
    *body = head;
    memcpy(body + 1, step->file, head.file_size);
    if (step->name)
        memcpy((char *)(body + 1) + head.file_size, step->name, head.name_size);
    sight_capture_commit(capture);
}

void sight_boot_end(struct sight_boot_step *step)
{
    struct sight_ruby_thread *thread = sight_thread_current();
    uint64_t now_ns = sight_now_ns();
    if (thread && step->file)
        push(thread, step, now_ns);
    sight_boot_drop(step);
    // Any longer, and the thread was off its CPU.
    uint64_t spent_ns = sight_now_ns() - now_ns;
    sight_shared.overhead_ns += SIGHT_MIN(spent_ns, 200 * SIGHT_US);
}

void sight_boot_drop(struct sight_boot_step *step)
{
    free(step->file);
    free(step->name);
    const struct sight_boot_step *last = &open_steps.items[--open_steps.count];
    memmove(step, step + 1, (size_t)(last - step) * sizeof *step);
}

static sight_id add_bytes(struct sight_catalog *catalog, sight_id labels, const char *key, const char *bytes,
                          size_t size)
{
    return size ? sight_intern_label(catalog, labels, sight_intern_string(catalog, key),
                                     sight_intern_bytes(catalog, bytes, size))
                : labels;
}

static sight_id add_number(struct sight_catalog *catalog, sight_id labels, const char *key, uint64_t number)
{
    char digits[24];
    snprintf(digits, sizeof digits, "%" PRIu64, number);
    return number ? sight_intern_label_text(catalog, labels, key, digits) : labels;
}

void sight_boot_collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                        struct sight_place place)
{
    static const char *const names[] = { SIGHT_SPAN_REQUIRE, SIGHT_SPAN_LOAD, SIGHT_SPAN_INITIALIZER };
    (void)state;
    struct sight_catalog *catalog = &collector->names->catalog;
    const struct body *body = sight_capture_body(capture);
    const char *file = (const char *)(body + 1);
    sight_id attributes = add_number(catalog, 0, "parent", body->parent);
    attributes = add_number(catalog, attributes, "node", body->node);
    attributes = add_bytes(catalog, attributes, "file", file, body->file_size);
    attributes = add_number(catalog, attributes, "line", body->line);
    attributes = add_bytes(catalog, attributes, "name", file + body->file_size, body->name_size);
    struct sight_named_stack ids = sight_place_ids(collector->names, &place);
    struct sight_event event = { .kind = SIGHT_EVENT_SPAN,
                                 .name = sight_intern_string(catalog, names[body->kind]),
                                 .time_ns = capture->time_ns,
                                 .duration_ns = body->duration_ns,
                                 .weight = body->loading_ns,
                                 .count = 1,
                                 .stack = ids.stack,
                                 .labels = ids.labels,
                                 .attributes = attributes };
    sight_sessions_write(collector, capture->thread, &event, 0, 0);
}
