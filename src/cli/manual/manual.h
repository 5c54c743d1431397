// The command table, written out for people and for shells.
#pragma once

#include "base/buffer.h"
#include "cli/command.h"

#define SIGHT_TAGLINE "tells why a Ruby program is slow, stuck or growing"

// NOLINTBEGIN(bugprone-macro-parentheses): the first arguments are names being declared
// The commands that this build has.
#define SIGHT_EACH_COMMAND(command, commands)                    \
    for (sight_commands command = commands; *command; command++) \
        if (!(*command)->missing)
// A command's options, less the hidden ones.
#define SIGHT_EACH_OPTION(option, command)                                                         \
    for (const struct sight_option *option = (command)->options; option && option->name; option++) \
        if (option->help)
// NOLINTEND(bugprone-macro-parentheses)

// What holds for all commands. Both lists end in a row of zeros, and `terms` may be NULL.
struct sight_term {
    const char *name, *meaning;
};
struct sight_topic {
    const char *title, *text;
    const struct sight_term *terms;
};
extern const struct sight_topic sight_topics[];

// Such as "-o, --out FILE" or "--alloc[=N]".
void sight_manual_option(struct sight_buffer *out, const struct sight_option *option);
// Appends its help and its choices, and returns all of `text`.
const char *sight_manual_explain(struct sight_buffer *text, const struct sight_option *option);

void sight_manual_overview(struct sight_buffer *out, sight_commands commands);
void sight_manual_command(struct sight_buffer *out, const struct sight_command *command);
void sight_manual_roff(struct sight_buffer *out, sight_commands commands);
void sight_manual_markdown(struct sight_buffer *out, sight_commands commands);
void sight_completion_bash(struct sight_buffer *out, sight_commands commands);
void sight_completion_zsh(struct sight_buffer *out, sight_commands commands);
