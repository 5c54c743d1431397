// What the kinds' wordings share.
#pragma once

#include "report/words/words.h"

// Adds a line.
__attribute__((format(printf, 2, 3))) void sight_add_evidence(struct sight_words *words, const char *format,
                                                              ...);
