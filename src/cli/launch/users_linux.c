// Users and groups are read from /etc, because a static executable has no name service.
#include "cli/launch/users.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"

bool sight_user_take_groups(const char *user, gid_t primary)
{
    gid_t groups[256] = { primary };
    size_t count = 1;
    FILE *file = user ? fopen("/etc/group", "re") : NULL;
    for (const struct group *group; file && (group = fgetgrent(file));) {
        for (char **member = group->gr_mem; *member && count < SIGHT_COUNT(groups); member++) {
            if (strcmp(*member, user) == 0)
                groups[count++] = group->gr_gid;
        }
    }
    if (file)
        (void)fclose(file);
    return setgroups(count, groups) == 0;
}

void sight_user_take_home(uid_t uid)
{
    FILE *file = fopen("/etc/passwd", "re");
    if (!file)
        return;
    for (const struct passwd *user; (user = fgetpwent(file));) {
        if (user->pw_uid == uid) {
            setenv("HOME", user->pw_dir, 1);
            break;
        }
    }
    (void)fclose(file);
}
