// Puts a new file in the place of an old one, whose owner and mode it keeps. os/entry.h says which links are
// followed. Context: any thread.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct sight_file_options {
    bool own_name; // the user did not choose it, so only a regular file counts as an old one
    mode_t mode;   // when given, the file always counts as new. The umask applies.
    uid_t owner;   // who gets a new file, with `group`; 0 for this process
    gid_t group;
};

// Replaces the file in one step, so that a failure leaves an existing one as it was. Pipes, devices,
// /dev/stdout and "-" are written to directly.
bool sight_file_replace(const char *path, const struct sight_buffer *contents, struct sight_error *err);
bool sight_file_replace_with(const char *path, const struct sight_file_options *options,
                             const struct sight_buffer *contents, struct sight_error *err);
// The same for a name of our own, and a file that takes nothing over from an old one.
bool sight_file_create(const char *path, mode_t mode, const struct sight_buffer *contents,
                       struct sight_error *err);

// Replaces the file with an empty one, so that whoever has the old one open writes elsewhere. Returns a
// descriptor for writing, or -1. `*created` says that nothing had that name.
int sight_file_renew(const char *path, const struct sight_file_options *options, bool *created,
                     struct sight_error *err);
