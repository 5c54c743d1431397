#include "report/words/evidence.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

void sight_add_evidence(struct sight_words *words, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    sight_text_printable(&words->evidence, line);
    sight_buffer_byte(&words->evidence, '\n');
}
