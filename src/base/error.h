// Failures of cold paths. An error lives in the caller's storage, so failing allocates nothing.
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum sight_code {
    SIGHT_OK,
    SIGHT_USAGE,       // the caller asked for something that makes no sense
    SIGHT_INVALID,     // a file or a target's memory is not what it should be
    SIGHT_UNSUPPORTED, // valid, but not for this build, kernel or Ruby
    SIGHT_NOT_FOUND,
    SIGHT_DENIED,
    SIGHT_NO_MEMORY,
    SIGHT_SYSTEM,
};

struct sight_error {
    enum sight_code code;
    char message[512]; // the cause, on one line
    char advice[512];  // what to do about it; may be empty
};

// Each of these fills `err`, which may be NULL, and returns false.
__attribute__((format(printf, 3, 4))) bool sight_fail(struct sight_error *err, enum sight_code code,
                                                      const char *format, ...);
// Appends the text of errno, and derives the code from it.
__attribute__((format(printf, 2, 3))) bool sight_fail_errno(struct sight_error *err, const char *format, ...);
bool sight_fail_memory(struct sight_error *err);
// Adds advice to an error that has just been filled.
__attribute__((format(printf, 2, 3))) bool sight_advise(struct sight_error *err, const char *format, ...);

// Zeroed memory for free(), or NULL with `err` filled.
void *sight_allocate(size_t size, struct sight_error *err);
