// The user who called sudo. Without sudo these do nothing.
#pragma once

#include <stdbool.h>

// Takes that user's ids, groups and home for good. False, with errno, when it could not.
bool sight_sudo_become_caller(void);
void sight_sudo_give_to_caller(const char *path);
