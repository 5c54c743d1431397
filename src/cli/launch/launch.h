// Starts a command on the user's behalf, and stands in for it: its standard streams are left alone, signals
// are passed on, and rbsight ends as it ended. A process launches one command at most.
#pragma once

#include <sys/types.h>

#include "cli/output.h"

struct sight_child_options {
    char **program;      // ends in NULL
    const char *out;     // as `name` of sight_output_create
    bool without_output; // create no recording
    bool as_sudo_caller; // under sudo, the command runs as the user who called sudo
    // Runs in the child just before exec, to set its environment. `recording` is absolute, and RBSIGHT_RUN
    // holds its identity (os/identity.h). May be NULL.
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
// The exit status of a child that has ended. If a signal killed it, the same signal kills this process here.
int sight_child_pass_status(const struct sight_child *child);
