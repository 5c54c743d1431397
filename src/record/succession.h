// Replaces several recordings of a spool with one, so that a kill, a crash or a full disk at any point leaves
// either all of them or it. The new one is written under a hidden name, then a journal that lists the old
// ones, and its renaming commits: a journal without the hidden file lists recordings that no longer count.
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

// Of the hidden file that says who has been sent a recording, as a format for its name.
#define SIGHT_RECEIPTS_NAME ".%s.sent"

struct sight_succession {
    const char *name;
    const struct sight_buffer *contents;
    char *const *old_names; // the caller has claimed them, and their receipts are alike
    size_t old_count;
    uid_t owner; // and `group`: of the old ones
    gid_t group;
};

// Waits until no other process is replacing recordings there, and finishes or undoes what a killed one left.
// Gives the descriptor to close, or -1.
int sight_succession_begin(const char *directory, struct sight_error *err);
// Between those two. The new recording gets the receipts of the old ones.
bool sight_succession_commit(int directory_fd, const char *directory,
                             const struct sight_succession *succession, struct sight_error *err);
// Whether a recording has been replaced, though it is still there.
bool sight_is_succeeded(const char *directory, const char *name);
