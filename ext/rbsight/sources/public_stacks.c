// Stacks from Ruby's public API, for a Ruby whose layout is unknown: Ruby calls us at its next safepoint, and
// we ask it.
#include "sources/sources.h"

#include <ruby/ractor.h>

#include "base/clock.h"
#include "capture/cpu.h"
#include "capture/given_names.h"
#include "capture/job.h"
#include "capture/threads.h"
#include "collector/thread_log.h"
#include "os/title.h"
#include "sources/public_api.h"

static _Atomic bool sample_wanted;
static _Atomic uint64_t rest_until_ns;
static rb_ractor_local_key_t ractor_key;
static _Atomic uintptr_t ractors_seen;

static struct sight_wait_body *deferred_wait(struct sight_ruby_thread *thread)
{
    return &((struct sight_thread_room *)thread->frames)->deferred_wait;
}

static void push_deferred_wait(struct sight_ruby_thread *thread, const struct sight_public_stack *stack)
{
    struct sight_wait_body *body = deferred_wait(thread);
    struct sight_capture_request request = {
        .kind = SIGHT_CAPTURE_WAIT, .time_ns = body->wait.until_ns, .body_size = sizeof *body, .given = stack
    };
    if (thread->owes_stack)
        sight_capture_push(thread, &request, body);
    thread->owes_stack = false;
}

// The public API gives a Ractor no number, so they are counted as they are met. The main one is 0.
static uintptr_t current_ractor(void)
{
    uintptr_t number = (uintptr_t)rb_ractor_local_storage_ptr(ractor_key);
    if (!number) {
        number = ++ractors_seen;
        rb_ractor_local_storage_ptr_set(ractor_key, (void *)number);
    }
    return number - 1;
}

// A deep stack can take longer than the interval, and the program would never get past this safepoint.
static void rest_after(uint64_t start_ns)
{
    uint64_t now_ns = sight_now_ns();
    sight_shared.overhead_ns += now_ns - start_ns;
    rest_until_ns = now_ns + SIGHT_MIN(now_ns - start_ns, SIGHT_MS);
    sample_wanted = false;
}

static void at_safepoint(void *unused)
{
    (void)unused;
    struct sight_ruby_thread *thread = sight_thread_current();
    bool wanted = atomic_exchange(&sample_wanted, false);
    if (!thread || !(wanted || thread->owes_stack))
        return;
    uint64_t start_ns = sight_now_ns();
    sight_thread_identify(thread, rb_thread_current());
    thread->ractor = current_ractor();
    const struct sight_public_stack *stack = sight_public_stack_take(rb_thread_current(), Qnil);
    rest_after(start_ns);
    push_deferred_wait(thread, stack);
    if (!stack)
        return;
    if (wanted)
        sight_cpu_sample(thread->carrier, NULL, (struct sight_capture_request){ .given = stack });
    sight_public_stack_done();
}

static struct sight_job job = { .run = at_safepoint };

static void start(void)
{
    static const struct rb_ractor_local_storage_type plain_number = { 0 };
    sight_public_names_clear();
    if (!ractor_key)
        ractor_key = rb_ractor_local_storage_ptr_newkey(&plain_number);
    current_ractor();
    sight_job_prepare(&job);
}

static void ask(struct sight_names *names, const struct sight_ruby_thread *holder)
{
    (void)names;
    (void)holder;
    if (sight_now_ns() < rest_until_ns)
        return;
    sample_wanted = true;
    sight_job_trigger(&job);
}

// The wait gets its stack at the safepoint that follows.
static bool defer_wait(struct sight_ruby_thread *thread, const struct sight_capture_request *request,
                       const struct sight_wait_body *body)
{
    (void)request;
    push_deferred_wait(thread, NULL);
    *deferred_wait(thread) = *body;
    thread->owes_stack = true;
    // A new thread has no stack yet, and Ruby may not know it as the current one.
    if (thread->releases)
        sight_job_trigger(&job);
    else
        push_deferred_wait(thread, NULL);
    return true;
}

static struct sight_capture *begin(struct sight_ruby_thread *thread,
                                   const struct sight_capture_request *request)
{
    struct sight_capture_request own = *request;
    own.given = request->stackless ? NULL : sight_public_stack_take(rb_thread_current(), Qnil);
    struct sight_capture *capture = sight_capture_begin(thread, &own);
    if (own.given)
        sight_public_stack_done();
    return capture;
}

static sight_id frame_of(struct sight_names *names, struct sight_public_name *name)
{
    if (name->edition_seen != names->edition + 1) {
        struct sight_function function = { .name = sight_intern_string(&names->catalog, name->text),
                                           .first_line = name->first_line,
                                           .kind = name->kind };
        function.file = sight_intern_string(&names->catalog, name->path);
        name->frame =
            sight_intern_frame(&names->catalog, sight_intern_function(&names->catalog, function), name->line);
        name->edition_seen = names->edition + 1;
    }
    return name->frame;
}

static struct sight_place name_stack(struct sight_names *names, const struct sight_raw_stack *raw)
{
    struct sight_stack_builder *builder = &raw->memo->builder;
    if (!sight_builder_begin(builder, raw->frames.count))
        return (struct sight_place){ 0 };
    for (size_t i = 0; i < raw->frames.count; i++) {
        struct sight_public_name *name = (struct sight_public_name *)(uintptr_t)raw->frames.items[i].pc;
        if (i && i == raw->gap)
            sight_builder_add_gap(builder, &names->catalog);
        sight_builder_add(builder, &names->catalog, name ? name->naming : SIGHT_NAMED_NOTHING,
                          (struct sight_landmark){ .frame = name ? frame_of(names, name) : 0 });
    }
    sight_id stack = sight_builder_finish(builder, &names->catalog, 0);
    return sight_place_of(names, stack,
                          sight_names_label_text(names, (const char *)raw->labels.items,
                                                 raw->labels.count * sizeof(sight_addr)));
}

// Returns with the collector's lock, unless it is NULL.
static struct sight_ruby_thread *lock_thread(struct sight_collector *collector, VALUE object)
{
    if (!collector)
        return NULL;
    sight_collector_lock(collector);
    struct sight_ruby_thread *thread = sight_thread_find(object);
    if (thread && sight_thread_log_of(thread))
        return thread;
    sight_collector_unlock(collector);
    return NULL;
}

static void note_stack(struct sight_collector *collector, VALUE object, VALUE backtrace)
{
    const struct sight_public_stack *stack =
        RB_TYPE_P(backtrace, T_ARRAY) ? sight_public_stack_take(object, backtrace) : NULL;
    if (!stack)
        return;
    struct sight_ruby_thread *thread = lock_thread(collector, object);
    if (thread) {
        struct sight_stack_memo memo = { 0 };
        struct sight_raw_stack raw = { .frames = { (struct sight_raw_frame *)stack->frames, stack->depth, 0 },
                                       .labels = { (sight_addr *)stack->labels, stack->label_words, 0 },
                                       .gap = stack->gap,
                                       .memo = &memo };
        thread->log->waiting = name_stack(collector->names, &raw);
        thread->log->waiting_since_ns = thread->released_ns;
        sight_stack_memo_deinit(&memo);
        sight_collector_unlock(collector);
    }
    sight_public_stack_done();
}

static void note_title(struct sight_collector *collector)
{
    VALUE script = rb_gv_get("$0");
    if (!collector || !RB_TYPE_P(script, T_STRING))
        return;
    char line[PATH_MAX];
    snprintf(line, sizeof line, "ruby %.*s", (int)SIGHT_MIN(RSTRING_LEN(script), (long)PATH_MAX),
             RSTRING_PTR(script));
    sight_collector_lock(collector);
    sight_title_without_arguments(line, strlen(line), collector->title, sizeof collector->title);
    sight_collector_unlock(collector);
}

// Each call of Ruby may let another thread stop the collector.
static void survey(struct sight_collector *(*current)(void))
{
    sight_given_names_watch();
    VALUE living = rb_funcall(rb_cThread, rb_intern("list"), 0);
    Check_Type(living, T_ARRAY);
    for (long i = 0; i < RARRAY_LEN(living); i++) {
        VALUE object = RARRAY_AREF(living, i);
        // Older hooks cannot tell that such a thread is one that they will meet.
        if (SIGHT_HAS_THREAD_SCHEDULER && current() && !sight_thread_find(object))
            sight_thread_add(object, sight_now_ns());
        VALUE backtrace =
            object == rb_thread_current() ? Qnil : rb_funcall(object, rb_intern("backtrace"), 0);
        note_stack(current(), object, backtrace);
    }
    SIGHT_EACH_THREAD (thread) {
        VALUE object = thread->let_go ? 0 : thread->object;
        VALUE name = object ? rb_funcall(object, rb_intern("name"), 0) : Qnil;
        if (object && object == thread->object)
            sight_given_name_set(thread, name);
    }
    note_title(current());
}

const struct sight_stack_source sight_public_stacks = {
    start, ask, defer_wait, begin, name_stack, sight_public_stack_mark, survey,
};
