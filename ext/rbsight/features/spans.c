// A query may take less time than naming its stack would. So a call site is known by a hash of its program
// counters and its text, and only its first span brings a stack and the text.
#include "features/spans.h"

#include "base/clock.h"
#include "binding/labels.h"
#include "capture/threads.h"
#include "collector/names.h"
#include "collector/sessions.h"
#include "features/feature.h"
#include "features/statements.h"
#include "sources/public_api.h"

enum {
    SITES = 4096,
    TEXT_BYTES_MAX = 2000,
    LABEL_BYTES_MAX = 2040,
};

static const char *const names[SIGHT_SPAN_KINDS] = { SIGHT_SPAN_REQUEST, SIGHT_SPAN_QUEUE, SIGHT_SPAN_QUERY,
                                                     SIGHT_SPAN_VIEW,    SIGHT_SPAN_REDIS, SIGHT_SPAN_HTTP };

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

// The program's side and the collector's. Records keep their order, so the second follows the first.
static _Atomic uint64_t announced[SITES];
static struct site {
    uint64_t hash;
    struct sight_named_stack named; // its labels are the span's attributes
} sites[SITES];

static struct {
    char text[LABEL_BYTES_MAX];
    size_t size;
    sight_id labels;
} last_labels;

// Code that has been named is pinned until the generation changes, so its addresses keep their meaning. 0 for
// a stack that cannot be read this way.
static uint64_t hash_site(const struct sight_ruby_thread *thread, uint64_t seed)
{
    const struct sight_layout *layout = &sight_shared.layout;
    if (!thread->address)
        return 0;
    uintptr_t ec = sight_load_word(thread->address, layout->thread.ec);
    uintptr_t end = sight_load_word(ec, layout->ec.vm_stack) +
                    sight_load_word(ec, layout->ec.vm_stack_size) * sizeof(VALUE);
    uint64_t hash = seed + sight_shared.generation;
    for (uintptr_t cfp = sight_load_word(ec, layout->ec.cfp); cfp < end; cfp += (uintptr_t)layout->frame.size)
        hash = ((hash << 23 | hash >> 41) ^ sight_load_word(cfp, layout->frame.pc)) *
               UINT64_C(0x9e3779b97f4a7c15);
    return (hash ^ hash >> 32) | UINT64_C(1) << 63;
}

static bool is_statement(enum sight_span_kind kind)
{
    return kind >= SIGHT_SPAN_KIND_QUERY;
}

static size_t copy_text(const struct sight_span *span, char copy[TEXT_BYTES_MAX])
{
    if (!RB_TYPE_P(span->text, T_STRING))
        return 0;
    size_t size = (size_t)RSTRING_LEN(span->text);
    if (span->kind == SIGHT_SPAN_KIND_QUERY)
        return sight_sql_without_values(RSTRING_PTR(span->text), size, span->dialect, copy, TEXT_BYTES_MAX);
    size = SIGHT_MIN(size, (size_t)TEXT_BYTES_MAX);
    memcpy(copy, RSTRING_END(span->text) - size, size);
    return size;
}

static void push(struct sight_ruby_thread *thread, struct sight_capture_request request, struct body head,
                 const char *text)
{
    VALUE labels = sight_labels_of(rb_thread_current());
    head.label_size = NIL_P(labels) ? 0 : (uint16_t)SIGHT_MIN(RSTRING_LEN(labels), LABEL_BYTES_MAX);
    request.body_size = sizeof head + head.label_size + head.text_size;
    struct sight_capture *capture = sight_capture_begin(thread, &request);
    if (!capture)
        return;
    struct body *body = sight_capture_body(capture);
    *body = head;
    if (head.label_size)
        memcpy(bytes_of(body), RSTRING_PTR(labels), head.label_size);
    if (head.text_size)
        memcpy(bytes_of(body) + head.label_size, text, head.text_size);
    if (head.announces)
        announced[head.site % SITES] = head.site;
    sight_capture_commit(capture);
}

void sight_span_record(const struct sight_span *span)
{
    struct sight_ruby_thread *thread = sight_thread_current();
    if (!thread)
        return;
    uint64_t began_ns = sight_now_ns();
    struct body head = { .duration_ns = SIGHT_EXCESS(span->until_ns, span->from_ns),
                         .request_ns = span->request_ns,
                         .kind = (uint8_t)span->kind };
    char text[TEXT_BYTES_MAX];
    if (is_statement(span->kind)) {
        size_t text_size = copy_text(span, text);
        head.site = hash_site(thread, sight_hash(text, text_size));
        head.announces = !head.site || announced[head.site % SITES] != head.site;
        head.text_size = head.announces ? (uint16_t)text_size : 0;
    }
    struct sight_capture_request request = { .kind = SIGHT_CAPTURE_SPAN,
                                             .time_ns = span->from_ns,
                                             .stackless = !head.announces };
    if (head.announces && !thread->address)
        request.given = sight_public_stack_take(rb_thread_current(), Qnil);
    push(thread, request, head, text);
    if (request.given)
        sight_public_stack_done();
    // Any longer, and the thread was off its CPU.
    uint64_t spent_ns = sight_now_ns() - began_ns;
    sight_shared.overhead_ns += SIGHT_MIN(spent_ns, 200 * SIGHT_US);
}

static sight_id labels_of(const struct body *body)
{
    if (body->label_size != last_labels.size ||
        memcmp(bytes_of(body), last_labels.text, last_labels.size) != 0) {
        last_labels.size = body->label_size;
        memcpy(last_labels.text, bytes_of(body), last_labels.size);
        last_labels.labels = sight_stacks_label_text(bytes_of(body), body->label_size);
    }
    return last_labels.labels;
}

static struct sight_named_stack site_of(const struct body *body, sight_id stack)
{
    struct sight_catalog *catalog = &sight_stacks_catalog;
    struct site *site = &sites[body->site % SITES];
    if (body->announces) {
        sight_id text = sight_intern_bytes(catalog, bytes_of(body) + body->label_size, body->text_size);
        sight_id attributes =
            text ? sight_intern_label(catalog, 0, sight_intern_string(catalog, "text"), text) : 0;
        *site = (struct site){ body->site, { .stack = stack, .labels = attributes } };
    }
    if (site->hash != body->site || !site->named.stack)
        announced[body->site % SITES] = 0;
    return site->hash == body->site ? site->named : (struct sight_named_stack){ 0 };
}

static void collect(const struct sight_capture *capture, struct sight_named_stack named)
{
    const struct body *body = sight_capture_body(capture);
    struct sight_event event = { .kind = SIGHT_EVENT_SPAN,
                                 .name = sight_intern_string(&sight_stacks_catalog, names[body->kind]),
                                 .time_ns = capture->time_ns,
                                 .duration_ns = body->duration_ns,
                                 .count = 1,
                                 .labels = labels_of(body) };
    if (is_statement(body->kind)) {
        struct sight_named_stack site = site_of(body, named.stack);
        event.stack = site.stack;
        event.attributes = site.labels;
        sight_statements_add(capture->thread, event, body->request_ns);
        return;
    }
    if (body->kind == SIGHT_SPAN_KIND_REQUEST)
        sight_statements_end_request(capture->time_ns, body->duration_ns);
    sight_sessions_write(capture->thread, &event, 0, 0);
}

static void forget(void)
{
    sight_statements_forget();
    last_labels.size = last_labels.labels = 0;
}

static void carry(void)
{
    sight_statements_carry();
    last_labels.size = last_labels.labels = 0;
    for (size_t i = 0; i < SITES; i++) {
        if (sites[i].named.stack || sites[i].named.labels)
            sight_stacks_carry(&sites[i].named);
    }
}

const struct sight_feature sight_feature_spans = {
    .captures = SIGHT_CAPTURE_SPAN,
    .collect = collect,
    .settle = sight_statements_settle,
    .carry = carry,
    .forked = forget,
};
