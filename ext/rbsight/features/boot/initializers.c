// Rails::Initializable::Initializer#run is one call of instance_exec, which is watched while Rails
// initializes. A TracePoint on `run` would make YJIT drop all its code, and a prepended module would show in
// backtraces.
#include "features/boot/initializers.h"

#include "base/words.h"
#include "capture/threads.h"
#include "features/boot/detours.h"
#include "features/boot/steps.h"

enum {
    // Initializers follow each other at once. So many other calls between two mean that the last has run.
    MOST_OTHER_CALLS = 1000
};

struct call {
    int argc;
    const VALUE *argv;
    VALUE self;
    uint64_t ticket;
};

static VALUE watch(int argc, const VALUE *argv, VALUE self);

static struct sight_detour instance_exec = { "instance_exec", -1, (sight_any_function)watch, NULL, { NULL } };
static _Atomic bool watching;
static unsigned running, other_calls;

static VALUE call_original(VALUE data)
{
    const struct call *call = (const struct call *)data;
    return ((VALUE(*)(int, const VALUE *, VALUE))instance_exec.original)(call->argc, call->argv, call->self);
}

static VALUE end(VALUE data)
{
    struct sight_boot_step *step = sight_boot_step_of(((const struct call *)data)->ticket);
    if (step)
        sight_boot_end(step);
    running -= running > 0;
    other_calls = 0;
    return Qnil;
}

// The Initializer that has called instance_exec, or nil.
static VALUE calling_initializer(void)
{
    const struct sight_layout *layout = &sight_shared.layout;
    const char *file = rb_sourcefile();
    const struct sight_ruby_thread *thread =
        file && sight_ends_with(file, "/rails/initializable.rb") ? sight_thread_current() : NULL;
    struct sight_control_frames frames = sight_control_frames_of(thread ? sight_ec_of(thread) : 0);
    uintptr_t caller = frames.top + (uintptr_t)layout->frame.size;
    VALUE self = frames.top && caller < frames.end ? sight_load_word(caller, layout->frame.self) : Qnil;
    return RB_TYPE_P(self, T_OBJECT) ? self : Qnil;
}

static uint64_t begin(VALUE initializer)
{
    VALUE name = rb_attr_get(initializer, rb_intern("@name"));
    VALUE block = rb_attr_get(initializer, rb_intern("@block"));
    VALUE place = RTEST(rb_obj_is_proc(block)) ? rb_funcall(block, rb_intern("source_location"), 0) : Qnil;
    if (!RB_TYPE_P(place, T_ARRAY) || !RB_FIXNUM_P(rb_ary_entry(place, 1)))
        return 0;
    uint64_t ticket = sight_boot_begin(SIGHT_BOOT_INITIALIZER, 0);
    struct sight_boot_step *step = sight_boot_step_of(ticket);
    if (step) {
        sight_boot_set_text(&step->name, RB_SYMBOL_P(name) ? rb_sym2str(name) : name);
        sight_boot_set_text(&step->file, rb_ary_entry(place, 0));
        step->line = (uint32_t)RB_FIX2LONG(rb_ary_entry(place, 1));
        step->compiled = true;
        running++;
    }
    return ticket;
}

static VALUE watch(int argc, const VALUE *argv, VALUE self)
{
    struct call call = { argc, argv, self, 0 };
    if (watching && sight_boot_is_followed()) {
        VALUE initializer = calling_initializer();
        if (!NIL_P(initializer))
            call.ticket = begin(initializer);
        else if (!running && ++other_calls > MOST_OTHER_CALLS)
            sight_initializers_stop();
    }
    return call.ticket ? rb_ensure(call_original, (VALUE)&call, end, (VALUE)&call)
                       : call_original((VALUE)&call);
}

void sight_initializers_prepare(void)
{
    sight_detour_find(&instance_exec, rb_cBasicObject, Qnil);
}

void sight_initializers_notice(const char *loaded_file)
{
    if (!sight_ends_with(loaded_file, "/rails/application/bootstrap.rb"))
        return;
    running = other_calls = 0;
    watching = true;
    sight_detour_set(&instance_exec, true);
}

void sight_initializers_stop(void)
{
    watching = false;
    sight_detour_set(&instance_exec, false);
}
