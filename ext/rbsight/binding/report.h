// The binding through which a Recording renders its reports.
#pragma once

#include <ruby.h>

// Context: gvl. Defines Rbsight::VERSION and Rbsight::Report.
void sight_define_report(VALUE rbsight);
