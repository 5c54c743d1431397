#include <string.h>

#include "cli/command.h"
#include "libraries.h"

// Weak, because a command's file is left out of a build that lacks its library.
__attribute__((weak)) extern const struct sight_command sight_command_run, sight_command_record,
    sight_command_snapshot, sight_command_top, sight_command_report, sight_command_diff, sight_command_view,
    sight_command_serve, sight_command_agent, sight_command_push, sight_command_doctor, sight_command_help;

const struct sight_command_row sight_commands[] = {
    { "run", &sight_command_run, NULL },
    { "record", &sight_command_record, SIGHT_PACKAGES_ELFUTILS },
    { "snapshot", &sight_command_snapshot, SIGHT_PACKAGES_ELFUTILS },
    { "top", &sight_command_top, SIGHT_PACKAGES_ELFUTILS },
    { "report", &sight_command_report, NULL },
    { "diff", &sight_command_diff, NULL },
    { "view", &sight_command_view, NULL },
    { "serve", &sight_command_serve, NULL },
    { "agent", &sight_command_agent, SIGHT_PACKAGES_LIBBPF },
    { "push", &sight_command_push, SIGHT_PACKAGES_LIBCURL },
    { "doctor", &sight_command_doctor, NULL },
    { "help", &sight_command_help, NULL },
    { 0 },
};

const struct sight_command_row *sight_command_find(const char *name, struct sight_error *err)
{
    for (const struct sight_command_row *row = sight_commands; row->name; row++) {
        if (strcmp(row->name, name) == 0)
            return row;
    }
    sight_fail(err, SIGHT_USAGE, "unknown %s \"%s\"", name[0] == '-' ? "option" : "command", name);
    sight_advise(err, "`rbsight --help` lists the commands.");
    return NULL;
}

bool sight_built_with(const char *library)
{
    return strstr(SIGHT_LIBRARIES, library) != NULL;
}

bool sight_fail_unbuilt(struct sight_error *err, const char *what, const char *packages)
{
    sight_fail(err, SIGHT_UNSUPPORTED, "this rbsight was built without the library that `%s` needs", what);
    return sight_advise(err, "Install %s (Debian's names), then install rbsight again.", packages);
}
