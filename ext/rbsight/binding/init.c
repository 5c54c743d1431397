// Rbsight::Sampler, on which lib/ builds the API.
#include "binding/budgets.h"
#include "binding/holder_methods.h"
#include "binding/labels.h"
#include "binding/production.h"
#include "binding/report.h"
#include "binding/span_methods.h"
#include "binding/subscriptions.h"
#include "capture/given_names.h"
#include "features/crash/crash.h"
#include "features/memory/ruby_versions.h"

RUBY_FUNC_EXPORTED void Init_rbsight(void);

void Init_rbsight(void)
{
    VALUE rbsight = rb_define_module("Rbsight");
    rb_define_class_under(rbsight, "Error", rb_eStandardError);
    VALUE sampler = rb_define_module_under(rbsight, "Sampler");
    // Not at the first session, which may start in a signal handler: Zeitwerk locks a Mutex for a new
    // constant.
    rb_define_module_under(sampler, "Forking");
    sight_subscriptions_define(sampler);
    sight_production_define(sampler);
    sight_crash_define(sampler);
    sight_budgets_define(sampler);
    sight_define_report(rbsight);
    sight_holder_methods_define(rbsight, sampler);
    // Any Ractor may call the rest. This switch holds for all C methods that anyone defines, and only
    // `require` sets it back, so it is touched nowhere else.
    rb_ext_ractor_safe(true);
    sight_span_methods_define(sampler);
    sight_given_names_define(sampler);
    sight_labels_define(rbsight);
    sight_ruby_define_ractor_watch(sampler);
}
