#include "cli/terminal.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/text.h"

static void print_line(const char *prefix, const char *text)
{
    struct sight_buffer line = { 0 };
    sight_text_printable(&line, text);
    fprintf(stderr, "%s%s\n", prefix, line.failed ? "out of memory" : sight_buffer_string(&line));
    sight_buffer_deinit(&line);
}

void sight_warn_line(const char *text)
{
    print_line("rbsight: ", text);
}

void sight_warn_error(const struct sight_error *err)
{
    sight_warn_line(err->message);
    if (err->advice[0])
        print_line("", err->advice);
}

void sight_warn(const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    sight_warn_line(text);
}

bool sight_takes_escapes(int fd)
{
    const char *terminal = getenv("TERM");
    return isatty(fd) && !(terminal && strcmp(terminal, "dumb") == 0);
}

bool sight_wants_color(int fd)
{
    const char *no_color = getenv("NO_COLOR");
    return sight_takes_escapes(fd) && !(no_color && *no_color);
}
