// The steps of a walk along a path, each of which follows no link unless it says so. Context: any thread.
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <sys/stat.h>

struct sight_lookup {
    struct stat status;
    bool magic;            // it is like /proc/PID/fd/3 or /dev/fd/3, which only the kernel can follow
    char target[PATH_MAX]; // of any other link, which is the one that `status` describes
};

// False with errno.
bool sight_lookup(int directory, const char *name, struct sight_lookup *found);
// Opens a directory to look up names in, and not to list them. -1 with errno.
int sight_lookup_open(int directory, const char *name, bool follow);

// The directory with a name for each of this process's descriptors.
extern const char sight_own_descriptors[];
// The path of the running executable. False when it cannot be told.
bool sight_own_executable(char path[PATH_MAX]);
