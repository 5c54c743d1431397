// What the commands that read a process from outside have in common.
#pragma once

#include "attach/recorder.h"
#include "cli/command.h"

// clang-format off
#define SIGHT_OPTION_PID { .name = "pid", .letter = 'p', .value = "PID", .help = "The process to look into" }
#define SIGHT_OPTION_FORCE_VERSION \
    { .name = "force-version", .value = "VERSION", .help = "Read it as this version of Ruby, such as 4.0.6" }
#define SIGHT_STACK_OPTIONS                                                                           \
    { .name = "pause", .help = "Stop a running thread while its stack is read, so that it is exact" }, \
    { .name = "native", .value = "all", .value_optional = true,                                        \
      .help = "Show C frames too (polling then pauses); with all, the interpreter's own as well" },   \
    { .name = "nonblocking" }
#define SIGHT_RECORDER_OPTIONS                                                                          \
    { .name = "rate", .letter = 'r', .value = "HZ", .help = "Samples a second, up to 10000 (default: 99)" }, \
    { .name = "duration", .letter = 'd', .value = "SECONDS", .help = "Stop after this long" },         \
    { .name = "subprocesses", .letter = 's', .help = "Follow its children too, present and future" }
// clang-format on

// Each reads whichever of the rows above the command has. `pid` stays 0 when none was given.
bool sight_read_pid(const struct sight_arguments *arguments, pid_t *pid, struct sight_error *err);
bool sight_read_stack_options(const struct sight_arguments *arguments, struct sight_stack_options *options,
                              struct sight_error *err);
// `duration_ns` is 0 for no limit.
bool sight_read_recorder_options(const struct sight_arguments *arguments,
                                 struct sight_recorder_options *options, uint64_t *duration_ns,
                                 struct sight_error *err);

// Starts a recorder on a running process, which must be a readable Ruby unless its children are followed.
struct sight_recorder *sight_record_process(const struct sight_recorder_options *options, pid_t pid,
                                            struct sight_error *err);
// Whether that process has ended or, unless `children` are followed, has become something else than a Ruby.
// `attached_ns` is the caller's memory of when it last was one.
bool sight_record_is_over(struct sight_recorder *recorder, bool children, uint64_t now_ns,
                          uint64_t *attached_ns);
// Lets a recorder keep a file open for each thread.
void sight_raise_file_limit(void);
