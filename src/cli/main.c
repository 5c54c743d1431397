#include <stdio.h>
#include <string.h>

#include "attach/crash.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/terminal.h"

// NOLINTNEXTLINE(misc-no-recursion): once, for --help
static int run_command(char *name, char **argv, struct sight_error *err)
{
    const struct sight_command_row *row = sight_command_find(name, err);
    if (!row)
        return -1;
    const struct sight_command *command = row->command;
    if (!command) {
        sight_fail_unbuilt(err, row->name, row->packages);
        return -1;
    }
    struct sight_arguments arguments;
    int status = -1;
    if (sight_arguments_parse(&arguments, command, argv, err))
        status = sight_option_given(&arguments, "help") ? run_command("help", (char *[]){ name, NULL }, err)
                                                        : command->run(&arguments, err);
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
    } else {
        bool help = strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0;
        status = run_command(help ? "help" : argv[1], argv + 2, &err);
    }
    if (status >= 0)
        return status;
    sight_warn_error(&err);
    return err.code == SIGHT_USAGE ? SIGHT_EXIT_USAGE : SIGHT_EXIT_FAILURE;
}
