// Counts exceptions by the stack that raised them. Ruby pops the frame of `raise` before it builds the
// backtrace, so no sample shows that time for what it is.
#include "base/clock.h"
#include "capture/threads.h"
#include "collector/sessions.h"
#include "features/feature.h"

enum {
    // So many raises of each second are all recorded, and then ever fewer: 200 of a million.
    EXACT_RAISES = 16
};

struct raised {
    uint32_t count; // that this one stands for
    char class_name[60];
};

// The hook runs only in the Ractor that added it, with the GVL.
static struct {
    bool on, harms_jit;
    uint64_t since_ns, seen, random;
} hook;

static void on_raise(VALUE data, rb_trace_arg_t *event)
{
    (void)data;
    uint64_t now_ns = sight_now_ns();
    if (now_ns - hook.since_ns > SIGHT_SECOND) {
        hook.since_ns = now_ns;
        hook.seen = 0;
    }
    uint32_t stride = (uint32_t)(hook.seen++ / EXACT_RAISES + 1);
    hook.random = hook.random * 6364136223846793005U + 1442695040888963407U;
    if ((uint32_t)(hook.random >> 32) % stride)
        return;
    struct sight_ruby_thread *thread = sight_thread_current();
    if (!hook.on || !sight_shared.running || !thread)
        return;
    struct raised raised = { .count = stride };
    VALUE name = rb_class_path_cached(rb_obj_class(rb_tracearg_raised_exception(event)));
    if (RB_TYPE_P(name, T_STRING) && (size_t)RSTRING_LEN(name) < sizeof raised.class_name)
        memcpy(raised.class_name, RSTRING_PTR(name), (size_t)RSTRING_LEN(name));
    struct sight_capture_request request = { .kind = SIGHT_CAPTURE_RAISE,
                                             .time_ns = now_ns,
                                             .body_size = sizeof raised };
    sight_capture_push(thread, &request, &raised);
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    (void)state;
    const struct raised *raised = sight_capture_body(capture);
    struct sight_named_stack named = sight_place_ids(collector->names, &place);
    struct sight_event event = {
        .kind = SIGHT_EVENT_RAISE,
        .time_ns = capture->time_ns,
        .count = raised->count,
        .samples = 1,
        .stack = named.stack,
        .labels = named.labels,
        .name = sight_intern_string(&collector->names->catalog, raised->class_name),
    };
    sight_sessions_write(collector, capture->thread, &event, 0, 0);
}

// Ruby 3.1 drops all of YJIT's code for any hook that a TracePoint could have.
static void prepare(struct sight_names *names)
{
    (void)names;
    VALUE ruby_vm = rb_const_get(rb_cObject, rb_intern("RubyVM"));
    hook.harms_jit = !SIGHT_HAS_GVL_HOOKS && rb_const_defined_at(ruby_vm, rb_intern("YJIT")) &&
                     RTEST(rb_funcall(rb_const_get_at(ruby_vm, rb_intern("YJIT")), rb_intern("enabled?"), 0));
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)collector, (void)state, (void)options, (void)err;
    if (hook.on || hook.harms_jit || !sight_shared.knows_layout)
        return true;
    hook.on = true;
    rb_add_event_hook2((rb_event_hook_func_t)(void (*)(void))on_raise, RUBY_EVENT_RAISE, Qnil,
                       RUBY_EVENT_HOOK_FLAG_SAFE | RUBY_EVENT_HOOK_FLAG_RAW_ARG);
    return true;
}

static void unhook(void)
{
    if (hook.on)
        rb_remove_event_hook((rb_event_hook_func_t)(void (*)(void))on_raise);
    hook.on = false;
}

const struct sight_feature sight_feature_raises = {
    .row = SIGHT_ROW_RAISES,
    .prepare = prepare,
    .configure = configure,
    .unhook = unhook,
    .captures = SIGHT_CAPTURE_RAISE,
    .collect = collect,
};
