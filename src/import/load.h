// Reads recordings, and the files of other tools, into a profile.
#pragma once

#include "base/error.h"
#include "profile/reader.h"

// Initializes, loads and finishes a profile, with every event as it was recorded. The path "-" is stdin.
// Deinit is due either way.
bool sight_profile_load(struct sight_profile *profile, char *const *paths, size_t count,
                        struct sight_error *err);
// The same, of a recording in memory.
bool sight_profile_load_bytes(struct sight_profile *profile, const void *bytes, size_t size,
                              struct sight_error *err);

// The same in steps, for a caller that keeps the profile small meanwhile.
struct sight_loading {
    struct sight_profile *profile;
    // May be set after the beginning. Called after each chunk, and with no reader after each file. False when
    // out of memory.
    bool (*digest)(void *context, struct sight_reader *reader);
    void *context;
    struct sight_table seen;
    size_t files;
};

// Initializes the profile. Both are due their deinit either way.
bool sight_loading_begin(struct sight_loading *loading, struct sight_profile *profile,
                         struct sight_error *err);
bool sight_loading_add(struct sight_loading *loading, const char *path, struct sight_error *err);
// Until this, the profile's times count from the epoch.
bool sight_loading_finish(struct sight_loading *loading, struct sight_error *err);
void sight_loading_deinit(struct sight_loading *loading);
