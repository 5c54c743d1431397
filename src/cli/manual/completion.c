// Completion scripts for bash and zsh.
#include <string.h>

#include "cli/manual/manual.h"

// What an option's placeholder stands for.
static const struct placeholder {
    const char *name, *bash, *zsh;
} placeholders[] = {
    { "FILE", "-f", "_files" },
    { "DIR", "-d", "_files -/" },
    { "PATH", "-f", "_files" },
    { "PID", "-W \"$(cd /proc && echo [0-9]*)\"", "_pids" },
};

static const struct placeholder *placeholder_of(const struct sight_option *option)
{
    for (size_t i = 0; i < SIGHT_COUNT(placeholders); i++) {
        if (strcmp(placeholders[i].name, option->value) == 0)
            return &placeholders[i];
    }
    return NULL;
}

static void append_choices(struct sight_buffer *out, const struct sight_option *option)
{
    for (size_t i = 0; option->choice(i); i++)
        sight_buffer_printf(out, "%s%s", i ? " " : "", option->choice(i));
}

static void bash_value(struct sight_buffer *out, const char *command, const struct sight_option *option)
{
    sight_buffer_printf(out, "    '%s --%s'", command, option->name);
    if (option->letter)
        sight_buffer_printf(out, " | '%s -%c'", command, option->letter);
    const struct placeholder *placeholder = placeholder_of(option);
    if (option->choice) {
        sight_buffer_text(out, ") offer=(-W '");
        append_choices(out, option);
        sight_buffer_text(out, "') ;;\n");
    } else {
        sight_buffer_printf(out, ") offer=(%s) ;;\n", placeholder ? placeholder->bash : "-W ''");
    }
}

static void bash_command(struct sight_buffer *out, const struct sight_command *command)
{
    sight_buffer_printf(out, "    %s) options='--help", command->name);
    SIGHT_EACH_OPTION (option, command)
        sight_buffer_printf(out, " --%s", option->name);
    sight_buffer_text(out, "' ;;\n");
}

void sight_completion_bash(struct sight_buffer *out, sight_commands commands)
{
    sight_buffer_text(out, "_rbsight() {\n"
                           "  local word=${COMP_WORDS[COMP_CWORD]} previous=${COMP_WORDS[COMP_CWORD - 1]}\n"
                           "  local command=${COMP_WORDS[1]} options offer=(-f) commands='");
    SIGHT_EACH_COMMAND (command, commands)
        sight_buffer_printf(out, " %s", (*command)->name);
    sight_buffer_text(out, "'\n"
                           "  # Bash makes three words of --metric=cpu.\n"
                           "  [[ $previous == = || $word == = ]] && offer=(-W '')\n"
                           "  [[ $previous == = ]] && previous=${COMP_WORDS[COMP_CWORD - 2]}\n"
                           "  [[ $word == = ]] && word=\n"
                           "  [[ $command == help ]] && offer=(-W \"$commands\")\n"
                           "  case $command in\n");
    SIGHT_EACH_COMMAND (command, commands)
        bash_command(out, *command);
    sight_buffer_text(out, "  esac\n"
                           "  [[ $word == -* ]] && offer=(-W \"$options\")\n"
                           "  case \"$command $previous\" in\n");
    SIGHT_EACH_COMMAND (command, commands) {
        SIGHT_EACH_OPTION (option, *command) {
            if (option->value && !option->value_optional)
                bash_value(out, (*command)->name, option);
        }
    }
    sight_buffer_text(out, "  esac\n"
                           "  [[ \" ${COMP_WORDS[*]:0:COMP_CWORD} \" == *' -- '* ]] && offer=(-f)\n"
                           "  [[ $previous == -- ]] && offer=(-c)\n"
                           "  ((COMP_CWORD == 1)) && offer=(-W \"$commands --help --version\")\n"
                           "  mapfile -t COMPREPLY < <(compgen \"${offer[@]}\" -- \"$word\")\n"
                           "}\n"
                           "complete -o filenames -F _rbsight rbsight\n");
}

// Within single quotes, where `special` are the characters that the completion function gives a meaning.
static void zsh_text(struct sight_buffer *out, const char *text, const char *special)
{
    for (; *text; text++) {
        if (*text == '\'')
            sight_buffer_text(out, "'\\'");
        else if (strchr(special, *text))
            sight_buffer_byte(out, '\\');
        sight_buffer_byte(out, (uint8_t)*text);
    }
}

static void zsh_option(struct sight_buffer *out, const struct sight_option *option, bool by_letter)
{
    if (by_letter)
        sight_buffer_printf(out, " \\\n      '*-%c%s[", option->letter, option->value ? "+" : "");
    else
        sight_buffer_printf(out, " \\\n      '*--%s%s%s[", option->name, option->value ? "=" : "",
                            option->value_optional ? "-" : "");
    zsh_text(out, option->help, "[]:\\");
    sight_buffer_byte(out, ']');
    if (option->value) {
        sight_buffer_text(out, option->value_optional ? "::" : ":");
        zsh_text(out, option->value, ":\\");
        const struct placeholder *placeholder = placeholder_of(option);
        if (option->choice) {
            sight_buffer_text(out, ":(");
            append_choices(out, option);
            sight_buffer_byte(out, ')');
        } else {
            sight_buffer_printf(out, ":%s", placeholder ? placeholder->zsh : " ");
        }
    }
    sight_buffer_byte(out, '\'');
}

static void zsh_command(struct sight_buffer *out, const struct sight_command *command)
{
    sight_buffer_printf(out, "    %s) _arguments -s -S '--help[Print help]'", command->name);
    SIGHT_EACH_OPTION (option, command) {
        zsh_option(out, option, false);
        if (option->letter)
            zsh_option(out, option, true);
    }
    bool takes_command = strcmp(command->name, "help") == 0;
    sight_buffer_printf(out, " \\\n      '%s' ;;\n",
                        takes_command ? "1:command:{_describe command names}" : "*:file:_files");
}

void sight_completion_zsh(struct sight_buffer *out, sight_commands commands)
{
    sight_buffer_text(
        out, "#compdef rbsight\n\n_rbsight() {\n  local dashes=${words[(i)--]}\n  local -a names=(\n");
    SIGHT_EACH_COMMAND (command, commands) {
        sight_buffer_printf(out, "    '%s:", (*command)->name);
        zsh_text(out, (*command)->summary, "\\");
        sight_buffer_text(out, "'\n");
    }
    sight_buffer_text(out, "  )\n"
                           "  if ((CURRENT == 2)); then\n"
                           "    _describe command names\n"
                           "    return\n"
                           "  elif ((CURRENT > dashes)); then\n"
                           "    shift dashes words\n"
                           "    ((CURRENT -= dashes))\n"
                           "    _normal\n"
                           "    return\n"
                           "  fi\n"
                           "  shift words\n"
                           "  ((CURRENT--))\n"
                           "  case $words[1] in\n");
    SIGHT_EACH_COMMAND (command, commands)
        zsh_command(out, *command);
    sight_buffer_text(out, "  esac\n}\n\n"
                           "if [[ $funcstack[1] == _rbsight ]]; then\n"
                           "  _rbsight \"$@\"\n"
                           "else\n"
                           "  compdef _rbsight rbsight\n"
                           "fi\n");
}
