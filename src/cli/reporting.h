// What the commands that read recordings share: the filters, loading, and delivering the result.
#pragma once

#include "cli/command.h"
#include "report/formats.h"

// Rows for a command's options.
// clang-format off
#define SIGHT_METRIC_OPTION \
    { "metric", 'm', "METRIC", "What to add up (default: cpu)", .choice = sight_metric_name }
#define SIGHT_FILTER_OPTIONS \
    { "thread", 0, "GLOB", .help = "Keep the threads whose name matches" }, \
    { "pid", 'p', "PID", .help = "Keep one process" }, \
    { "state", 0, "STATE", "Keep time in this state; may be repeated", .choice = sight_state_name }, \
    { "label", 0, "KEY=VALUE", .help = "Keep work under this label; may be repeated, and all must match" }, \
    { "from", 0, "SECONDS", .help = "Leave out what came before, counted from the recording's start" }, \
    { "to", 0, "SECONDS", .help = "Leave out what came after" }
// clang-format on

// Reads whichever of the view's options the command has. `output` is the file to be written, or NULL.
// Deinit is due either way.
bool sight_view_options_parse(struct sight_view_options *options, const struct sight_arguments *arguments,
                              const char *output, struct sight_error *err);
void sight_view_options_deinit(struct sight_view_options *options);

// Refuses an output that is one of the inputs.
bool sight_check_output(const char *output, char *const *inputs, size_t count, struct sight_error *err);
// As sight_profile_load, with a warning on damage.
bool sight_load_with_warning(struct sight_profile *profile, char *const *paths, size_t count,
                             struct sight_error *err);
// Loads the files and appends their report to `out`, with a warning if that comes out empty.
bool sight_render(char *const *paths, size_t count, const struct sight_view_options *options,
                  const struct sight_format *format, struct sight_buffer *out, struct sight_error *err);
bool sight_is_terminal(const char *output);
// For an option's `choice`.
const char *sight_format_choice(size_t index);
