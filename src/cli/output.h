// The recording of a command that makes one: its name, and what the user is told of it at the end.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"

struct sight_output {
    char name[PATH_MAX]; // as the user would type it
    char path[PATH_MAX]; // absolute
    int fd;              // open for writing until the process ends
    bool created;        // it did not exist before
};

// Creates or replaces the file `name`; when that is NULL, COMMAND-PID.rbsight in the current directory.
// `command` may be a path. Under sudo, a new file is the caller's.
bool sight_output_create(struct sight_output *output, const char *name, const char *command, pid_t pid,
                         struct sight_error *err);
bool sight_output_is_empty(const struct sight_output *output);
// Removes the file if it is empty and was not there before.
void sight_output_discard(const struct sight_output *output);
// Prints the recording's summary and then the "Saved" line on stderr. With `quiet`, only warnings.
void sight_output_announce(const struct sight_output *output, bool quiet);
