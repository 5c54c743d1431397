// The man page's text, as Markdown.
#include "cli/manual/manual.h"

static void write_command(struct sight_buffer *out, const struct sight_command *command)
{
    sight_buffer_printf(out, "\n## %s\n\n`rbsight %s %s`\n\n%s.", command->name, command->name,
                        command->usage, command->summary);
    if (command->description)
        sight_buffer_printf(out, "\n\n%s", command->description);
    sight_buffer_text(out, "\n\n| Option | Effect |\n|---|---|\n");
    SIGHT_EACH_OPTION (option, command) {
        sight_buffer_text(out, "| `");
        sight_manual_option(out, option);
        sight_buffer_text(out, "` | ");
        sight_manual_explain(out, option);
        sight_buffer_text(out, " |\n");
    }
    sight_buffer_text(out, "\n```sh\n");
    for (const struct sight_example *example = command->examples; example && example->command; example++)
        sight_buffer_printf(out, "# %s\n%s\n", example->purpose, example->command);
    sight_buffer_text(out, "```\n");
}

static void write_topic(struct sight_buffer *out, const struct sight_topic *topic)
{
    sight_buffer_printf(out, "\n## %s\n\n%s\n%s", topic->title, topic->text,
                        topic->terms ? "\n| | Meaning |\n|---|---|\n" : "");
    for (const struct sight_term *term = topic->terms; term && term->name; term++)
        sight_buffer_printf(out, "| `%s` | %s |\n", term->name, term->meaning);
}

void sight_manual_markdown(struct sight_buffer *out, sight_commands commands)
{
    sight_buffer_text(out, "# Commands and options\n\n"
                           "This page is the output of `rbsight help --markdown`. `rbsight help COMMAND` "
                           "prints one part of it.\n\n"
                           "| Command | Use it to |\n|---|---|\n");
    SIGHT_EACH_COMMAND (command, commands)
        sight_buffer_printf(out, "| [`%s`](#%s) | %s |\n", (*command)->name, (*command)->name,
                            (*command)->summary);
    SIGHT_EACH_COMMAND (command, commands)
        write_command(out, *command);
    for (const struct sight_topic *topic = sight_topics; topic->title; topic++)
        write_topic(out, topic);
}
