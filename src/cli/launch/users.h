// What root takes on to become another user.
#pragma once

#include <stdbool.h>
#include <sys/types.h>

// `user` may be NULL.
bool sight_user_take_groups(const char *user, gid_t primary);
// Sets HOME, if the user is known.
void sight_user_take_home(uid_t uid);
