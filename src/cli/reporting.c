#include "cli/reporting.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "analysis/notes.h"
#include "cli/terminal.h"
#include "history/inputs.h"

static bool is_stdout(const char *output)
{
    return !output || strcmp(output, "-") == 0;
}

bool sight_is_terminal(const char *output)
{
    return is_stdout(output) && isatty(STDOUT_FILENO);
}

// Takes several between commas too.
static bool add_states(struct sight_view_options *options, const char *names, struct sight_error *err)
{
    for (;; names++) {
        size_t size = strcspn(names, ",");
        char *name = strndup(names, size);
        enum sight_state state = SIGHT_STATE_UNKNOWN;
        bool known = name ? sight_state_parse(name, &state, err) : sight_fail_memory(err);
        free(name);
        if (!known)
            return false;
        options->states |= 1U << state;
        names += size;
        if (!*names)
            return true;
    }
}

static bool parse_lists(struct sight_view_options *options, const struct sight_arguments *arguments,
                        struct sight_error *err)
{
    const char **labels = calloc(arguments->options.count + 1, sizeof(const char *));
    options->labels = labels;
    const char **globs = calloc(arguments->options.count + 1, sizeof(const char *));
    options->code.app_globs = globs;
    if (!labels || !globs)
        return sight_fail_memory(err);
    SIGHT_EACH (given, &arguments->options) {
        if (strcmp(given->option->name, "state") == 0 && !add_states(options, given->value, err))
            return false;
        if (strcmp(given->option->name, "app") == 0)
            globs[options->code.app_glob_count++] = given->value;
        if (strcmp(given->option->name, "label") != 0)
            continue;
        if (!strchr(given->value, '=') || given->value[0] == '=')
            return sight_fail(err, SIGHT_USAGE, "--label takes KEY=VALUE, not \"%s\"", given->value);
        labels[options->label_count++] = given->value;
    }
    return true;
}

struct sight_selection sight_selection_of(const struct sight_arguments *arguments, char *const *operands,
                                          size_t count)
{
    return (struct sight_selection){ operands, count,
                                     .times = { sight_option_text(arguments, "from"),
                                                sight_option_text(arguments, "to"),
                                                sight_option_text(arguments, "at") } };
}

bool sight_view_options_parse(struct sight_view_options *options, const struct sight_arguments *arguments,
                              const char *output, struct sight_error *err)
{
    const char *metric = sight_option_text(arguments, "metric");
    *options = (struct sight_view_options){
        .metric_chosen = metric != NULL,
        .lines = sight_option_given(arguments, "lines"),
        .method = sight_option_text(arguments, "method"),
        .show = sight_option_text(arguments, "show"),
        .tail = sight_option_given(arguments, "tail"),
        .source = sight_option_given(arguments, "source"),
        .thread_glob = sight_option_text(arguments, "thread"),
        .color = is_stdout(output) && sight_wants_color(STDOUT_FILENO),
    };
    return (!metric || sight_metric_parse(metric, &options->metric, err)) &&
           sight_option_integer(arguments, "pid", 1, UINT32_MAX, &options->pid, err) &&
           sight_option_integer(arguments, "top", 1, UINT32_MAX, &options->top, err) &&
           sight_option_number(arguments, "flame-min-width", 0, 100, &options->flame_min_width, err) &&
           parse_lists(options, arguments, err);
}

void sight_view_options_deinit(struct sight_view_options *options)
{
    free((void *)options->labels);
    free((void *)options->code.app_globs);
    options->labels = NULL;
    options->code.app_globs = NULL;
}

bool sight_check_output(const char *output, char *const *inputs, size_t count, struct sight_error *err)
{
    struct stat target;
    if (is_stdout(output) || stat(output, &target) != 0 || !S_ISREG(target.st_mode))
        return true;
    struct sight_inputs files;
    bool is_input = false;
    sight_inputs_init(&files, inputs, count, NULL);
    SIGHT_EACH (file, &files.files) {
        struct stat source;
        is_input |= stat(file->path, &source) == 0 && source.st_dev == target.st_dev &&
                    source.st_ino == target.st_ino;
    }
    sight_inputs_deinit(&files);
    return !is_input || sight_fail(err, SIGHT_USAGE, "writing %s would destroy the input", output) ||
           sight_advise(err, "Give -o another file.");
}

bool sight_load_with_warning(struct sight_profile *profile, const struct sight_selection *selection,
                             struct sight_view_options *options, struct sight_error *err)
{
    if (!sight_history_load(profile, selection, options, err))
        return false;
    if (profile->damaged_bytes)
        sight_warn("warning: %s is cut or damaged; skipped %s bytes and read the rest",
                   selection->count == 1 ? selection->operands[0] : "the input",
                   sight_amount_count((double)profile->damaged_bytes).text);
    return true;
}

void sight_warn_if_empty(const struct sight_view *view, const struct sight_format *format)
{
    // The summaries say this themselves, and the page has every metric.
    if (format->has_tables || format == &sight_format_summary_by_line ||
        (format == &sight_format_html && !sight_window_is_empty(view)) ||
        sight_view_next_value(view, view->options.metric, &(struct sight_slice){ 0 }))
        return;
    struct sight_buffer why = { 0 };
    sight_explain_emptiness(view, &why);
    const char *text = sight_buffer_string(&why);
    sight_warn("%.*s", (int)strcspn(text, "\n"), text);
    sight_buffer_deinit(&why);
}

bool sight_render_selection(struct sight_selection selection, const struct sight_view_options *options,
                            const struct sight_format *format, struct sight_buffer *out,
                            struct sight_error *err)
{
    struct sight_profile profile = { 0 };
    struct sight_view view = { 0 };
    struct sight_view_options in_window = *options;
    in_window.inputs = selection.operands;
    in_window.input_count = selection.count;
    selection.for_timeline = format == &sight_format_html || format == &sight_format_firefox ||
                             format == &sight_format_perfetto || format == &sight_format_speedscope;
    bool done = sight_load_with_warning(&profile, &selection, &in_window, err) &&
                sight_view_init(&view, &profile, &in_window, err) && format->write(&view, out, err);
    if (done)
        sight_warn_if_empty(&view, format);
    sight_view_deinit(&view);
    sight_profile_deinit(&profile);
    return done;
}

bool sight_render(char *const *paths, size_t count, const struct sight_view_options *options,
                  const struct sight_format *format, struct sight_buffer *out, struct sight_error *err)
{
    return sight_render_selection((struct sight_selection){ .operands = paths, .count = count }, options,
                                  format, out, err);
}

const char *sight_format_choice(size_t index)
{
    for (size_t i = 0; sight_formats[i]; i++) {
        if (i == index)
            return sight_formats[i]->name;
    }
    return NULL;
}
