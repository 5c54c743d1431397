// Directories that hold recordings, and who may read the files in them. Context: any thread.
#pragma once

#include <sys/types.h>

#include "base/error.h"

// Creates `path` unless it exists, for its owner alone. Missing parents get the usual mode, since the program
// may keep its own files there. Root gives each to the owner of the directory above, so that a server which
// starts as root can still write once it has become the application's user.
bool sight_directory_create(const char *path, struct sight_error *err);

// The mode for a new recording at `path`: its owner's alone, unless the directory has been set up for a group
// (setgid) by root or by this user.
mode_t sight_directory_mode_for(const char *path);
