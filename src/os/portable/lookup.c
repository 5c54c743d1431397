#include "os/lookup.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

const char sight_own_descriptors[] = "/dev/fd";

static bool is_same_file(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool lists_descriptors(int directory)
{
    struct stat descriptors;
    struct stat status;
    return stat(sight_own_descriptors, &descriptors) == 0 && fstat(directory, &status) == 0 &&
           is_same_file(&descriptors, &status);
}

// A link cannot be held open, so it must be seen to be the same one after it has been read.
bool sight_lookup(int directory, const char *name, struct sight_lookup *found)
{
    if (fstatat(directory, name, &found->status, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    found->magic = name[0] != '.' && lists_descriptors(directory);
    if (found->magic || !S_ISLNK(found->status.st_mode))
        return true;
    struct stat after;
    ssize_t size = readlinkat(directory, name, found->target, sizeof found->target - 1);
    if (size < 0 || fstatat(directory, name, &after, AT_SYMLINK_NOFOLLOW) != 0)
        return false;
    found->target[size] = '\0';
    errno = EAGAIN;
    return is_same_file(&found->status, &after) && after.st_ctime == found->status.st_ctime;
}

int sight_lookup_open(int directory, const char *name, bool follow)
{
    return openat(directory, name, O_SEARCH | O_DIRECTORY | O_CLOEXEC | (follow ? 0 : O_NOFOLLOW));
}

// Some loaders give the name by which it was started, and a bare one was found on PATH.
bool sight_own_executable(char path[PATH_MAX])
{
    Dl_info code;
    return dladdr(sight_own_descriptors, &code) && code.dli_fname && strchr(code.dli_fname, '/') &&
           realpath(code.dli_fname, path);
}
