#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "cli/command.h"

static const struct sight_option help_options[] = { { .name = "help", .letter = 'h' }, { 0 } };

static bool is_name(const char *known, const char *name, size_t size)
{
    return known && strncmp(known, name, size) == 0 && !known[size];
}

// By `letter` when it is not 0, else by the first `size` bytes of `name`.
static const struct sight_option *find_option(const struct sight_command *command, char letter,
                                              const char *name, size_t size)
{
    const struct sight_option *lists[] = { command->options, help_options };
    for (size_t i = 0; i < SIGHT_COUNT(lists); i++) {
        for (const struct sight_option *option = lists[i]; option && option->name; option++) {
            if (letter ? option->letter == letter
                       : is_name(option->name, name, size) || is_name(option->alias, name, size))
                return option;
        }
    }
    return NULL;
}

// `*argv` is the option's own word, and moves on when the next is its value.
static bool add_option(struct sight_arguments *arguments, const struct sight_option *option,
                       const char *value, char ***argv, struct sight_error *err)
{
    if (value && !option->value)
        return sight_fail(err, SIGHT_USAGE, "--%s takes no value", option->name);
    if (!value && option->value && !option->value_optional) {
        value = *++*argv;
        if (!value || strcmp(value, "--") == 0)
            return sight_fail(err, SIGHT_USAGE, "--%s needs a value: %s", option->name, option->value);
    }
    return SIGHT_PUSH(&arguments->options, (struct sight_given_option){ option, value }) ||
           sight_fail_memory(err);
}

static bool parse_long(struct sight_arguments *arguments, char ***argv, struct sight_error *err)
{
    const char *name = **argv + 2;
    size_t size = strcspn(name, "=");
    const struct sight_option *option = find_option(arguments->command, 0, name, size);
    if (!option)
        return sight_fail(err, SIGHT_USAGE, "unknown option --%.*s", (int)size, name);
    return add_option(arguments, option, name[size] ? name + size + 1 : NULL, argv, err);
}

static bool parse_letters(struct sight_arguments *arguments, char ***argv, struct sight_error *err)
{
    for (const char *at = **argv + 1; *at; at++) {
        const struct sight_option *option = find_option(arguments->command, *at, NULL, 0);
        if (!option)
            return sight_fail(err, SIGHT_USAGE, "unknown option -%c", *at);
        if (option->value)
            return add_option(arguments, option, at[1] ? at + 1 + (at[1] == '=') : NULL, argv, err);
        if (!add_option(arguments, option, NULL, argv, err))
            return false;
    }
    return true;
}

const struct sight_command *sight_command_find(sight_commands commands, const char *name,
                                               struct sight_error *err)
{
    for (; *commands; commands++) {
        if (strcmp((*commands)->name, name) == 0)
            return *commands;
    }
    sight_fail(err, SIGHT_USAGE, "unknown %s \"%s\"", name[0] == '-' ? "option" : "command", name);
    sight_advise(err, "`rbsight --help` lists the commands.");
    return NULL;
}

bool sight_arguments_parse(struct sight_arguments *arguments, char **argv, struct sight_error *err)
{
    const struct sight_command *command = arguments->command;
    for (bool after_dashes = false; *argv; argv++) {
        const char *word = *argv;
        if (!after_dashes && strcmp(word, "--") == 0) {
            after_dashes = true;
        } else if (!after_dashes && word[0] == '-' && word[1]) {
            if (!(word[1] == '-' ? parse_long : parse_letters)(arguments, &argv, err))
                return false;
        } else if (command->launch == SIGHT_LAUNCHES_FIRST_OPERAND ||
                   (command->launch == SIGHT_LAUNCHES_AFTER_DASHES && after_dashes)) {
            arguments->program = argv;
            break;
        } else if (!SIGHT_PUSH(&arguments->operands, *argv)) {
            return sight_fail_memory(err);
        }
    }
    return true;
}

void sight_arguments_deinit(struct sight_arguments *arguments)
{
    SIGHT_FREE(&arguments->options);
    SIGHT_FREE(&arguments->operands);
}

static const struct sight_given_option *last_given(const struct sight_arguments *arguments, const char *name)
{
    const struct sight_given_option *last = NULL;
    SIGHT_EACH (given, &arguments->options) {
        if (strcmp(given->option->name, name) == 0)
            last = given;
    }
    return last;
}

bool sight_option_given(const struct sight_arguments *arguments, const char *name)
{
    return last_given(arguments, name) != NULL;
}

const char *sight_option_text(const struct sight_arguments *arguments, const char *name)
{
    const struct sight_given_option *given = last_given(arguments, name);
    return given ? given->value : NULL;
}

bool sight_option_integer(const struct sight_arguments *arguments, const char *name, uint64_t lowest,
                          uint64_t highest, uint64_t *value, struct sight_error *err)
{
    const char *text = sight_option_text(arguments, name);
    if (!text)
        return true;
    errno = 0;
    *value = strtoull(text, NULL, 10);
    if (*text && !text[strspn(text, "0123456789")] && !errno && *value >= lowest && *value <= highest)
        return true;
    return sight_fail(err, SIGHT_USAGE,
                      "--%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not \"%s\"", name, lowest,
                      highest, text);
}

bool sight_option_number(const struct sight_arguments *arguments, const char *name, double lowest,
                         double highest, double *value, struct sight_error *err)
{
    const char *text = sight_option_text(arguments, name);
    if (!text)
        return true;
    char *end;
    *value = strtod(text, &end);
    if (*text && !*end && *value >= lowest && *value <= highest)
        return true;
    return sight_fail(err, SIGHT_USAGE, "--%s takes a number from %.10g to %.10g, not \"%s\"", name, lowest,
                      highest, text);
}

bool sight_option_size(const struct sight_arguments *arguments, const char *name, uint64_t *bytes,
                       struct sight_error *err)
{
    static const char *const units[] = { "B", "KB", "MB", "GB" };
    const char *text = sight_option_text(arguments, name);
    if (!text)
        return true;
    char *unit;
    double number = strtod(text, &unit);
    unit += *unit == ' ';
    for (size_t i = 0; i < SIGHT_COUNT(units) && number > 0 && number < 1e10; i++) {
        if (strncasecmp(unit, units[i], strlen(unit)) == 0) {
            *bytes = (uint64_t)(number * (double)(UINT64_C(1) << 10 * i));
            return true;
        }
    }
    return sight_fail(err, SIGHT_USAGE, "--%s takes a size such as 500KB, 100MB or 2GB, not \"%s\"", name,
                      text);
}

bool sight_option_word(const struct sight_arguments *arguments, const char *name, const char *only,
                       struct sight_error *err)
{
    const char *text = sight_option_text(arguments, name);
    return !text || strcmp(text, only) == 0 ||
           sight_fail(err, SIGHT_USAGE, "--%s takes no value or \"%s\", not \"%s\"", name, only, text);
}
