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

void sight_name_endpoint(const struct sight_view *view, sight_id endpoint, struct sight_words *words)
{
    if (endpoint)
        sight_buffer_printf(&words->message, "%s: ", sight_string(&view->profile->catalog, endpoint));
}

struct sight_phrase sight_phrase_stack(const struct sight_view *view, sight_id stack)
{
    return sight_phrase_site(view, sight_site_of(&view->code, stack));
}

const char *sight_leaf_name(const struct sight_view *view, sight_id stack)
{
    return sight_site_at(&view->code, stack).function;
}
