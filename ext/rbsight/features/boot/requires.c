// Times require, require_relative and load. Autoload, RubyGems, Bundler, Zeitwerk and Bootsnap all end up in
// these. Ruby's event for a compiled script tells the file, and where loading it ends and running it begins.
#include "base/clock.h"
#include "features/boot/detours.h"
#include "features/boot/initializers.h"
#include "features/boot/rubygems.h"
#include "features/boot/steps.h"
#include "features/feature.h"

enum method {
    REQUIRE,
    REQUIRE_RELATIVE,
    LOAD,
    METHODS,
};

struct call {
    enum method method;
    int argc;
    const VALUE *argv;
    VALUE self;
    VALUE result; // Qundef unless it has returned
    uint64_t ticket;
};

static VALUE time_require(VALUE self, VALUE feature);
static VALUE time_require_relative(VALUE self, VALUE feature);
static VALUE time_load(int argc, const VALUE *argv, VALUE self);

static struct sight_detour detours[METHODS] = {
    [REQUIRE] = { "require", 1, (sight_any_function)time_require, NULL, { NULL } },
    [REQUIRE_RELATIVE] = { "require_relative", 1, (sight_any_function)time_require_relative, NULL, { NULL } },
    [LOAD] = { "load", -1, (sight_any_function)time_load, NULL, { NULL } },
};

static VALUE compile_hook; // a TracePoint, once all else is prepared
static bool prepared, hooked;

// For an eval, Ruby hands this hook the text and the iseq in an Array. ObjectSpace.each_object would find
// that, and its `inspect` would raise.
static void hide_eval_pair(rb_trace_arg_t *event)
{
    enum {
        DATA_WORD = 7 // vm_core.h, struct rb_trace_arg_struct
    };
    VALUE pair = sight_peek((uintptr_t)event, DATA_WORD * sizeof(VALUE));
    if (pair && (sight_peek(pair, 0) & RUBY_T_MASK) == RUBY_T_ARRAY && RARRAY_LEN(pair) == 2 &&
        RB_TYPE_P(RARRAY_AREF(pair, 1), T_IMEMO))
        rb_obj_hide(pair);
}

static void on_compiled(VALUE event, void *unused)
{
    (void)unused;
    hide_eval_pair(rb_tracearg_from_tracepoint(event));
    const struct sight_boot_step *pending = sight_boot_is_followed() ? sight_boot_innermost() : NULL;
    if (!pending || pending->compiled)
        return;
    uint64_t ticket = pending->ticket;
    uint64_t now_ns = sight_now_ns();
    if (!NIL_P(rb_funcall(event, rb_intern("eval_script"), 0)))
        return;
    VALUE path = rb_funcall(rb_funcall(event, rb_intern("instruction_sequence"), 0), rb_intern("path"), 0);
    struct sight_boot_step *step = sight_boot_step_of(ticket);
    if (!step)
        return;
    step->compiled = true;
    step->loading_ns += now_ns - step->from_ns;
    sight_boot_set_text(&step->file, path);
}

static VALUE call_original(VALUE data)
{
    struct call *call = (struct call *)data;
    sight_any_function original = detours[call->method].original;
    call->result = call->method == LOAD
                       ? ((VALUE(*)(int, const VALUE *, VALUE))original)(call->argc, call->argv, call->self)
                       : ((VALUE(*)(VALUE, VALUE))original)(call->self, call->argv[0]);
    return call->result;
}

static bool is_extension(VALUE path)
{
    return RB_TYPE_P(path, T_STRING) && RSTRING_LEN(path) > 3 && memcmp(RSTRING_END(path) - 3, ".so", 3) == 0;
}

// For a file that Ruby has not told of. All of an extension's time is loading, less what it requires.
static void name_loaded_file(struct sight_boot_step *step, const struct call *call)
{
    VALUE features = call->method == LOAD ? Qnil : rb_gv_get("$LOADED_FEATURES");
    VALUE path = RB_TYPE_P(features, T_ARRAY) ? rb_ary_entry(features, -1) : call->argv[0];
    bool extension = call->method != LOAD && is_extension(path);
    if (extension)
        step->loading_ns = UINT64_MAX;
    if (extension || !step->file)
        sight_boot_set_text(&step->file, path);
}

// A search that has led to no file is part of what loading costs the file that asked.
static void end_search(struct sight_boot_step *step, bool failed)
{
    struct sight_boot_step ended = *step;
    uint64_t spent_ns = sight_now_ns() - step->from_ns;
    sight_boot_drop(step);
    struct sight_boot_step *parent = sight_boot_innermost();
    bool charged = parent && parent->compiled;
    if (charged)
        parent->loading_ns += spent_ns;
    if (failed)
        sight_rubygems_missed(&ended, charged ? parent->ticket : 0, spent_ns);
}

// A file that ends the process was the program, and no part of its boot.
static bool is_exiting(void)
{
    VALUE error = rb_errinfo();
    return RB_TYPE_P(error, T_OBJECT) &&
           (RTEST(rb_obj_is_kind_of(error, rb_eSystemExit)) || RTEST(rb_obj_is_kind_of(error, rb_eSignal)));
}

static VALUE end(VALUE data)
{
    const struct call *call = (const struct call *)data;
    struct sight_boot_step *step = sight_boot_step_of(call->ticket);
    if (!step)
        return Qnil;
    if (call->result == Qtrue)
        name_loaded_file(step, call);
    if (!step->file) {
        end_search(step, call->result == Qundef);
    } else if (call->result == Qundef && is_exiting()) {
        sight_boot_drop(step);
    } else {
        sight_rubygems_loaded(step);
        sight_initializers_notice(step->file);
        sight_boot_end(step);
    }
    return Qnil;
}

static VALUE time_call(struct call call)
{
    if (!sight_boot_is_followed())
        return call_original((VALUE)&call);
    VALUE asked = call.argc ? call.argv[0] : Qnil;
    call.ticket = sight_boot_begin(
        call.method == LOAD ? SIGHT_BOOT_LOAD : SIGHT_BOOT_REQUIRE,
        RB_TYPE_P(asked, T_STRING) ? sight_hash(RSTRING_PTR(asked), (size_t)RSTRING_LEN(asked)) : 0);
    if (!call.ticket)
        return call_original((VALUE)&call);
    sight_rubygems_add_search(sight_boot_step_of(call.ticket));
    return rb_ensure(call_original, (VALUE)&call, end, (VALUE)&call);
}

static VALUE time_require(VALUE self, VALUE feature)
{
    return time_call((struct call){ REQUIRE, 1, &feature, self, Qundef, 0 });
}

static VALUE time_require_relative(VALUE self, VALUE feature)
{
    return time_call((struct call){ REQUIRE_RELATIVE, 1, &feature, self, Qundef, 0 });
}

static VALUE time_load(int argc, const VALUE *argv, VALUE self)
{
    return time_call((struct call){ LOAD, argc, argv, self, Qundef, 0 });
}

static VALUE find_methods(VALUE unused)
{
    for (size_t i = 0; i < METHODS; i++) {
        sight_detour_find(&detours[i], rb_mKernel, Qnil);
        sight_detour_find(&detours[i], rb_singleton_class(rb_mKernel), rb_mKernel);
    }
    sight_initializers_prepare();
    sight_rubygems_prepare();
    compile_hook = rb_tracepoint_new(0, RUBY_EVENT_SCRIPT_COMPILED, on_compiled, NULL);
    rb_gc_register_mark_object(compile_hook);
    return unused;
}

static void prepare(struct sight_names *names)
{
    if (prepared || !names->vm)
        return;
    prepared = true;
    sight_boot_steps_init();
    int raised;
    VALUE error = rb_errinfo();
    rb_protect(find_methods, Qnil, &raised);
    if (raised)
        rb_set_errinfo(error);
}

static void set_hooks(bool on)
{
    if (hooked == on || !compile_hook)
        return;
    hooked = on;
    sight_rubygems_follow(on);
    sight_boot_follow(on);
    for (size_t i = 0; i < METHODS; i++)
        sight_detour_set(&detours[i], on);
    sight_initializers_stop();
    // This event rewrites no bytecode. Only Ruby 3.1's YJIT drops its code for it, as for the sampler's own
    // hook.
    (on ? rb_tracepoint_enable : rb_tracepoint_disable)(compile_hook);
}

static bool configure(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err)
{
    (void)collector, (void)state, (void)options, (void)err;
    set_hooks(sight_shared.knows_layout);
    return true;
}

static void unhook(void)
{
    set_hooks(false);
}

const struct sight_feature sight_feature_boot = {
    .row = SIGHT_ROW_BOOT,
    .prepare = prepare,
    .configure = configure,
    .unhook = unhook,
    .captures = SIGHT_CAPTURE_BOOT,
    .collect = sight_boot_collect,
};
