// What an address in a module is called, and what it is to the interpreter.
#pragma once

#include "native/code.h"

// Fills all of `site` but its address, which lies in `module`.
void sight_code_site_describe(struct sight_code_site *site, const struct sight_module *module,
                              struct sight_catalog *catalog, bool all_frames);
