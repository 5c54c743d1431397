// Counts, by their stacks, two things that are too quick for samples to show. Ruby pops the frame of `raise`
// before it builds the backtrace. Setting a constant takes no time, and makes a JIT compile its readers
// again.
#include "base/clock.h"
#include "capture/threads.h"
#include "collector/sessions.h"
#include "features/feature.h"

enum {
    // So many of each second are all recorded, and then ever fewer: 200 of a million.
    EXACT_COUNT = 16
};

struct occurrence {
    uint32_t count; // that this one stands for
    uint8_t kind;   // enum sight_event_kind
    char class_name[59];
};

// Ractors may race on one, which only blurs its estimate.
struct thinning {
    _Atomic uint64_t since_ns, seen, random;
};

static struct {
    _Atomic bool on;
    bool harms_jit;
    struct thinning raises, constants;
} hook;

// How many this one is to stand for; 0 to leave it out.
static uint32_t thin(struct thinning *thinning, uint64_t now_ns)
{
    uint64_t seen = atomic_load_explicit(&thinning->seen, memory_order_relaxed);
    if (now_ns - thinning->since_ns > SIGHT_SECOND) {
        thinning->since_ns = now_ns;
        seen = 0;
    }
    uint64_t random = thinning->random * 6364136223846793005U + 1442695040888963407U;
    atomic_store_explicit(&thinning->seen, seen + 1, memory_order_relaxed);
    atomic_store_explicit(&thinning->random, random, memory_order_relaxed);
    uint32_t stride = (uint32_t)(seen / EXACT_COUNT + 1);
    return (uint32_t)(random >> 32) % stride ? 0 : stride;
}

static void push(const struct occurrence *occurrence, uint64_t now_ns)
{
    struct sight_ruby_thread *thread = hook.on && sight_shared.running ? sight_thread_current() : NULL;
    struct sight_capture_request request = { .kind = SIGHT_CAPTURE_OCCURRENCE,
                                             .time_ns = now_ns,
                                             .body_size = sizeof *occurrence };
    if (thread)
        sight_capture_push(thread, &request, occurrence);
}

static void on_raise(VALUE data, rb_trace_arg_t *event)
{
    (void)data;
    uint64_t now_ns = sight_now_ns();
    struct occurrence raised = { .count = thin(&hook.raises, now_ns), .kind = SIGHT_EVENT_RAISE };
    if (!raised.count)
        return;
    VALUE name = rb_mod_name(rb_obj_class(rb_tracearg_raised_exception(event)));
    if (RB_TYPE_P(name, T_STRING) && (size_t)RSTRING_LEN(name) < sizeof raised.class_name)
        memcpy(raised.class_name, RSTRING_PTR(name), (size_t)RSTRING_LEN(name));
    push(&raised, now_ns);
}

static VALUE const_added(VALUE module, VALUE name)
{
    (void)module, (void)name;
    uint64_t now_ns = sight_now_ns();
    struct occurrence set = { .count = hook.on ? thin(&hook.constants, now_ns) : 0,
                              .kind = SIGHT_EVENT_CONSTANT };
    if (set.count)
        push(&set, now_ns);
    return Qnil;
}

// No event tells of constants. From Ruby 3.2, Module#const_added does nothing, and this takes its place for
// good, unless the program has one of its own. Whatever is prepended later still comes first.
static void stand_in_for_const_added(void)
{
    if (!SIGHT_HAS_GVL_HOOKS || !sight_shared.offers_yjit || OBJ_FROZEN(rb_cModule) ||
        !rb_method_basic_definition_p(rb_cModule, rb_intern("const_added")) ||
        !rb_method_basic_definition_p(rb_singleton_class(rb_cModule), rb_intern("method_added")))
        return;
    VALUE verbose = ruby_verbose;
    ruby_verbose = Qfalse;
    rb_define_private_method(rb_cModule, "const_added", const_added, 1);
    ruby_verbose = verbose;
}

static void collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place)
{
    (void)state;
    const struct occurrence *occurrence = sight_capture_body(capture);
    struct sight_named_stack named = sight_place_ids(collector->names, &place);
    struct sight_event event = {
        .kind = occurrence->kind,
        .time_ns = capture->time_ns,
        .count = occurrence->count,
        .samples = 1,
        .stack = named.stack,
        .labels = named.labels,
        .name = sight_intern_string(&collector->names->catalog, occurrence->class_name),
    };
    sight_sessions_write(collector, capture->thread, &event, 0, 0);
}

// Ruby 3.1 drops all of YJIT's code for any hook that a TracePoint could have.
static void prepare(struct sight_names *names)
{
    if (names->vm)
        stand_in_for_const_added();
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

const struct sight_feature sight_feature_occurrences = {
    .row = SIGHT_ROW_OCCURRENCES,
    .prepare = prepare,
    .configure = configure,
    .unhook = unhook,
    .captures = SIGHT_CAPTURE_OCCURRENCE,
    .collect = collect,
};
