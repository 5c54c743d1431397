// Rbsight::Sampler, on which lib/ builds the API.
#include "binding/labels.h"
#include "binding/lifecycle.h"
#include "binding/production.h"
#include "binding/report.h"
#include "binding/sampler.h"
#include "binding/span_methods.h"
#include "features/crash/crash.h"
#include "sources/survey.h"

static VALUE error_class;

static enum sight_role role_in(VALUE hash)
{
    VALUE role = rb_hash_lookup(hash, ID2SYM(rb_intern("role")));
    if (role == ID2SYM(rb_intern("periods")))
        return SIGHT_ROLE_PERIODS;
    return role == ID2SYM(rb_intern("backlog")) ? SIGHT_ROLE_BACKLOG : SIGHT_ROLE_FILE;
}

static VALUE subscribe(VALUE self, VALUE fd, VALUE path, VALUE hash)
{
    struct sight_options options = sight_options_read(hash);
    VALUE threads = rb_hash_lookup(hash, ID2SYM(rb_intern("threads")));
    if (!NIL_P(threads))
        Check_Type(threads, T_ARRAY);
    sight_lifecycle_hook(self);
    struct sight_error err = { 0 };
    if (!sight_sampler_prepare(&options, &err))
        rb_raise(error_class, "%s", err.message);

    enum sight_role role = role_in(hash);
    if (role != SIGHT_ROLE_FILE && sight_session_in_role(role))
        rb_raise(error_class, "another thread has just started it");
    struct sight_session *session = sight_session_create(
        NUM2INT(fd), NIL_P(path) ? NULL : StringValueCStr(path), &options, threads, &err);
    if (session)
        session->role = role;
    if (!session || !sight_sampler_subscribe(session, &err))
        rb_raise(error_class, "%s", err.message);
    VALUE id = ULL2NUM(session->id);
    sight_survey_threads();
    return id;
}

static VALUE unsubscribe(VALUE self, VALUE id)
{
    (void)self;
    sight_survey_threads();
    struct sight_session *session = sight_session_find(NUM2ULL(id));
    if (!session)
        return Qnil;
    sight_sampler_unsubscribe(session);
    struct sight_error failure = session->failure;
    sight_session_destroy(session);
    return failure.code ? rb_utf8_str_new_cstr(failure.message) : Qnil;
}

RUBY_FUNC_EXPORTED void Init_rbsight(void);

void Init_rbsight(void)
{
    VALUE rbsight = rb_define_module("Rbsight");
    error_class = rb_define_class_under(rbsight, "Error", rb_eStandardError);
    rb_gc_register_mark_object(error_class);
    VALUE sampler = rb_define_module_under(rbsight, "Sampler");
    rb_define_singleton_method(sampler, "subscribe", subscribe, 3);
    rb_define_singleton_method(sampler, "unsubscribe", unsubscribe, 1);
    sight_crash_define(sampler);
    // Not at the first session, which may start in a signal handler: Zeitwerk locks a Mutex for a new
    // constant.
    rb_define_module_under(sampler, "Forking");
    sight_production_define(sampler);
    sight_span_methods_define(sampler);
    sight_labels_define(rbsight);
    sight_define_report(rbsight);
}
