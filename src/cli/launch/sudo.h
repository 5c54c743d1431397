// The user who called sudo. Without sudo these do nothing.
#pragma once

#include "os/replace.h"

// Takes that user's ids, groups and home for good. False, with errno, when it could not.
bool sight_sudo_become_caller(void);
// Options that give a new file to that user.
struct sight_file_options sight_sudo_file_options(void);
