#include "os/entry.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/lookup.h"

enum {
    LINKS_MAX = 40
};

// Its functions leave the cause of a failure in errno.
struct walk {
    struct sight_entry *entry;
    bool follow_last;
    char rest[PATH_MAX];
    struct stat directory;
    unsigned links;
    uid_t stranger; // the user other than root whose links root has followed, or 0
    bool unsafe;
};

static bool fail_with(int number)
{
    errno = number;
    return false;
}

static bool refuse(struct walk *walk, uid_t owner)
{
    walk->stranger = owner;
    walk->unsafe = true;
    return fail_with(EACCES);
}

// Takes `fd`.
static bool enter(struct walk *walk, int fd)
{
    if (fd < 0)
        return false;
    sight_entry_deinit(walk->entry);
    walk->entry->directory = fd;
    return fstat(fd, &walk->directory) == 0;
}

// The rule of fs.protected_symlinks and fs.protected_regular.
static bool is_planted(const struct walk *walk, uid_t owner)
{
    return (walk->directory.st_mode & (S_ISVTX | S_IWOTH)) == (S_ISVTX | S_IWOTH) && owner != geteuid() &&
           owner != 0 && owner != walk->directory.st_uid;
}

static bool may_follow(struct walk *walk, uid_t owner)
{
    if (++walk->links > LINKS_MAX)
        return fail_with(ELOOP);
    if (is_planted(walk, owner))
        return refuse(walk, owner);
    if (geteuid() != 0 || owner == 0)
        return true;
    if (walk->stranger && walk->stranger != owner)
        return refuse(walk, owner);
    walk->stranger = owner;
    return true;
}

static bool stranger_could_write(const struct walk *walk)
{
    const struct sight_entry *entry = walk->entry;
    if (walk->directory.st_uid == walk->stranger)
        return true;
    if (!entry->exists)
        return walk->directory.st_mode & S_IWOTH;
    return entry->status.st_uid == walk->stranger || (entry->status.st_mode & S_IWOTH);
}

// Puts the link's text before the rest of the path.
static bool expand(struct walk *walk, const char *target)
{
    size_t size = strlen(target);
    if (!size)
        return fail_with(ENOENT);
    size_t rest_size = strlen(walk->rest) + 1;
    if (size + rest_size > sizeof walk->rest)
        return fail_with(ENAMETOOLONG);
    memmove(walk->rest + size, walk->rest, rest_size);
    memcpy(walk->rest, target, size);
    return target[0] != '/' || enter(walk, sight_lookup_open(AT_FDCWD, "/", true));
}

static bool follow(struct walk *walk, const struct sight_lookup *link, bool last)
{
    struct sight_entry *entry = walk->entry;
    if (!may_follow(walk, entry->status.st_uid))
        return false;
    entry->linked |= last;
    if (!link->magic)
        return expand(walk, link->target);
    if (!last)
        return enter(walk, sight_lookup_open(entry->directory, entry->name, true));
    entry->in_procfs = true;
    return fstatat(entry->directory, entry->name, &entry->status, 0) == 0;
}

static bool take_name(struct walk *walk)
{
    const char *name = walk->rest + strspn(walk->rest, "/");
    size_t size = strcspn(name, "/");
    if (!size || size > NAME_MAX)
        return fail_with(size ? ENAMETOOLONG : EISDIR);
    memcpy(walk->entry->name, name, size);
    walk->entry->name[size] = '\0';
    memmove(walk->rest, name + size, strlen(name + size) + 1);
    return true;
}

static bool step(struct walk *walk)
{
    struct sight_entry *entry = walk->entry;
    if (!take_name(walk))
        return false;
    bool last = !walk->rest[0];
    struct sight_lookup found;
    entry->exists = sight_lookup(entry->directory, entry->name, &found);
    if (!entry->exists)
        return last && errno == ENOENT;
    entry->status = found.status;
    if ((found.magic || S_ISLNK(found.status.st_mode)) && (!last || walk->follow_last))
        return follow(walk, &found, last);
    return last || enter(walk, sight_lookup_open(entry->directory, entry->name, false));
}

static bool walk_to_end(struct walk *walk, const char *path)
{
    if (!*path || snprintf(walk->rest, sizeof walk->rest, "%s", path) >= PATH_MAX)
        return fail_with(*path ? ENAMETOOLONG : ENOENT);
    bool going = enter(walk, sight_lookup_open(AT_FDCWD, *path == '/' ? "/" : ".", true));
    while (going && walk->rest[0])
        going = step(walk);
    return going && (!walk->stranger || stranger_could_write(walk) || refuse(walk, walk->stranger));
}

bool sight_entry_find(struct sight_entry *entry, const char *path, bool follow_last, struct sight_error *err)
{
    *entry = (struct sight_entry){ .directory = -1 };
    struct walk walk = { .entry = entry, .follow_last = follow_last };
    if (walk_to_end(&walk, path)) {
        entry->planted = entry->exists && is_planted(&walk, entry->status.st_uid);
        return true;
    }
    if (!walk.unsafe)
        return sight_fail_errno(err, "cannot write %s", path);
    sight_fail(err, SIGHT_DENIED, "cannot write %s: it leads through a link that belongs to user %u", path,
               (unsigned)walk.stranger);
    return sight_advise(err, "If you trust the link, name the file that it leads to.");
}

void sight_entry_deinit(struct sight_entry *entry)
{
    if (entry->directory >= 0)
        close(entry->directory);
    entry->directory = -1;
}

int sight_entry_open(const struct sight_entry *entry, int flags)
{
    return openat(entry->directory, entry->name,
                  flags | O_CLOEXEC | O_NOCTTY | (entry->in_procfs ? 0 : O_NOFOLLOW), 0666);
}

int sight_entry_descriptor(const struct sight_entry *entry)
{
    struct stat own;
    struct stat directory;
    bool ours = entry->in_procfs && stat(sight_own_descriptors, &own) == 0 &&
                fstat(entry->directory, &directory) == 0 && own.st_dev == directory.st_dev &&
                own.st_ino == directory.st_ino;
    return ours ? (int)strtol(entry->name, NULL, 10) : -1;
}
