#include "os/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool is_empty(DIR *listing)
{
    for (const struct dirent *entry; (entry = readdir(listing));) {
        if (strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0)
            return false;
    }
    return true;
}

// The parent's owner may have put another directory in its place. An empty one they could replace anyway.
static void give_to_owner_of_parent(const char *path)
{
    int fd = open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return;
    DIR *listing = fdopendir(fd);
    if (!listing) {
        close(fd);
        return;
    }
    struct stat parent;
    if (fstatat(fd, "..", &parent, 0) == 0 && parent.st_uid != 0 && !(parent.st_mode & S_ISVTX) &&
        is_empty(listing))
        (void)!fchown(fd, parent.st_uid, parent.st_gid);
    closedir(listing);
}

static bool create_one(const char *path, mode_t mode)
{
    struct stat status;
    if (stat(path, &status) != 0) {
        if (mkdir(path, mode) == 0 && geteuid() == 0)
            give_to_owner_of_parent(path);
        int cause = errno;
        if (stat(path, &status) != 0) {
            errno = cause;
            return false;
        }
    }
    errno = ENOTDIR;
    return S_ISDIR(status.st_mode);
}

bool sight_directory_create(const char *path, struct sight_error *err)
{
    char part[PATH_MAX];
    if (snprintf(part, sizeof part, "%s/", path) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return sight_fail_errno(err, "cannot create the directory %.100s...", path);
    }
    for (char *slash = part; (slash = strchr(slash + 1, '/')); *slash = '/') {
        bool last = !slash[strspn(slash, "/")];
        *slash = '\0';
        if (!create_one(part, last ? 0700 : 0777))
            return sight_fail_errno(err, "cannot create the directory %s", part);
    }
    return true;
}

mode_t sight_directory_mode_for(const char *path)
{
    char copy[PATH_MAX];
    (void)snprintf(copy, sizeof copy, "%s", path);
    struct stat directory;
    bool shared = stat(dirname(copy), &directory) == 0 && (directory.st_mode & S_ISGID) &&
                  (directory.st_uid == 0 || directory.st_uid == geteuid());
    return shared ? 0640 : 0600;
}
