// The file that a recording's chunks go to. Many processes append to it at once, and none truncates it.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "os/identity.h"

struct sight_appender {
    int fd;
    char *path; // NULL for a file that has none
    dev_t device;
    ino_t inode;
    struct sight_identity identity; // a new file may get the inode of one that nobody has open
};

// Creates the file if need be. `path` should be absolute, since the process may change its directory.
bool sight_appender_open(struct sight_appender *appender, const char *path, struct sight_error *err);
// Opens the file only if it is still that one.
bool sight_appender_join(struct sight_appender *appender, const char *path, struct sight_identity identity,
                         struct sight_error *err);
// Takes a copy of `fd`, and puts it in append mode. `path` may be NULL.
bool sight_appender_adopt(struct sight_appender *appender, int fd, const char *path, struct sight_error *err);
void sight_appender_close(struct sight_appender *appender);
// Writes `chunks` in one call, so that they never mix with another process's, and empties the buffer.
bool sight_appender_write(struct sight_appender *appender, struct sight_buffer *chunks,
                          struct sight_error *err);
// Appends all that the file holds, if it was opened for reading too.
void sight_appender_read_back(const struct sight_appender *appender, struct sight_buffer *contents);
