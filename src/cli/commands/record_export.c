#include "cli/commands/record_export.h"

#include <errno.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/launch/sudo.h"
#include "cli/reporting.h"
#include "cli/terminal.h"
#include "os/replace.h"

static bool ends_in(const char *text, const char *suffix)
{
    return strlen(text) >= strlen(suffix) && strcmp(text + strlen(text) - strlen(suffix), suffix) == 0;
}

static const struct sight_format *format_named(const char *name)
{
    return name ? sight_format_pick(name, NULL, NULL) : NULL;
}

static const struct sight_format *format_by_suffix(const char *path)
{
    const struct sight_format *format = sight_format_pick(NULL, path, NULL);
    for (size_t i = 0; format && i < SIGHT_COUNT(format->suffixes); i++) {
        if (format->suffixes[i] && ends_in(path, format->suffixes[i]))
            return format;
    }
    return NULL;
}

// -f and --format share a row, and rbspy's command lines have both: the file, and the format.
static void split_format_values(const struct sight_arguments *arguments, const char **format,
                                const char **other)
{
    SIGHT_EACH (given, &arguments->options) {
        if (strcmp(given->option->name, "format") == 0)
            *(format_named(given->value) ? format : other) = given->value;
    }
}

// Sets `rbspy` when the report was asked for in rbspy's way.
static bool read_files(struct sight_export *plan, const struct sight_arguments *arguments, bool *rbspy,
                       struct sight_error *err)
{
    const char *out = sight_option_text(arguments, "out");
    const char *format = NULL;
    const char *other = NULL;
    split_format_values(arguments, &format, &other);
    if (!format && format_named(out)) {
        format = out;
        out = NULL;
        *rbspy = true;
    }
    if (other && (out || !(format || strpbrk(other, "./") || strcmp(other, "-") == 0)))
        return sight_format_pick(other, NULL, err) != NULL;
    plan->format = format_named(format);
    plan->recording = sight_option_text(arguments, "raw-file");
    plan->file = other ? other : sight_option_text(arguments, "file");
    if (plan->file) {
        *rbspy = true;
        plan->format = format ? plan->format : format_by_suffix(plan->file);
        plan->format = plan->format ? plan->format : format_named("flamegraph");
    } else if (out && (format || (plan->format = format_by_suffix(out)))) {
        plan->file = out;
        out = NULL;
    }
    if (out && plan->recording)
        return sight_fail(err, SIGHT_USAGE, "-o and --raw-file both name the recording");
    plan->recording = out ? out : plan->recording;
    if (plan->file && plan->recording && strcmp(plan->file, plan->recording) == 0)
        return sight_fail(err, SIGHT_USAGE, "%s cannot be both the recording and the report", plan->file);
    return true;
}

static bool check_writable(const char *file, struct sight_error *err)
{
    char directory[PATH_MAX];
    struct stat status;
    (void)snprintf(directory, sizeof directory, "%s", file);
    if (strcmp(file, "-") == 0)
        return true;
    if (stat(file, &status) != 0) {
        if (errno == ENOENT && file[0] && access(dirname(directory), W_OK) == 0)
            return true;
    } else if (S_ISDIR(status.st_mode)) {
        errno = EISDIR;
    } else if (access(file, W_OK) == 0) {
        return true;
    }
    return sight_fail_errno(err, "cannot write %s", file);
}

bool sight_export_plan(struct sight_export *plan, const struct sight_arguments *arguments,
                       struct sight_error *err)
{
    *plan = (struct sight_export){ 0 };
    bool rbspy = false;
    if (!read_files(plan, arguments, &rbspy, err) || (plan->file && !check_writable(plan->file, err)))
        return false;
    // Whoever asks only for a report need not be able to write to the current directory.
    if (plan->file && !plan->recording && access(".", W_OK) != 0) {
        (void)snprintf(plan->beside_file, sizeof plan->beside_file, "%s.rbsight", plan->file);
        plan->recording = plan->beside_file;
    }
    // rbspy's reports count waiting too, unless it is told otherwise.
    if (rbspy && !sight_option_given(arguments, "on-cpu"))
        plan->view.metric = SIGHT_METRIC_WALL;
    const char *metric = sight_option_text(arguments, "metric");
    return (!metric || sight_metric_parse(metric, &plan->view.metric, err)) &&
           sight_option_number(arguments, "flame-min-width", 0, 100, &plan->view.flame_min_width, err);
}

static void name_after(const struct sight_output *recording, const struct sight_format *format, char *name,
                       size_t size)
{
    static const char SUFFIX[] = ".rbsight";
    size_t stem = strlen(recording->name) - (ends_in(recording->name, SUFFIX) ? sizeof SUFFIX - 1 : 0);
    (void)snprintf(name, size, "%.*s%s", (int)stem, recording->name,
                   format->suffixes[0] ? format->suffixes[0] : ".txt");
}

bool sight_export_write(const struct sight_export *plan, const struct sight_output *recording, bool quiet,
                        struct sight_error *err)
{
    if (!plan->format)
        return true;
    char derived[PATH_MAX + 32];
    name_after(recording, plan->format, derived, sizeof derived);
    const char *file = plan->file ? plan->file : derived;
    struct sight_file_options options = sight_sudo_file_options();
    options.own_name = !plan->file;
    struct sight_buffer contents = { 0 };
    bool ok =
        sight_render((char *[]){ (char *)recording->path }, 1, &plan->view, plan->format, &contents, err) &&
        sight_file_replace_with(file, &options, &contents, err);
    sight_buffer_deinit(&contents);
    if (ok && !quiet && strcmp(file, "-") != 0)
        sight_warn("wrote %s (%s, by %s)", file, plan->format->name, sight_metrics[plan->view.metric].title);
    return ok || sight_advise(err, "The recording is kept in %s.", recording->name);
}
