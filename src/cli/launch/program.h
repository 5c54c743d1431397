// Checks of a command line, made before anything is started or emptied.
#pragma once

#include "base/error.h"

// Whether exec can run `name`, and its interpreter if it is a script.
bool sight_program_check(const char *name, struct sight_error *err);
// Catches slips such as `-o app.rb -- ruby app.rb`. `out` may be NULL.
bool sight_program_check_output(const char *out, char **program, struct sight_error *err);
