// The man page.
#include <ctype.h>

#include "base/version.h"
#include "cli/manual/manual.h"

// `text` as lines of their own, in which roff sees no request. What stands between backticks is bold.
static void roff_text(struct sight_buffer *out, const char *text)
{
    bool bold = false;
    for (const char *at = text; *at; at++) {
        if ((at == text || at[-1] == '\n') && (*at == '.' || *at == ' '))
            sight_buffer_text(out, "\\&");
        const char *escape = *at == '\\' ? "\\e" : *at == '-' ? "\\-" : *at == '\'' ? "\\(aq" : NULL;
        if (*at == '\n' && at[1] == '\n')
            escape = "\n.PP";
        if (*at == '`') {
            bold = !bold;
            escape = bold ? "\\fB" : "\\fP";
        }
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
        roff_item(out, sight_buffer_string(&term), sight_manual_explain(&text, option));
        sight_buffer_deinit(&term);
        sight_buffer_deinit(&text);
    }
    for (const struct sight_example *example = command->examples; example && example->command; example++) {
        if (example == command->examples)
            sight_buffer_text(out, ".PP\nExamples:\n");
        roff_item(out, example->command, example->purpose);
    }
}

static void roff_topic(struct sight_buffer *out, const struct sight_topic *topic)
{
    sight_buffer_text(out, ".SH ");
    for (const char *at = topic->title; *at; at++)
        sight_buffer_byte(out, (uint8_t)toupper(*at));
    sight_buffer_byte(out, '\n');
    roff_text(out, topic->text);
    for (const struct sight_term *term = topic->terms; term && term->name; term++)
        roff_item(out, term->name, term->meaning);
}

void sight_manual_roff(struct sight_buffer *out, sight_commands commands)
{
    sight_buffer_text(out, ".TH RBSIGHT 1 \"\" \"rbsight " SIGHT_VERSION "\"\n.nh\n.ad l\n"
                           ".SH NAME\nrbsight \\- " SIGHT_TAGLINE "\n"
                           ".SH SYNOPSIS\n.B rbsight\n.I COMMAND\n.RI [ OPTIONS ]\n"
                           ".SH COMMANDS\n");
    SIGHT_EACH_COMMAND (command, commands)
        roff_command(out, *command);
    for (const struct sight_topic *topic = sight_topics; topic->title; topic++)
        roff_topic(out, topic);
}
