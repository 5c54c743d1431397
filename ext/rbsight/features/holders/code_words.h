// The names that the program's instructions spell out. Ruby makes a name of any String that is given to
// Thread#[] or instance_variable_set, so one that no code has may be data. Context: the walk's process.
#pragma once

#include "capture/shared.h"

// Fills a set of IDs: of literal Symbols, and of instance and class variables.
void sight_code_words_init(struct sight_table *words);
