// The files that a command's operands stand for, and which times each covers. A period in a directory is
// placed by its name and its successor's, so most are never opened.
#pragma once

#include "base/array.h"
#include "history/survey.h"

struct sight_input {
    char *path;
    bool listed;   // it was found in a directory
    bool surveyed; // else `survey` has no more than its name tells
    bool unreadable;
    struct sight_survey survey;
};

struct sight_inputs {
    SIGHT_ARRAY(struct sight_input) files; // in the operands' order; a directory's by name
    bool vanished;                         // a file that was listed has gone, as roll-up makes them
};

// A directory stands for the files in it that end in .rbsight. Deinit is due either way.
bool sight_inputs_init(struct sight_inputs *inputs, char *const *operands, size_t count,
                       struct sight_error *err);
void sight_inputs_deinit(struct sight_inputs *inputs);
// Finds what they cover. False when that is known only once they are read, as with a pipe or another tool's
// file.
bool sight_inputs_cover(struct sight_inputs *inputs, struct sight_span *covered);
void sight_inputs_survey(struct sight_inputs *inputs, struct sight_input *input);
// Changes whenever one of the files does. 0 when one can be read only once.
uint64_t sight_inputs_version(char *const *operands, size_t count);
