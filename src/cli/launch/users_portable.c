#include "cli/launch/users.h"

#include <grp.h>
#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

bool sight_user_take_groups(const char *user, gid_t primary)
{
    return (user ? initgroups(user, primary) : setgroups(1, &primary)) == 0;
}

void sight_user_take_home(uid_t uid)
{
    const struct passwd *user = getpwuid(uid);
    if (user)
        setenv("HOME", user->pw_dir, 1);
}
