// Sampler.walk_heap and Report.holders.
#pragma once

#include <ruby.h>

void sight_holder_methods_define(VALUE rbsight, VALUE sampler);
