#include <string.h>

#include "cli/reporting.h"
#include "os/replace.h"
#include "report/sections.h"

static const struct sight_option options[] = {
    { "format", 'f', "FORMAT", "The format (default: by the suffix of -o, or else summary)",
      .choice = sight_format_choice },
    { "output", 'o', "FILE", .alias = "out", .help = "Write to this file instead of stdout" },
    SIGHT_METRIC_OPTION,
    { "lines", .help = "Tell frames apart by their lines" },
    { "method", 0, "NAME",
      .help = "Show one method's callers, callees and source; other formats keep its stacks" },
    { "tail", .help = "Say what the slowest 5% of each endpoint's requests do that its median ones don't" },
    { "show", 0, "TABLE", "Print one table, whole", .choice = sight_section_name },
    { "top", 0, "N", .help = "Print this many rows of each table" },
    SIGHT_SOURCE_OPTION,
    SIGHT_APP_OPTION,
    SIGHT_FILTER_OPTIONS,
    { "flame-min-width", 0, "PERCENT", .help = "Leave narrower frames out of a flame graph" },
    { "input", 'i', "FILE", .help = "The same as FILE, as rbspy spells it" },
    { 0 },
};

static const struct sight_example examples[] = {
    { "rbsight report app.rbsight", "Print the summary" },
    { "rbsight report /var/tmp/rbsight --from 14:00 --to 14:10", "Summarize ten minutes of continuous mode" },
    { "rbsight report app.rbsight -o flame.svg", "Draw a flame graph of CPU time" },
    { "rbsight report app.rbsight --metric gvl-caused", "See whose code keeps other threads waiting" },
    { "rbsight report app.rbsight --method 'Api#query' --metric wall", "See one method line by line" },
    { "rbsight report app.rbsight --show methods --top 50",
      "List more methods than the summary has room for" },
    { "rbsight report app.rbsight -f markdown", "Write the summary for a pull request or a coding agent" },
    { "rbsight report app.rbsight --thread 'puma*' --from 1 -f json", "Give a script part of a run" },
    { 0 },
};

static bool report(struct sight_selection selection, const struct sight_view_options *view_options,
                   const struct sight_format *format, const char *output, struct sight_error *err)
{
    struct sight_buffer out = { 0 };
    bool done = sight_render_selection(selection, view_options, format, &out, err) &&
                sight_file_replace(output ? output : "-", &out, err);
    sight_buffer_deinit(&out);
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
                sight_format_check(format, &view_options, err) && check(format, count, output, err) &&
                sight_check_output(output, paths, count, err) &&
                report(sight_selection_of(arguments, paths, count), &view_options, format, output, err);
    sight_view_options_deinit(&view_options);
    free(paths);
    return done ? 0 : -1;
}

const struct sight_command sight_command_report = {
    .name = "report",
    .usage = "(FILE | DIR)... [OPTIONS]",
    .summary = "Summarize recordings, or convert them to another format",
    .description =
        "Reads rbsight's recordings, pprof, collapsed stacks, and the files of stackprof, vernier, rperf, "
        "rbspy "
        "and speedscope. Several "
        "files are merged into one report. Of a directory, it reads the recordings that the window needs.\n\n"
        "The filters apply to every format. An existing output file is replaced only once the new "
        "one is whole.",
    .options = options,
    .examples = examples,
    .run = run,
};
