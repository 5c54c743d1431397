#include "cli/commands/run.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/launch/library.h"
#include "cli/terminal.h"
#include "os/directory.h"

enum {
    ALLOC_INTERVAL_MAX = 1000000000
};

// How the options reach rbsight/auto.
static const struct {
    const char *option, *variable;
} variables[] = {
    { "rate", "RBSIGHT_RATE" },
    { "timeline", "RBSIGHT_TIMELINE" },
    { "alloc", "RBSIGHT_ALLOC" },
    { "heap", "RBSIGHT_HEAP" },
    { "holders-signal", "RBSIGHT_HOLDERS_SIGNAL" },
    { "native", "RBSIGHT_NATIVE" },
    { "fibers", "RBSIGHT_FIBERS" },
    { "no-signals", "RBSIGHT_NO_SIGNALS" },
};

struct plan {
    const struct sight_arguments *arguments;
    char library[PATH_MAX];
    char crash_directory[PATH_MAX]; // empty for none
};

static bool put_variable(const char *name, const char *value)
{
    return (value ? setenv(name, value, 1) : unsetenv(name)) == 0;
}

static bool set_environment(const char *recording, const void *context)
{
    const struct plan *plan = context;
    for (size_t i = 0; i < SIGHT_COUNT(variables); i++) {
        const char *value = sight_option_text(plan->arguments, variables[i].option);
        if (!value && sight_option_given(plan->arguments, variables[i].option))
            value = "true";
        if (!put_variable(variables[i].variable, value))
            return false;
    }
    return put_variable("RBSIGHT_CRASH_REPORT", *plan->crash_directory ? plan->crash_directory : NULL) &&
           put_variable("RBSIGHT_OUT", recording) && sight_library_preload(plan->library);
}

static bool plan_crash_reports(struct plan *plan, struct sight_error *err)
{
    const char *name = sight_option_text(plan->arguments, "crash-report");
    if (name && !*name)
        return sight_fail(err, SIGHT_USAGE, "--crash-report needs a directory");
    return !name ||
           (sight_directory_create(name, NULL) && access(name, W_OK | X_OK) == 0 &&
            realpath(name, plan->crash_directory)) ||
           sight_fail_errno(err, "cannot write crash reports in %s", name);
}

static bool check_system(const struct sight_arguments *arguments, struct sight_error *err)
{
    static const char *const only_on_linux[] = { "--alloc", "--heap", "--fibers", "--crash-report" };
    for (size_t i = 0; sight_needs_linux(NULL) && i < SIGHT_COUNT(only_on_linux); i++) {
        if (sight_option_given(arguments, only_on_linux[i] + strlen("--")))
            return sight_fail_unbuilt(err, only_on_linux[i], NULL);
    }
    return true;
}

static bool check_signal(const char *name, struct sight_error *err)
{
    static const char *const usable[] = { "XCPU", "XFSZ", "URG",  "USR1", "USR2", "WINCH", "HUP",
                                          "QUIT", "TTIN", "TTOU", "TSTP", "CONT", "ALRM",  "IO" };
    for (size_t i = 0; name && i < SIGHT_COUNT(usable); i++) {
        if (strcasecmp(name + (strncasecmp(name, "SIG", strlen("SIG")) == 0 ? strlen("SIG") : 0),
                       usable[i]) == 0)
            return true;
    }
    return !name ||
           sight_fail(
               err, SIGHT_USAGE,
               "--holders-signal takes a signal that the program does not use, such as XCPU, not \"%s\"",
               name);
}

static bool check_values(const struct sight_arguments *arguments, struct sight_error *err)
{
    if (!check_system(arguments, err))
        return false;
    if (sight_option_given(arguments, "native") && !sight_optional_require("elfutils", "--native", err))
        return false;
    uint64_t number;
    return check_signal(sight_option_text(arguments, "holders-signal"), err) &&
           sight_option_word(arguments, "native", "all", err) &&
           sight_option_integer(arguments, "rate", 1, SIGHT_RATE_MAX_HZ, &number, err) &&
           sight_option_integer(arguments, "alloc", 1, ALLOC_INTERVAL_MAX, &number, err);
}

bool sight_run_start(struct sight_child *child, const struct sight_arguments *arguments,
                     struct sight_error *err)
{
    struct plan plan = { .arguments = arguments };
    struct sight_child_options options = {
        .program = arguments->program,
        .out = sight_option_text(arguments, "out"),
        .prepare = set_environment,
        .context = &plan,
    };
    return check_values(arguments, err) && sight_library_find(plan.library, err) &&
           plan_crash_reports(&plan, err) && sight_child_start(child, &options, err);
}

void sight_run_finish(const struct sight_child *child, bool quiet)
{
    if (!sight_output_is_empty(&child->output)) {
        sight_output_announce(&child->output, quiet);
        return;
    }
    sight_output_discard(&child->output);
    if (WIFSIGNALED(child->wait_status)) {
        sight_warn("nothing was recorded: the command was killed (%s) before any Ruby had saved a sample",
                   strsignal(WTERMSIG(child->wait_status)));
        return;
    }
    sight_warn(
        "nothing was recorded: no Ruby that the command started loaded the profiler and could write %s",
        child->output.name);
    (void)fputs("Unless a line above says why, it may not be Ruby, or may clear RUBYOPT (as sudo, docker and "
                "env -i do). "
                "`rbsight record` watches from outside; `rbsight doctor` checks this machine.\n",
                stderr);
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    struct sight_child child;
    if (!sight_run_start(&child, arguments, err))
        return -1;
    sight_child_wait(&child);
    sight_run_finish(&child, sight_option_given(arguments, "quiet"));
    return sight_child_pass_status(&child);
}

const struct sight_command sight_command_run = {
    .name = "run",
    .usage = "[OPTIONS] -- COMMAND...",
    .summary = "Run a command, and profile every Ruby in it from inside",
    .description =
        "Records CPU and wall time of every thread, in the command and in each Ruby that it forks or starts. "
        "At the end it prints a summary on stderr. The program needs no change and no Gemfile entry.\n\n"
        "The command keeps its stdin and stdout and gets the signals sent to rbsight, which ends as it "
        "ended.",
    .options = (const struct sight_option[]){ SIGHT_RUN_OPTIONS, { 0 } },
    .examples =
        (const struct sight_example[]){
            { "rbsight run -- ruby app.rb", "Profile a script" },
            { "rbsight run -o puma.rbsight -- bundle exec puma",
              "Profile a server and its workers until Ctrl-C" },
            { "rbsight run --alloc --heap -- ruby app.rb", "See what allocates, and what stays" },
            { 0 },
        },
    .launch = SIGHT_LAUNCHES_FIRST_OPERAND,
    .run = run,
};
