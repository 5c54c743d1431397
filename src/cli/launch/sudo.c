// Users and groups are read from /etc, because a static executable has no name service.
#include "cli/launch/sudo.h"

#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"

static bool id_from(const char *variable, unsigned *id)
{
    const char *text = getenv(variable);
    if (!text || !*text || text[strspn(text, "0123456789")])
        return false;
    *id = (unsigned)strtoul(text, NULL, 10);
    return true;
}

static bool find_caller(uid_t *uid, gid_t *gid)
{
    return geteuid() == 0 && id_from("SUDO_UID", uid) && id_from("SUDO_GID", gid) && *uid != 0;
}

static bool take_groups(const char *user, gid_t primary)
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

static void take_home(uid_t uid)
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

bool sight_sudo_become_caller(void)
{
    uid_t uid;
    gid_t gid;
    if (!find_caller(&uid, &gid))
        return true;
    const char *user = getenv("SUDO_USER");
    if (user) {
        setenv("USER", user, 1);
        setenv("LOGNAME", user, 1);
    }
    take_home(uid);
    return take_groups(user, gid) && setgid(gid) == 0 && setuid(uid) == 0;
}

struct sight_file_options sight_sudo_file_options(void)
{
    struct sight_file_options options = { 0 };
    return find_caller(&options.owner, &options.group) ? options : (struct sight_file_options){ 0 };
}
