// What the commands that read recordings share: the filters, loading, and delivering the result.
#pragma once

#include "cli/command.h"
#include "history/history.h"
#include "report/formats.h"

// Rows for a command's options.
// clang-format off
#define SIGHT_METRIC_OPTION \
    { "metric", 'm', "METRIC", "What to add up (default: cpu)", .choice = sight_metric_name }
#define SIGHT_APP_OPTION \
    { "app", 0, "GLOB", .help = "Count these gems or paths as the application; may be repeated" }
#define SIGHT_SOURCE_OPTION \
    { "source", .help = "Put the code of the application's sampled methods in a saved page" }
#define SIGHT_FILTER_OPTIONS \
    { "thread", 0, "GLOB", .help = "Keep the threads whose name matches" }, \
    { "pid", 'p', "PID", .help = "Keep one process" }, \
    { "state", 0, "STATE", "Keep time in this state; may be repeated", .choice = sight_state_name }, \
    { "label", 0, "KEY=VALUE", .help = "Keep work under this label; may be repeated, and all must match" }, \
    SIGHT_WINDOW_OPTIONS
#define SIGHT_WINDOW_OPTIONS \
    { "from", 0, "WHEN", .help = "Leave out what came before: 90 (seconds in), 14:05, an ISO 8601 time, or -10m" }, \
    { "to", 0, "WHEN", .help = "Leave out what came after" }
// clang-format on

// Reads whichever of the view's options the command has. `output` is the file to be written, or NULL.
// Deinit is due either way.
bool sight_view_options_parse(struct sight_view_options *options, const struct sight_arguments *arguments,
                              const char *output, struct sight_error *err);
void sight_view_options_deinit(struct sight_view_options *options);

// Refuses an output that is one of the inputs.
bool sight_check_output(const char *output, char *const *inputs, size_t count, struct sight_error *err);
// With the times of whichever of --from, --to and --at the command has.
struct sight_selection sight_selection_of(const struct sight_arguments *arguments, char *const *operands,
                                          size_t count);
// As sight_history_load, with a warning on damage.
bool sight_load_with_warning(struct sight_profile *profile, const struct sight_selection *selection,
                             struct sight_view_options *options, struct sight_error *err);
// Says why, if the view comes out empty in a format that does not say so itself.
void sight_warn_if_empty(const struct sight_view *view, const struct sight_format *format);
// Loads the files and appends their report to `out`, with a warning if that comes out empty.
bool sight_render_selection(struct sight_selection selection, const struct sight_view_options *options,
                            const struct sight_format *format, struct sight_buffer *out,
                            struct sight_error *err);
// The same, of all their time.
bool sight_render(char *const *paths, size_t count, const struct sight_view_options *options,
                  const struct sight_format *format, struct sight_buffer *out, struct sight_error *err);
bool sight_is_terminal(const char *output);
// For an option's `choice`.
const char *sight_format_choice(size_t index);
