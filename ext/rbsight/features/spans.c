// A query may take less time than naming its stack would. So a call site is known by a hash of its program
// counters and its text, and only its first span brings a stack and the text.
#include "features/spans.h"

#include "base/clock.h"
#include "binding/labels.h"
#include "capture/resumers.h"
#include "capture/threads.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/statements.h"
#include "sources/sources.h"

enum {
    SITES = 16384, // two that share a slot announce themselves in turn, and a Rails application has thousands
    TEXT_BYTES_MAX = 2000,
    SHAPES = 1024,
};

static const char *const span_names[SIGHT_SPAN_KINDS] = {
    SIGHT_SPAN_REQUEST,  SIGHT_SPAN_QUEUE,    SIGHT_SPAN_QUERY,   SIGHT_SPAN_VIEW,
    SIGHT_SPAN_REDIS,    SIGHT_SPAN_HTTP,     SIGHT_SPAN_TEST,    SIGHT_SPAN_SETUP,
    SIGHT_SPAN_TEARDOWN, SIGHT_SPAN_FIXTURES, SIGHT_SPAN_FACTORY,
};

struct body {
    uint64_t duration_ns, request_ns, site;
    uint16_t label_size, text_size;
    uint8_t kind;
    bool announces;
    // The labels follow, then the text.
};

static char *bytes_of(const struct body *body)
{
    return (char *)(body + 1);
}

// The sites that the collector has been told of. Records keep their order, so its own table follows this one.
static struct {
    _Atomic uint64_t hash;
    uint64_t gc_stamp;
} announced[SITES];
static _Atomic uint64_t site_seed; // a change has all sites announced again

struct spans {
    struct sight_statement_sums statements;
    uint32_t edition;
    struct site {
        uint64_t hash;
        struct sight_place place; // its labels are the span's attributes
    } sites[SITES];
    struct {
        char text[SIGHT_LABEL_BYTES_MAX];
        size_t size;
        struct sight_place place;
    } last_labels;
};

// A fiber's control frames, and then its resumers'. There are none where a stack cannot be read this way.
struct site_frames {
    struct sight_control_frames fibers[1 + SIGHT_RESUMERS_MAX];
    size_t count;
};

static void find_frames(const struct sight_ruby_thread *thread, struct site_frames *site)
{
    uintptr_t ec = sight_ec_of(thread);
    struct sight_resumers resumers = sight_resumers_of(ec);
    site->fibers[0] = sight_control_frames_of(ec);
    site->count = site->fibers[0].top ? 1 : 0;
    for (size_t i = 0; site->count && i < resumers.count; i++)
        site->fibers[site->count++] = sight_control_frames_of(resumers.waiting[i]);
}

// 0 without frames.
static uint64_t hash_site(const struct site_frames *site, uint64_t hash)
{
    const struct sight_layout *layout = &sight_shared.layout;
    for (const struct sight_control_frames *frames = site->fibers; frames < site->fibers + site->count;
         frames++) {
        for (uintptr_t cfp = frames->top; cfp < frames->end; cfp += (uintptr_t)layout->frame.size)
            hash = ((hash << 23 | hash >> 41) ^ sight_control_frame_code(frames, cfp).pc) *
                   UINT64_C(0x9e3779b97f4a7c15);
    }
    return site->count ? (hash ^ hash >> 32) | UINT64_C(1) << 63 : 0;
}

// Other code may take the addresses of a site's once that has been freed.
static uint64_t stamp_site(const struct site_frames *site)
{
    const struct sight_layout *layout = &sight_shared.layout;
    bool all_old = true;
    for (const struct sight_control_frames *frames = site->fibers; frames < site->fibers + site->count;
         frames++) {
        for (uintptr_t cfp = frames->top; all_old && cfp < frames->end;
             cfp += (uintptr_t)layout->frame.size) {
            struct sight_raw_frame code = sight_control_frame_code(frames, cfp);
            all_old = !code.pc || !code.iseq || RB_OBJ_PROMOTED(code.iseq);
        }
    }
    return sight_gc_stamp(all_old);
}

static bool is_statement(enum sight_span_kind kind)
{
    return kind >= SIGHT_SPAN_KIND_QUERY;
}

// A statement's text as it is recorded. It is made only when it is needed.
struct text {
    const struct sight_span *span;
    bool made;
    size_t size;
    char bytes[TEXT_BYTES_MAX];
};

static void make_text(struct text *text)
{
    VALUE given = text->span->text;
    size_t size = text->made || !RB_TYPE_P(given, T_STRING) ? 0 : (size_t)RSTRING_LEN(given);
    text->made = true;
    if (size && text->span->kind == SIGHT_SPAN_KIND_QUERY) {
        text->size = sight_sql_without_values(RSTRING_PTR(given), size, text->span->dialect, text->bytes,
                                              sizeof text->bytes);
    } else if (size) {
        text->size = SIGHT_MIN(size, sizeof text->bytes);
        memcpy(text->bytes, RSTRING_END(given) - text->size, text->size);
    }
}

// Most queries come again byte for byte, with other bound values, and hashing one is quicker than stripping
// it.
static uint64_t hash_text(struct text *text)
{
    static struct shape {
        uint64_t given, recorded;
    } shapes[SHAPES];
    const struct sight_span *span = text->span;
    if (!RB_TYPE_P(span->text, T_STRING))
        return 0;
    uint64_t given = sight_hash(RSTRING_PTR(span->text), (size_t)RSTRING_LEN(span->text));
    if (span->kind != SIGHT_SPAN_KIND_QUERY)
        return given;
    given += span->dialect;
    struct shape *shape = &shapes[given % SHAPES];
    if (shape->given != given) {
        make_text(text);
        *shape = (struct shape){ given, sight_hash(text->bytes, text->size) };
    }
    return shape->recorded;
}

// False when the record is lost.
static bool push(struct sight_ruby_thread *thread, const struct sight_span *span, struct body head,
                 const char *text)
{
    char labels[SIGHT_LABEL_BYTES_MAX];
    head.label_size = (uint16_t)sight_labels_copy(rb_thread_current(), labels, sizeof labels);
    struct sight_capture_request request = { .kind = SIGHT_CAPTURE_SPAN,
                                             .time_ns = span->from_ns,
                                             .body_size = sizeof head + head.label_size + head.text_size,
                                             .stackless = !head.announces };
    struct sight_capture *capture = sight_shared.stacks->begin(thread, &request);
    if (!capture)
        return false;
    struct body *body = sight_capture_body(capture);
    *body = head;
    memcpy(bytes_of(body), labels, head.label_size);
    if (head.text_size)
        memcpy(bytes_of(body) + head.label_size, text, head.text_size);
    sight_capture_commit(capture);
    return true;
}

static void push_statement(struct sight_ruby_thread *thread, const struct sight_span *span, struct body head)
{
    struct text text;
    text.span = span;
    text.made = false;
    text.size = 0;
    struct site_frames site;
    find_frames(thread, &site);
    head.site = hash_site(&site, hash_text(&text) + site_seed);
    size_t slot = head.site % SITES;
    head.announces =
        !head.site || announced[slot].hash != head.site || !sight_gc_stamp_holds(announced[slot].gc_stamp);
    if (head.announces) {
        make_text(&text);
        head.text_size = (uint16_t)text.size;
        // Before the record, since the collector takes it back for a stack that it cannot name.
        announced[slot].gc_stamp = stamp_site(&site);
        announced[slot].hash = head.site;
    }
    if (!push(thread, span, head, text.bytes) && head.announces)
        announced[slot].hash = 0;
}

void sight_span_record(const struct sight_span *span)
{
    struct sight_ruby_thread *thread = sight_thread_current();
    if (!thread)
        return;
    // Most spans have just ended, and the time since then was the integration's.
    uint64_t began_ns = sight_now_ns();
    began_ns = began_ns - span->until_ns < 50 * SIGHT_US ? span->until_ns : began_ns;
    struct body head = { .duration_ns = SIGHT_EXCESS(span->until_ns, span->from_ns),
                         .request_ns = span->request_ns,
                         .kind = (uint8_t)span->kind };
    if (is_statement(span->kind))
        push_statement(thread, span, head);
    else
        push(thread, span, head, NULL);
    // Any longer, and the thread was off its CPU.
    uint64_t spent_ns = sight_now_ns() - began_ns;
    sight_shared.overhead_ns += SIGHT_MIN(spent_ns, 200 * SIGHT_US);
}

static sight_id labels_of(struct sight_names *names, struct spans *spans, const struct body *body)
{
    if (body->label_size != spans->last_labels.size || spans->last_labels.place.edition != names->edition ||
        memcmp(bytes_of(body), spans->last_labels.text, body->label_size) != 0) {
        spans->last_labels.size = body->label_size;
        memcpy(spans->last_labels.text, bytes_of(body), body->label_size);
        spans->last_labels.place =
            sight_place_of(names, 0, sight_names_label_text(names, bytes_of(body), body->label_size));
    }
    return sight_place_ids(names, &spans->last_labels.place).labels;
}

static struct sight_named_stack site_of(struct sight_names *names, struct spans *spans,
                                        const struct body *body, struct sight_place place)
{
    struct sight_catalog *catalog = &names->catalog;
    struct site *site = &spans->sites[body->site % SITES];
    if (body->announces) {
        sight_id text = sight_intern_bytes(catalog, bytes_of(body) + body->label_size, body->text_size);
        sight_id attributes =
            text ? sight_intern_label(catalog, 0, sight_intern_string(catalog, "text"), text) : 0;
        *site = (struct site){ body->site,
                               sight_place_of(names, sight_place_ids(names, &place).stack, attributes) };
    }
    struct sight_named_stack ids =
        site->hash == body->site ? sight_place_ids(names, &site->place) : (struct sight_named_stack){ 0 };
    if (!ids.stack)
        announced[body->site % SITES].hash = 0;
    return ids;
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    struct spans *spans = state;
    const struct body *body = sight_capture_body(capture);
    struct sight_event event = { .kind = SIGHT_EVENT_SPAN,
                                 .name =
                                     sight_intern_string(&collector->names->catalog, span_names[body->kind]),
                                 .time_ns = capture->time_ns,
                                 .duration_ns = body->duration_ns,
                                 .count = 1,
                                 .labels = labels_of(collector->names, spans, body) };
    if (is_statement(body->kind)) {
        struct sight_named_stack site = site_of(collector->names, spans, body, place);
        event.stack = site.stack;
        event.attributes = site.labels;
        sight_statement_sums_add(&spans->statements, capture->thread, event, body->request_ns);
        return;
    }
    if (body->kind == SIGHT_SPAN_KIND_REQUEST)
        sight_statement_sums_end_request(&spans->statements, capture->time_ns, body->duration_ns);
    sight_sessions_write(collector, capture->thread, &event, 0, 0);
}

static void settle(struct sight_collector *collector, void *state, uint64_t now_ns, bool boundary)
{
    struct spans *spans = state;
    // A site that is rarely used would otherwise lose its place with the edition after.
    site_seed += spans->edition != collector->names->edition;
    spans->edition = collector->names->edition;
    sight_statement_sums_settle(&spans->statements, now_ns, boundary);
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)options, (void)err;
    struct spans *spans = state;
    if (!spans->statements.collector) {
        spans->statements.collector = collector;
        site_seed++;
    }
    return true;
}

static void free_state(void *state)
{
    sight_statement_sums_deinit(&((struct spans *)state)->statements);
}

const struct sight_feature sight_feature_spans = {
    .row = SIGHT_ROW_SPANS,
    .state_size = sizeof(struct spans),
    .configure = configure,
    .free_state = free_state,
    .captures = SIGHT_CAPTURE_SPAN,
    .collect = collect,
    .settle = settle,
};
