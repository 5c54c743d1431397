// What the budgets of tests count with. It needs no session.
#pragma once

#include <ruby.h>

void sight_budgets_define(VALUE sampler);
