// Finds where a path leads that is to be written, following only links that are safe. Whatever the sysctls
// say, nobody follows a stranger's link in a directory like /tmp. Root, whom no permission stops, follows
// another user's link only to where that user could write too. Context: any thread.
#pragma once

#include <limits.h>
#include <sys/stat.h>

#include "base/error.h"

// A name in a directory. The directory is held open, so that no link can be slipped into its path later.
struct sight_entry {
    int directory;
    char name[NAME_MAX + 1];
    bool exists;
    struct stat status; // when it exists
    bool planted;       // it is a stranger's, in a directory like /tmp
    bool linked;        // the path ends in a link to it
    bool in_procfs;     // it is a link like /proc/PID/fd/3, which only the kernel can follow
};

// Unless `follow_last`, a link at the end of the path is itself the entry. Deinit is due either way.
bool sight_entry_find(struct sight_entry *entry, const char *path, bool follow_last, struct sight_error *err);
void sight_entry_deinit(struct sight_entry *entry);
// Opens one that exists, or with O_CREAT a new one. -1, with errno, on failure.
int sight_entry_open(const struct sight_entry *entry, int flags);
// The descriptor of this process that it stands for, as /dev/stdout does; or -1.
int sight_entry_descriptor(const struct sight_entry *entry);
