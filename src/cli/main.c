#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"
#include "base/version.h"
#include "cli/command.h"
#include "cli/crash.h"

static void print_line(const char *prefix, const char *text)
{
    struct sight_buffer line = { 0 };
    sight_text_printable(&line, text);
    fprintf(stderr, "%s%s\n", prefix, line.failed ? "out of memory" : sight_buffer_string(&line));
    sight_buffer_deinit(&line);
}

void sight_warn(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("rbsight: ", text);
}

bool sight_takes_escapes(int fd)
{
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool sight_wants_color(int fd)
{
    const char *no_color = getenv("NO_COLOR");
    return sight_takes_escapes(fd) && !(no_color && *no_color);
}

static const struct sight_command *find_command(const char *name, struct sight_error *err)
{
    for (const struct sight_command_row *row = sight_commands; row->name; row++) {
        if (strcmp(row->name, name) != 0)
            continue;
        if (!row->command) {
            sight_fail(err, SIGHT_UNSUPPORTED, "this rbsight was built without the library that `%s` needs",
                       name);
            sight_advise(err, "Install %s (Debian's names), then install rbsight again.", row->packages);
        }
        return row->command;
    }
    sight_fail(err, SIGHT_USAGE, "unknown %s \"%s\"", name[0] == '-' ? "option" : "command", name);
    sight_advise(err, "`rbsight --help` lists the commands.");
    return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): once, for --help
static int run_command(char *name, char **argv, struct sight_error *err)
{
    const struct sight_command *command = find_command(name, err);
    if (!command)
        return -1;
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
    print_line("rbsight: ", err.message);
    if (err.advice[0])
        print_line("", err.advice);
    return err.code == SIGHT_USAGE ? SIGHT_EXIT_USAGE : SIGHT_EXIT_FAILURE;
}
