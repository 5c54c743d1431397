#include <stdio.h>

#include "cli/manual/manual.h"

static const struct {
    const char *option;
    void (*write)(struct sight_buffer *out, sight_commands commands);
} documents[] = {
    { "man", sight_manual_roff },
    { "markdown", sight_manual_markdown },
    { "bash", sight_completion_bash },
    { "zsh", sight_completion_zsh },
};

static bool write_command(struct sight_buffer *out, const struct sight_command *command)
{
    if (command && command->missing && sight_needs_linux(command->missing))
        sight_buffer_printf(out, "`%s` needs Linux.\n", command->name);
    else if (command && command->missing)
        sight_buffer_printf(out, "`%s` is not in this build. Install %s, then install rbsight again.\n",
                            command->name, command->missing);
    else if (command)
        sight_manual_command(out, command);
    return command != NULL;
}

static bool write_help(struct sight_buffer *out, const struct sight_arguments *arguments,
                       struct sight_error *err)
{
    if (arguments->options.count + arguments->operands.count > 1)
        return sight_fail(err, SIGHT_USAGE, "help takes one command or one option");
    if (arguments->operands.count)
        return write_command(out, sight_command_find(arguments->commands, arguments->operands.items[0], err));
    void (*write)(struct sight_buffer *, sight_commands) = sight_manual_overview;
    for (size_t i = 0; i < SIGHT_COUNT(documents); i++) {
        if (sight_option_given(arguments, documents[i].option))
            write = documents[i].write;
    }
    write(out, arguments->commands);
    return true;
}

static int run(const struct sight_arguments *arguments, struct sight_error *err)
{
    struct sight_buffer out = { 0 };
    bool printed = write_help(&out, arguments, err) && (!out.failed || sight_fail_memory(err)) &&
                   ((fwrite(out.bytes, 1, out.size, stdout) == out.size && fflush(stdout) == 0) ||
                    sight_fail_errno(err, "cannot write the help"));
    sight_buffer_deinit(&out);
    return printed ? 0 : -1;
}

const struct sight_command sight_command_help = {
    .name = "help",
    .usage = "[COMMAND | --man | --markdown | --bash | --zsh]",
    .summary = "Explain a command, or print the man page or a completion script",
    .options =
        (const struct sight_option[]){
            { .name = "man", .help = "Print the man page, as roff" },
            { .name = "markdown", .help = "Print the same, as Markdown" },
            { .name = "bash", .help = "Print the completion script for bash" },
            { .name = "zsh", .help = "Print the completion script for zsh" },
            { 0 },
        },
    .examples =
        (const struct sight_example[]){
            { "rbsight help run", "Explain one command" },
            { "rbsight help --man | man -l -", "Read the man page" },
            { "source <(rbsight help --bash)", "Complete commands and options in this bash" },
            { "rbsight help --zsh > \"${fpath[1]}/_rbsight\"", "Install the completion for zsh" },
            { 0 },
        },
    .run = run,
};
