#include <string.h>

#include "analysis/notes.h"
#include "cli/reporting.h"

static const char *format_name(size_t index)
{
    for (size_t i = 0; sight_formats[i]; i++) {
        if (i == index)
            return sight_formats[i]->name;
    }
    return NULL;
}

static const struct sight_option options[] = {
    { "format", 'f', "FORMAT", "The format (default: by the suffix of -o, or else summary)",
      .choice = format_name },
    { "output", 'o', "FILE", .help = "Write to this file instead of stdout" },
    SIGHT_METRIC_OPTION,
    { "lines", .help = "Tell frames apart by their lines" },
    { "method", 0, "NAME",
      .help = "Show one method's callers, callees and source; other formats keep its stacks" },
    SIGHT_FILTER_OPTIONS,
    { "flame-min-width", 0, "PERCENT", .help = "Leave narrower frames out of a flame graph" },
    { "input", 'i', "FILE", .help = "The same as FILE, as rbspy spells it" },
    { 0 },
};

static const struct sight_example examples[] = {
    { "rbsight report app.rbsight", "Print the summary" },
    { "rbsight report app.rbsight -o flame.svg", "Draw a flame graph of CPU time" },
    { "rbsight report app.rbsight --metric gvl-caused", "See whose code keeps other threads waiting" },
    { "rbsight report app.rbsight --method 'Api#query' --metric wall", "See one method line by line" },
    { "rbsight report app.rbsight --thread 'puma*' --from 10 -f json", "Give a script part of a run" },
    { 0 },
};

// The summaries say this themselves.
static void warn_if_empty(const struct sight_view *view, const struct sight_format *format)
{
    if (strncmp(format->name, "summary", strlen("summary")) == 0 || strcmp(format->name, "json") == 0 ||
        sight_view_next_value(view, view->options.metric, &(struct sight_slice){ 0 }))
        return;
    struct sight_buffer why = { 0 };
    sight_explain_emptiness(view, &why);
    const char *text = sight_buffer_string(&why);
    sight_warn("%.*s", (int)strcspn(text, "\n"), text);
    sight_buffer_deinit(&why);
}

static bool report(char *const *paths, size_t count, const struct sight_view_options *view_options,
                   const struct sight_format *format, const char *output, struct sight_error *err)
{
    struct sight_profile profile = { 0 };
    struct sight_view view = { 0 };
    struct sight_buffer out = { 0 };
    bool done = sight_load_with_warning(&profile, paths, count, err) &&
                sight_view_init(&view, &profile, view_options, err) && format->write(&view, &out, err) &&
                sight_file_replace(output ? output : "-", &out, err);
    if (done)
        warn_if_empty(&view, format);
    sight_buffer_deinit(&out);
    sight_view_deinit(&view);
    sight_profile_deinit(&profile);
    return done;
}

static bool check(const struct sight_format *format, size_t input_count, const char *output,
                  struct sight_error *err)
{
    if (!input_count)
        return sight_fail(err, SIGHT_USAGE, "no recording given");
    if (!format->binary || !sight_is_terminal(output))
        return true;
    sight_fail(err, SIGHT_USAGE, "%s is a binary format, and stdout is a terminal", format->name);
    return sight_advise(err, "Add -o profile%s.", format->suffixes[0]);
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    char **paths = calloc(arguments->operands.count + arguments->options.count + 1, sizeof(char *));
    if (!paths) {
        sight_fail_memory(err);
        return -1;
    }
    size_t count = 0;
    SIGHT_EACH (operand, &arguments->operands)
        paths[count++] = *operand;
    SIGHT_EACH (given, &arguments->options) {
        if (strcmp(given->option->name, "input") == 0)
            paths[count++] = (char *)given->value;
    }
    const char *output = sight_option_text(arguments, "output");
    const struct sight_format *format =
        sight_format_pick(sight_option_text(arguments, "format"), output, err);
    struct sight_view_options view_options = { 0 };
    bool done = format && sight_view_options_parse(&view_options, arguments, output, err) &&
                check(format, count, output, err) && sight_check_output(output, paths, count, err) &&
                report(paths, count, &view_options, format, output, err);
    sight_view_options_deinit(&view_options);
    free(paths);
    return done ? 0 : -1;
}

const struct sight_command sight_command_report = {
    .name = "report",
    .usage = "FILE... [OPTION]...",
    .summary = "Summarize recordings, or convert them to another format",
    .description = "Reads rbsight's recordings, pprof and collapsed files, and rbspy's raw files. Several "
                   "files are merged into one report.\n\n"
                   "The filters apply to every format. An existing output file is replaced only once the new "
                   "one is whole.",
    .options = options,
    .examples = examples,
    .run = run,
};
