// A command, described once: parsing, --help, the man page and completion all read this.
#pragma once

#include <stdint.h>

#include "base/array.h"
#include "base/optional.h"

enum {
    SIGHT_EXIT_FAILURE = 1,
    SIGHT_EXIT_USAGE = 2,
    SIGHT_EXIT_THRESHOLD = 3,
};

enum {
    SIGHT_RATE_MAX_HZ = 10000
};

struct sight_option {
    const char *name;    // without its dashes
    char letter;         // 0 for none
    const char *value;   // its placeholder, such as "FILE"; NULL for a flag
    const char *help;    // NULL hides it
    bool value_optional; // as in --alloc[=N]
    const char *alias;   // another name, which help does not show; may be NULL
    // For completion: the value at `index`, or NULL past the last.
    const char *(*choice)(size_t index);
};

struct sight_example {
    const char *command, *purpose;
};

struct sight_given_option {
    const struct sight_option *option;
    const char *value; // NULL when it has none
};

typedef const struct sight_command *const *sight_commands; // ends in NULL

struct sight_arguments {
    sight_commands commands;
    const struct sight_command *command;
    SIGHT_ARRAY(struct sight_given_option) options; // in the order given
    SIGHT_ARRAY(char *) operands;
    char **program; // the command line to launch, ending in NULL; NULL when there is none
};

enum sight_launch {
    SIGHT_LAUNCHES_NOTHING,
    SIGHT_LAUNCHES_AFTER_DASHES,  // what follows `--` is a program
    SIGHT_LAUNCHES_FIRST_OPERAND, // so is everything from the first operand on
};

struct sight_command {
    const char *name;
    const char *usage;                    // what follows the name
    const char *summary;                  // one line
    const char *description;              // paragraphs, split by blank lines; may be NULL
    const struct sight_option *options;   // ends in a row of zeros
    const struct sight_example *examples; // so does this
    enum sight_launch launch;
    // Returns the exit status. To fail it returns -1 with `err` filled, and the caller prints that.
    int (*run)(const struct sight_arguments *arguments, struct sight_error *err);
    const char *library; // the optional one that it needs, if any
    const char *missing; // the packages that this build lacked, in which case it has only its name besides
};

// An unknown name is a usage error.
const struct sight_command *sight_command_find(sight_commands commands, const char *name,
                                               struct sight_error *err);

// Start with { .commands, .command }. `argv` begins after the command's name. Every command also takes -h and
// --help.
bool sight_arguments_parse(struct sight_arguments *arguments, char **argv, struct sight_error *err);
void sight_arguments_deinit(struct sight_arguments *arguments);
bool sight_option_given(const struct sight_arguments *arguments, const char *name);
// The last value given, or NULL.
const char *sight_option_text(const struct sight_arguments *arguments, const char *name);
// These leave `*value` alone when the option has no value, and fail on one outside the range.
bool sight_option_integer(const struct sight_arguments *arguments, const char *name, uint64_t lowest,
                          uint64_t highest, uint64_t *value, struct sight_error *err);
bool sight_option_number(const struct sight_arguments *arguments, const char *name, double lowest,
                         double highest, double *value, struct sight_error *err);
// Such as 100MB. lib/rbsight/settings.rb reads the same sizes.
bool sight_option_size(const struct sight_arguments *arguments, const char *name, uint64_t *bytes,
                       struct sight_error *err);
// Fails on a value other than `only`.
bool sight_option_word(const struct sight_arguments *arguments, const char *name, const char *only,
                       struct sight_error *err);
