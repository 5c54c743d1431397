// What the rules build their findings with.
#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "findings/findings.h"

struct sight_finding *sight_findings_add(struct sight_findings *findings, const char *kind,
                                         const char *suggestion)
{
    if (SIGHT_PUSH(&findings->list, (struct sight_finding){ .kind = kind, .suggestion = suggestion }))
        return &findings->list.items[findings->list.count - 1];
    findings->failed = true;
    return NULL;
}

void sight_finding_blame(struct sight_finding *finding, const struct sight_view *view, sight_id thread,
                         sight_id stack)
{
    finding->thread = thread;
    finding->stack = stack;
    finding->culprit = sight_site_of(&view->code, stack);
}

void sight_finding_add_evidence(struct sight_finding *finding, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    sight_text_printable(&finding->evidence, line);
    sight_buffer_byte(&finding->evidence, '\n');
}

static bool is_name_byte(char byte)
{
    return isalnum((unsigned char)byte) || (byte && strchr("_?!=", byte));
}

// Not as part of a longer name.
static bool names(const char *text, const char *function)
{
    for (const char *at = text; *function && (at = strstr(at, function)); at++) {
        if ((at == text || (!is_name_byte(at[-1]) && at[-1] != ':')) && !is_name_byte(at[strlen(function)]))
            return true;
    }
    return false;
}

bool sight_findings_mention(const struct sight_findings *findings, const char *kind, const char *function)
{
    SIGHT_EACH (finding, &findings->list) {
        if (strcmp(finding->kind, kind) == 0 && names(sight_buffer_string(&finding->message), function))
            return true;
    }
    return false;
}
