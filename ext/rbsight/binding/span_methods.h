// The methods of Rbsight::Sampler through which the integrations report spans.
#pragma once

#include <ruby.h>

void sight_span_methods_define(VALUE sampler);
