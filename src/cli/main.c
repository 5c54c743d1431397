#include <stdio.h>
#include <string.h>

#include "attach/crash.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/terminal.h"
#include "push/pass.h"

extern const struct sight_command sight_command_run, sight_command_record, sight_command_snapshot,
    sight_command_top, sight_command_report, sight_command_diff, sight_command_view, sight_command_serve,
    sight_command_agent, sight_command_push, sight_command_roll_up, sight_command_doctor, sight_command_help;

static const struct sight_command *const COMMANDS[] = {
    &sight_command_run,      &sight_command_record,
    &sight_command_snapshot, &sight_command_top,
    &sight_command_report,   &sight_command_diff,
    &sight_command_view,     &sight_command_serve,
    &sight_command_agent,    &sight_command_push,
    &sight_command_roll_up,  &sight_command_doctor,
    &sight_command_help,     NULL,
};

// NOLINTNEXTLINE(misc-no-recursion): once, for --help
static int run_command(char *name, char **argv, struct sight_error *err)
{
    const struct sight_command *command = sight_command_find(COMMANDS, name, err);
    if (!command || (command->missing && !sight_fail_unbuilt(err, name, command->missing)))
        return -1;
    struct sight_arguments arguments = { COMMANDS, .command = command };
    int status = -1;
    bool parsed = sight_arguments_parse(&arguments, argv, err);
    if (parsed && sight_option_given(&arguments, "help"))
        status = run_command("help", (char *[]){ name, NULL }, err);
    else if (parsed && (!command->library || sight_optional_require(command->library, name, err)))
        status = command->run(&arguments, err);
    sight_arguments_deinit(&arguments);
    if (status < 0 && err->code == SIGHT_USAGE && !err->advice[0])
        sight_advise(err, "See `rbsight %s --help`.", name);
    return status;
}

int main(int argc, char **argv)
{
    struct sight_error err = { 0 };
    int status = -1;
    if (argc < 2) {
        sight_fail(&err, SIGHT_USAGE, "no command given");
        sight_advise(&err, "Try `rbsight run -- ruby app.rb`; `rbsight --help` lists the commands.");
    } else if (strcmp(argv[1], "--version") == 0 || strcmp(argv[1], "-V") == 0) {
        status = puts("rbsight " SIGHT_VERSION) < 0;
    } else if (strcmp(argv[1], SIGHT_CRASH_ARGUMENT) == 0) {
        status = sight_crash_report(&err) ? 0 : -1;
    } else if (strcmp(argv[1], SIGHT_PASS_ARGUMENT) == 0) {
        status = sight_pass_run(argv + 2, &err) ? 0 : -1;
    } else {
        bool help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
        status = run_command(help ? "help" : argv[1], argv + 2, &err);
    }
    if (status >= 0)
        return status;
    sight_warn_error(&err);
    return err.code == SIGHT_USAGE ? SIGHT_EXIT_USAGE : SIGHT_EXIT_FAILURE;
}
