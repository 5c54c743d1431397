#include "cli/command.h"

// Weak, because a command's file is left out of a build that lacks its library.
__attribute__((weak)) extern const struct sight_command sight_command_run, sight_command_record,
    sight_command_snapshot, sight_command_top, sight_command_report, sight_command_diff, sight_command_view,
    sight_command_serve, sight_command_agent, sight_command_push, sight_command_doctor, sight_command_help;

#define ELFUTILS "libdw-dev and libelf-dev"

const struct sight_command_row sight_commands[] = {
    { "run", &sight_command_run, NULL },
    { "record", &sight_command_record, ELFUTILS },
    { "snapshot", &sight_command_snapshot, ELFUTILS },
    { "top", &sight_command_top, ELFUTILS },
    { "report", &sight_command_report, NULL },
    { "diff", &sight_command_diff, NULL },
    { "view", &sight_command_view, NULL },
    { "serve", &sight_command_serve, NULL },
    { "agent", &sight_command_agent, "libbpf-dev, clang, " ELFUTILS },
    { "push", &sight_command_push, "libcurl4-openssl-dev" },
    { "doctor", &sight_command_doctor, NULL },
    { "help", &sight_command_help, NULL },
    { 0 },
};
