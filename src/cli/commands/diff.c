#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "analysis/notes.h"
#include "analysis/phrases.h"
#include "cli/reporting.h"
#include "cli/terminal.h"
#include "os/replace.h"
#include "report/diff.h"

static const double LARGEST_PERCENT = 1e9;

static const char *format_name(size_t index)
{
    for (size_t i = 0; sight_diff_formats[i].name; i++) {
        if (i == index)
            return sight_diff_formats[i].name;
    }
    return NULL;
}

static const struct sight_option options[] = {
    { "format", 'f', "FORMAT", "The format (default: by the suffix of -o, or else summary)",
      .choice = format_name },
    { "output", 'o', "FILE", .alias = "out", .help = "Write to this file instead of stdout" },
    { "at", 0, "WHEN", .help = "Compare one input before and after this time; requests by wall time" },
    SIGHT_METRIC_OPTION,
    { "fail-above", 0, "PERCENT", .help = "Exit with status 3 if the metric grew by more than this" },
    { "totals", .help = "Compare totals, even where both sides have requests" },
    { "lines", .help = "Compare lines instead of methods" },
    SIGHT_SOURCE_OPTION,
    SIGHT_APP_OPTION,
    SIGHT_FILTER_OPTIONS,
    { "flame-min-width", 0, "PERCENT", .help = "Leave narrower frames out of a flame graph" },
    { 0 },
};

static const struct sight_example examples[] = {
    { "rbsight diff before.rbsight after.rbsight", "See which methods got slower or faster" },
    { "rbsight diff /var/tmp/rbsight --at 14:05", "See what a deploy changed" },
    { "rbsight diff before.rbsight after.rbsight -o diff.html", "Explore the change in the browser" },
    { "rbsight diff before.rbsight after.rbsight -o diff.svg", "Draw a differential flame graph" },
    { "rbsight diff main.rbsight branch.rbsight --metric alloc-bytes --fail-above 5",
      "Fail a CI job on 5% more allocation" },
    { 0 },
};

struct job {
    const struct sight_diff_format *format;
    const char *output;
    struct sight_selection selections[SIGHT_SIDES];
    struct sight_view_options view_options;
    bool gated, by_totals;
    double limit_percent;
};

static const struct sight_diff_format *pick_format(const char *name, const char *output,
                                                   struct sight_error *err)
{
    const struct sight_format *format = sight_format_pick(name, output, NULL);
    for (const struct sight_diff_format *row = sight_diff_formats; format && row->name; row++) {
        if (strcmp(row->name, format->name) == 0)
            return row;
    }
    sight_fail(err, SIGHT_USAGE, "diff has no format \"%s\"", format ? format->name : name);
    sight_advise(err, "Choose summary, json, html or flamegraph.");
    return NULL;
}

// A gate must not pass because the flag that records its metric was forgotten.
static bool check_recorded(const struct sight_view *view, const char *path, struct sight_error *err)
{
    const struct sight_metric_info *metric = &sight_metrics[view->options.metric];
    if (sight_view_has_metric(view, view->options.metric))
        return true;
    sight_fail(err, SIGHT_INVALID, "%s has no %s", path, metric->title);
    return metric->flag && sight_advise(err, "Record it with `rbsight run %s`.", metric->flag);
}

static bool exceeds(const struct job *job, const char *what, const struct sight_change *change)
{
    enum sight_unit unit = sight_metrics[job->view_options.metric].unit;
    if (sight_change_percent(change) <= job->limit_percent)
        return false;
    sight_warn("%s%s grew from %s to %s, by more than %g%%", sight_metrics[job->view_options.metric].title,
               what, sight_amount(unit, change->before).text, sight_amount(unit, change->after).text,
               job->limit_percent);
    return true;
}

// A rare endpoint hardly moves the whole. Its few samples would trip the gate by chance, but for the noise.
static bool endpoint_exceeds(const struct job *job, const struct sight_diff *diff)
{
    bool any = false;
    SIGHT_EACH (endpoint, &diff->endpoints) {
        char what[256];
        (void)snprintf(what, sizeof what, " of %s",
                       sight_string(&diff->after.profile->catalog, endpoint->name));
        any |= endpoint->cost.significant && exceeds(job, what, &endpoint->cost);
    }
    return any;
}

static int gate(const struct job *job, const struct sight_diff *diff, struct sight_error *err)
{
    if (sight_view_is_filtered(&diff->after) &&
        !sight_view_next_of(&diff->after, SIGHT_EVENT_TIME, &(struct sight_slice){ 0 }) &&
        diff->total.after <= 0) {
        sight_fail(err, SIGHT_NOT_FOUND, "nothing in the later profile matches the filters");
        return -1;
    }
    bool whole_exceeds = exceeds(job, diff->per_request ? " per request" : "", &diff->total);
    return endpoint_exceeds(job, diff) || whole_exceeds ? SIGHT_EXIT_THRESHOLD : 0;
}

static bool check_window(const struct sight_view *view, const char *side, struct sight_error *err)
{
    return !sight_window_is_empty(view) ||
           sight_fail(err, SIGHT_NOT_FOUND, "the %s side's window has nothing in it", side) ||
           sight_advise(err, "Its input %s.%s",
                        sight_phrase_coverage(view->profile->input_from_ns, view->profile->input_to_ns).text,
                        view->profile->pulses.last ? " The step of old periods that holds --at is left out."
                                                   : "");
}

// Whoever asks what changed at some time has seen slow requests, and waits slow them too. So has
// whoever opens a page, where a gate does not need the usual metric.
static bool compare_sides(struct job *job, struct sight_diff_side *sides, struct sight_diff *diff,
                          struct sight_error *err)
{
    bool page = strcmp(job->format->name, "html") == 0 && !job->gated;
    if ((!job->selections[SIGHT_BEFORE].times.at && !page) || job->view_options.metric_chosen)
        return sight_diff_init(diff, sides, job->by_totals, err);
    sides[SIGHT_BEFORE].options.metric = sides[SIGHT_AFTER].options.metric = SIGHT_METRIC_WALL;
    bool done = sight_diff_init(diff, sides, job->by_totals, err);
    job->view_options.metric = diff->per_request ? SIGHT_METRIC_WALL : SIGHT_METRIC_CPU;
    if (!done || diff->per_request)
        return done;
    sight_diff_deinit(diff);
    sides[SIGHT_BEFORE].options.metric = sides[SIGHT_AFTER].options.metric = SIGHT_METRIC_CPU;
    return sight_diff_init(diff, sides, true, err);
}

static int compare(struct job *job, struct sight_error *err)
{
    struct sight_profile profiles[SIGHT_SIDES] = { 0 };
    struct sight_diff_side sides[] = { { &profiles[SIGHT_BEFORE], job->view_options },
                                       { &profiles[SIGHT_AFTER], job->view_options } };
    struct sight_diff diff = { 0 };
    struct sight_buffer out = { 0 };
    bool done = true;
    for (enum sight_side side = 0; done && side < SIGHT_SIDES; side++)
        done = sight_load_with_warning(&profiles[side], &job->selections[side], &sides[side].options, err);
    done = done && compare_sides(job, sides, &diff, err) && check_window(&diff.before, "earlier", err) &&
           check_window(&diff.after, "later", err) &&
           check_recorded(&diff.before, job->selections[SIGHT_BEFORE].operands[0], err) &&
           check_recorded(&diff.after, job->selections[SIGHT_AFTER].operands[0], err) &&
           job->format->write(&diff, &out, err) &&
           sight_file_replace(job->output ? job->output : "-", &out, err);
    job->view_options.metric = diff.after.options.metric;
    int status = !done ? -1 : job->gated ? gate(job, &diff, err) : 0;
    sight_buffer_deinit(&out);
    sight_diff_deinit(&diff);
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++)
        sight_profile_deinit(&profiles[side]);
    return status;
}

static bool select_sides(struct job *job, const struct sight_arguments *arguments, struct sight_error *err)
{
    char *const *operands = arguments->operands.items;
    size_t count = arguments->operands.count;
    bool at = sight_option_given(arguments, "at");
    if (at ? !count : count != 2)
        return sight_fail(err, SIGHT_USAGE,
                          "diff takes two profiles, BEFORE and AFTER, or a directory and --at");
    for (size_t i = 0; at && i < count; i++) {
        struct stat status;
        if (strcmp(operands[i], "-") == 0 || (stat(operands[i], &status) == 0 && S_ISFIFO(status.st_mode)))
            return sight_fail(err, SIGHT_USAGE, "--at reads its input twice, which a pipe does not allow");
    }
    for (enum sight_side side = 0; side < SIGHT_SIDES; side++) {
        job->selections[side] = at ? sight_selection_of(arguments, operands, count)
                                   : sight_selection_of(arguments, &operands[side], 1);
        job->selections[side].part = !at                    ? SIGHT_PART_WHOLE
                                     : side == SIGHT_BEFORE ? SIGHT_PART_BEFORE_AT
                                                            : SIGHT_PART_AFTER_AT;
    }
    return true;
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    struct job job = { .output = sight_option_text(arguments, "output"),
                       .by_totals = sight_option_given(arguments, "totals"),
                       .gated = sight_option_given(arguments, "fail-above") };
    job.format = select_sides(&job, arguments, err)
                     ? pick_format(sight_option_text(arguments, "format"), job.output, err)
                     : NULL;
    bool valid =
        job.format && sight_view_options_parse(&job.view_options, arguments, job.output, err) &&
        sight_format_check(sight_format_pick(job.format->name, NULL, NULL), &job.view_options, err) &&
        sight_option_number(arguments, "fail-above", 0, LARGEST_PERCENT, &job.limit_percent, err) &&
        sight_check_output(job.output, arguments->operands.items, arguments->operands.count, err);
    int status = valid ? compare(&job, err) : -1;
    sight_view_options_deinit(&job.view_options);
    return status;
}

const struct sight_command sight_command_diff = {
    .name = "diff",
    .usage = "(BEFORE AFTER | DIR --at WHEN) [OPTIONS]",
    .summary = "Show what got slower or faster between two profiles",
    .description =
        "Where both sides have requests, compares the cost of one request, by endpoint. Otherwise it "
        "compares totals, so both should be of the same amount of work. Methods are matched by name.\n\n"
        "A change counts when it is beyond three standard errors of the sampling. The machine's "
        "own noise comes on top of that.",
    .options = options,
    .examples = examples,
    .run = run,
};
