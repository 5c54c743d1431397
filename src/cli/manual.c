// --help and the man page.
#include "cli/manual.h"

#include <string.h>

#include "base/version.h"

enum {
    WIDTH = 80,
    OPTION_COLUMN = 26,
};

#define EXIT_STATUSES                                                                                    \
    "rbsight exits 1 when it fails, 2 on wrong usage, and 3 when diff --fail-above is exceeded. With a " \
    "command to run, it ends as that command ended."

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

static const char *explain_option(struct sight_buffer *text, const struct sight_option *option)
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
    wrap(out, explain_option(&text, option), OPTION_COLUMN);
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

void sight_manual_overview(struct sight_buffer *out)
{
    sight_buffer_text(out, "rbsight " SIGHT_TAGLINE ".\n\nUsage: rbsight COMMAND [OPTIONS]\n\nCommands:\n");
    for (const struct sight_command_row *row = sight_commands; row->name; row++) {
        sight_buffer_printf(out, "  %-10s", row->name);
        if (row->command)
            wrap(out, row->command->summary, 12);
        else
            sight_buffer_printf(out, "(not in this build: needs %s)\n", row->packages);
    }
    sight_buffer_text(out, "\nExamples:\n");
    SIGHT_EACH_COMMAND (row) {
        if (row->command->examples && row->command->examples->command)
            sight_buffer_printf(out, "  %s\n", row->command->examples->command);
    }
    sight_buffer_text(out,
                      "\n`rbsight COMMAND --help` explains one; `rbsight --version` prints the version.\n");
}

// `text` as lines of their own, in which roff sees no request.
static void roff_text(struct sight_buffer *out, const char *text)
{
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == '\n') && (*at == '.' || *at == ' '))
            sight_buffer_text(out, "\\&");
        const char *escape = *at == '\\' ? "\\e" : *at == '-' ? "\\-" : *at == '\'' ? "\\(aq" : NULL;
        if (*at == '\n' && at[1] == '\n')
            escape = "\n.PP";
        if (escape)
            sight_buffer_text(out, escape);
        else
            sight_buffer_byte(out, (uint8_t)*at);
    }
    sight_buffer_byte(out, '\n');
}

static void roff_item(struct sight_buffer *out, const char *term, const char *text)
{
    sight_buffer_text(out, ".TP\n.B\n");
    roff_text(out, term);
    roff_text(out, text);
}

static void roff_command(struct sight_buffer *out, const struct sight_command *command)
{
    sight_buffer_printf(out, ".SS %s\n.B rbsight %s\n", command->name, command->name);
    roff_text(out, command->usage);
    sight_buffer_text(out, ".PP\n");
    roff_text(out, command->summary);
    if (command->description) {
        sight_buffer_text(out, ".PP\n");
        roff_text(out, command->description);
    }
    SIGHT_EACH_OPTION (option, command) {
        struct sight_buffer term = { 0 };
        struct sight_buffer text = { 0 };
        sight_manual_option(&term, option);
        roff_item(out, sight_buffer_string(&term), explain_option(&text, option));
        sight_buffer_deinit(&term);
        sight_buffer_deinit(&text);
    }
    for (const struct sight_example *example = command->examples; example && example->command; example++) {
        if (example == command->examples)
            sight_buffer_text(out, ".PP\nExamples:\n");
        roff_item(out, example->command, example->purpose);
    }
}

void sight_manual_roff(struct sight_buffer *out)
{
    sight_buffer_text(out, ".TH RBSIGHT 1 \"\" \"rbsight " SIGHT_VERSION "\"\n.nh\n.ad l\n"
                           ".SH NAME\nrbsight \\- " SIGHT_TAGLINE "\n"
                           ".SH SYNOPSIS\n.B rbsight\n.I COMMAND\n.RI [ OPTIONS ]\n"
                           ".SH COMMANDS\n");
    SIGHT_EACH_COMMAND (row)
        roff_command(out, row->command);
    sight_buffer_text(out, ".SH EXIT STATUS\n");
    roff_text(out, EXIT_STATUSES);
}
