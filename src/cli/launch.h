// Starts a command on the user's behalf, and stands in for it: its standard streams are left alone, signals
// are passed on, and rbsight ends as it ended. A process launches one command at most.
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "cli/command.h"

// The file that a command of rbsight records to.
struct sight_output {
    char name[PATH_MAX]; // as the user would type it
    char path[PATH_MAX]; // absolute
    bool created;        // it did not exist before
};

// Creates or empties the file `name`; when that is NULL, COMMAND-PID.rbsight in the current directory.
// `command` may be a path.
bool sight_output_create(struct sight_output *output, const char *name, const char *command, pid_t pid,
                         struct sight_error *err);
bool sight_output_is_empty(const struct sight_output *output);
// Removes the file if it is empty and was not there before.
void sight_output_discard(const struct sight_output *output);
// Prints the recording's summary and then the "Saved" line on stderr. With `quiet`, only warnings.
void sight_output_announce(const struct sight_output *output, bool quiet);

struct sight_child_options {
    char **program;      // ends in NULL
    const char *out;     // as `name` of sight_output_create
    bool without_output; // create no recording
    bool as_sudo_caller; // under sudo, the command runs as the user who called sudo, who also owns a new file
    // Runs in the child just before exec, to set its environment. `recording` is absolute. May be NULL.
    bool (*prepare)(const char *recording, const void *context);
    const void *context;
};

struct sight_child {
    pid_t pid;
    struct sight_output output;
    bool ended;
    int wait_status;  // once ended
    int asked_to_end; // once ended: the last of SIGHUP, SIGINT, SIGQUIT and SIGTERM that rbsight got, or 0
};

// Returns once the command has been executed. A missing command or an unwritable path fails before that, and
// leaves an existing recording alone. Call it before starting threads. Until the child is seen to have ended,
// the handlers of the signals that are passed on belong to the launcher; they restart system calls where the
// kernel can, so expect EINTR from poll and sleeps. SIGPIPE is ignored from here on.
bool sight_child_start(struct sight_child *child, const struct sight_child_options *options,
                       struct sight_error *err);
// Whether it has ended. Never blocks.
bool sight_child_poll(struct sight_child *child);
void sight_child_wait(struct sight_child *child);
// For a caller whose own waitpid saw the child end.
void sight_child_reaped(struct sight_child *child, int wait_status);
// The exit status of a child that has ended. If a signal killed it, the same signal kills this process here.
int sight_child_pass_status(const struct sight_child *child);

// Starts `arguments->program` as `rbsight run` does, with whichever of run's options `arguments` has, and
// returns at once.
bool sight_run_start(struct sight_child *child, const struct sight_arguments *arguments,
                     struct sight_error *err);
// Once the child has ended: announces the recording, or says why there is none.
void sight_run_finish(const struct sight_child *child, bool quiet);

// Rows for the option table of a command that calls sight_run_start.
// clang-format off
#define SIGHT_RUN_OPTIONS                                                                                     \
    { .name = "out", .letter = 'o', .value = "FILE",                                                          \
      .help = "Save the recording here (default: COMMAND-PID.rbsight)" },                                     \
    { .name = "rate", .letter = 'r', .value = "HZ", .help = "Samples a second, up to 10000 (default: 250)" }, \
    { .name = "quiet", .letter = 'q', .help = "Print no summary" },                                           \
    { .name = "timeline", .help = "Keep every state change of every thread" },                                \
    { .name = "alloc", .value = "N", .value_optional = true,                                                  \
      .help = "Sample allocations; with N, one object in N" },                                                \
    { .name = "heap", .help = "Track which sampled objects stay alive" },                                     \
    { .name = "native", .value = "all", .value_optional = true,                                               \
      .help = "Show C frames among the Ruby frames; with all, the interpreter's too" },                       \
    { .name = "fibers", .help = "Measure the time that fibers spend suspended" },                             \
    { .name = "no-signals", .help = "Sample at safepoints, and send the program no signal" },                 \
    { .name = "crash-report", .value = "DIR", .help = "If the program crashes, write a report in DIR" }
// clang-format on
