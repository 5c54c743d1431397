// --help, and what the man page and its Markdown form share with it.
#include "cli/manual/manual.h"

#include <string.h>

enum {
    WIDTH = 80,
    OPTION_COLUMN = 26,
};

const struct sight_topic sight_topics[] = {
    { "Options",
      "A value follows its option as `--rate 99`, `--rate=99` or `-r99`. An optional value needs the `=`, as "
      "in `--alloc=100`. `--out` and `--output` are the same. Everything after `--` belongs to the command "
      "to run.",
      NULL },
    { "Exit status", "Once it has started a command, rbsight ends as that command ended. Otherwise:",
      (const struct sight_term[]){
          { "0", "Success" },
          { "1", "rbsight failed. One line on stderr gives the cause, and the next what to do" },
          { "2", "Wrong usage" },
          { "3", "`diff --fail-above` was exceeded" },
          { 0 },
      } },
    { "Environment", "The gem has further variables, which docs/reference.md lists.",
      (const struct sight_term[]){
          { "NO_COLOR", "Switches colour off. It is used only on a terminal" },
          { "BROWSER", "Opens the pages of `view` and `serve`, in place of xdg-open" },
          { "RBSIGHT_PUSH_HEADERS", "Headers for `push` and `agent --push`, as `Name=value,Name=value`" },
          { "RBSIGHT_BPF_LOG", "Prints libbpf's and the verifier's messages" },
          { 0 },
      } },
    { 0 },
};

// Appends `text` where the line has reached `indent` columns, and breaks it between words.
static void wrap(struct sight_buffer *out, const char *text, int indent)
{
    for (int column = indent; *text; text += *text == ' ') {
        int size = (int)strcspn(text, " \n");
        if (column > indent) {
            bool fits = column + 1 + size <= WIDTH;
            sight_buffer_printf(out, "%s%*s", fits ? " " : "\n", fits ? 0 : indent, "");
            column = fits ? column + 1 : indent;
        }
        sight_buffer_append(out, text, (size_t)size);
        column += size;
        for (text += size; *text == '\n'; text++, column = indent)
            sight_buffer_byte(out, '\n');
    }
    sight_buffer_byte(out, '\n');
}

void sight_manual_option(struct sight_buffer *out, const struct sight_option *option)
{
    if (option->letter)
        sight_buffer_printf(out, "-%c, ", option->letter);
    sight_buffer_printf(out, "--%s", option->name);
    if (option->value)
        sight_buffer_printf(out, option->value_optional ? "[=%s]" : " %s", option->value);
}

const char *sight_manual_explain(struct sight_buffer *text, const struct sight_option *option)
{
    sight_buffer_text(text, option->help);
    for (size_t i = 0; option->choice && option->choice(i); i++)
        sight_buffer_printf(text, "%s%s", i ? ", " : ". One of: ", option->choice(i));
    return sight_buffer_string(text);
}

static void list_option(struct sight_buffer *out, const struct sight_option *option)
{
    size_t start = out->size;
    sight_buffer_text(out, option->letter ? "  " : "      ");
    sight_manual_option(out, option);
    int used = (int)(out->size - start);
    bool fits = used + 2 <= OPTION_COLUMN;
    sight_buffer_printf(out, "%s%*s", fits ? "" : "\n", OPTION_COLUMN - (fits ? used : 0), "");
    struct sight_buffer text = { 0 };
    wrap(out, sight_manual_explain(&text, option), OPTION_COLUMN);
    sight_buffer_deinit(&text);
}

void sight_manual_command(struct sight_buffer *out, const struct sight_command *command)
{
    sight_buffer_printf(out, "Usage: rbsight %s ", command->name);
    wrap(out, command->usage, (int)(strlen("Usage: rbsight  ") + strlen(command->name)));
    sight_buffer_printf(out, "\n%s.\n", command->summary);
    if (command->description) {
        sight_buffer_byte(out, '\n');
        wrap(out, command->description, 0);
    }
    sight_buffer_text(out, "\nOptions:\n");
    SIGHT_EACH_OPTION (option, command)
        list_option(out, option);
    list_option(out, &(struct sight_option){ .name = "help", .letter = 'h', .help = "Print this help" });
    for (const struct sight_example *example = command->examples; example && example->command; example++)
        sight_buffer_printf(out, "\n%s  # %s\n  %s\n", example == command->examples ? "Examples:\n" : "",
                            example->purpose, example->command);
}

void sight_manual_overview(struct sight_buffer *out, sight_commands commands)
{
    sight_buffer_text(out, "rbsight " SIGHT_TAGLINE ".\n\nUsage: rbsight COMMAND [OPTIONS]\n\nCommands:\n");
    for (sight_commands command = commands; *command; command++) {
        sight_buffer_printf(out, "  %-10s", (*command)->name);
        if ((*command)->missing)
            sight_buffer_printf(out, "(not in this build: needs %s)\n",
                                sight_needs_linux((*command)->missing) ? "Linux" : (*command)->missing);
        else
            wrap(out, (*command)->summary, 12);
    }
    sight_buffer_text(out, "\nExamples:\n");
    SIGHT_EACH_COMMAND (command, commands) {
        if ((*command)->examples && (*command)->examples->command)
            sight_buffer_printf(out, "  %s\n", (*command)->examples->command);
    }
    sight_buffer_text(out,
                      "\n`rbsight COMMAND --help` explains one; `rbsight --version` prints the version.\n");
}
