#include "cli/launch/sudo.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cli/launch/users.h"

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
    sight_user_take_home(uid);
    return sight_user_take_groups(user, gid) && setgid(gid) == 0 && setuid(uid) == 0;
}

struct sight_file_options sight_sudo_file_options(void)
{
    struct sight_file_options options = { 0 };
    return find_caller(&options.owner, &options.group) ? options : (struct sight_file_options){ 0 };
}
