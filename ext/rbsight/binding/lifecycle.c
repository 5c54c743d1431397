#include "binding/lifecycle.h"

#include <unistd.h>

#include "binding/sampler.h"

static VALUE hooked_fork(VALUE self)
{
    (void)self;
    VALUE pid = rb_call_super(0, NULL);
    sight_sampler_follow_fork();
    if (pid == INT2FIX(0))
        sight_sampler_survey();
    return pid;
}

// It forks twice without calling Process._fork, and the parents leave by _exit.
static VALUE hooked_daemon(int argc, VALUE *argv, VALUE self)
{
    (void)self;
    sight_sampler_save();
    VALUE result = rb_call_super(argc, argv);
    sight_sampler_follow_fork();
    return result;
}

// The kernel deletes our timers and their pending signals at exec, so only the data needs saving.
static VALUE hooked_exec(int argc, VALUE *argv, VALUE self)
{
    (void)self;
    sight_sampler_save();
    return rb_f_exec(argc, argv);
}

static VALUE hooked_exit(int argc, VALUE *argv, VALUE self)
{
    (void)self;
    VALUE given = rb_check_arity(argc, 0, 1) ? argv[0] : Qfalse;
    int status = given == Qtrue ? EXIT_SUCCESS : given == Qfalse ? EXIT_FAILURE : NUM2INT(given);
    sight_holders_walk_at_exit();
    sight_sampler_save();
    _exit(status);
}

static bool is_rubys_own(VALUE owner, const char *name)
{
    VALUE method = rb_funcall(owner, rb_intern("instance_method"), 1, ID2SYM(rb_intern(name)));
    return !RB_OBJ_FROZEN(owner) && NIL_P(rb_funcall(method, rb_intern("source_location"), 0));
}

// In place, because a module prepended to Kernel would show among the ancestors of every object. A method
// that the program has replaced is left alone, at the cost of the last second's samples.
static void replace(const char *name, VALUE (*function)(int, VALUE *, VALUE))
{
    VALUE owners[] = { rb_mKernel, rb_singleton_class(rb_mKernel), rb_singleton_class(rb_mProcess) };
    for (size_t i = 0; i < SIGHT_COUNT(owners); i++) {
        if (!is_rubys_own(owners[i], name))
            continue;
        VALUE verbose = ruby_verbose;
        ruby_verbose = Qnil;
        if (owners[i] == rb_mKernel)
            rb_define_private_method(owners[i], name, function, -1);
        else
            rb_define_method(owners[i], name, function, -1);
        ruby_verbose = verbose;
    }
}

static VALUE at_vm_exit(RB_BLOCK_CALL_FUNC_ARGLIST(object_id, unused))
{
    (void)object_id, (void)argc, (void)argv, (void)blockarg;
    sight_sampler_shut_down();
    return unused;
}

void sight_lifecycle_hook(void)
{
    static bool hooked;
    if (hooked)
        return;
    hooked = true;
    // Finalizers run after every at_exit, where test frameworks do all their work, and before the heap is
    // freed.
    VALUE immortal = rb_obj_alloc(rb_cObject);
    rb_gc_register_mark_object(immortal);
    rb_define_finalizer(immortal, rb_proc_new(at_vm_exit, Qnil));

    VALUE forking = rb_path2class("Rbsight::Sampler::Forking");
    rb_define_method(forking, "_fork", hooked_fork, 0);
    rb_define_method(forking, "daemon", hooked_daemon, -1);
    if (!RB_OBJ_FROZEN(rb_mProcess))
        rb_prepend_module(rb_singleton_class(rb_mProcess), forking);
    replace("exec", hooked_exec);
    replace("exit!", hooked_exit);
}
