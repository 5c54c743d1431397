#include "features/crash/crash.h"

static VALUE refuse(VALUE self, VALUE directory, VALUE executable)
{
    rb_raise(rb_path2class("Rbsight::Error"), "crash reports need Linux");
}

void sight_crash_define(VALUE module)
{
    rb_define_singleton_method(module, "report_crashes", refuse, 2);
}
