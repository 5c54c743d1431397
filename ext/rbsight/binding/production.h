// The methods of Rbsight::Sampler on which lib/ builds continuous mode and the integrations.
#pragma once

#include <ruby.h>

void sight_production_define(VALUE sampler);
