// Profiling a command from inside, for `run` and `serve`.
#pragma once

#include "cli/command.h"
#include "cli/launch/launch.h"

// Starts `arguments->program` as `rbsight run` does, with whichever of run's options `arguments` has, and
// returns at once.
bool sight_run_start(struct sight_child *child, const struct sight_arguments *arguments,
                     struct sight_error *err);
// Once the child has ended: announces the recording, or says why there is none.
void sight_run_finish(const struct sight_child *child, bool quiet);

// Rows for the option table of a command that calls sight_run_start.
// clang-format off
#define SIGHT_RUN_OPTIONS                                                                                     \
    { .name = "out", .letter = 'o', .value = "FILE", .alias = "output",                                       \
      .help = "Save the recording here (default: COMMAND-PID.rbsight)" },                                     \
    { .name = "rate", .letter = 'r', .value = "HZ", .help = "Samples a second, up to 10000 (default: 250)" }, \
    { .name = "quiet", .letter = 'q', .help = "Print no summary" },                                           \
    { .name = "timeline", .help = "Keep every state change of every thread" },                                \
    { .name = "alloc", .value = "N", .value_optional = true,                                                  \
      .help = "Sample allocations; with N, one object in N" },                                                \
    { .name = "heap", .help = "Track which sampled objects stay alive, and find who holds them" },            \
    { .name = "holders-signal", .value = "NAME",                                                              \
      .help = "As --heap, and find the holders whenever this signal comes" },                                 \
    { .name = "native", .value = "all", .value_optional = true,                                               \
      .help = "Show C frames among the Ruby frames; with all, the interpreter's too" },                       \
    { .name = "fibers", .help = "Measure the time that fibers spend suspended" },                             \
    { .name = "no-signals", .help = "Sample at safepoints, and send the program no signal" },                 \
    { .name = "crash-report", .value = "DIR", .help = "If the program crashes, write a report in DIR" }
// clang-format on
