// What the rules build their findings with.
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "findings/findings.h"

bool sight_findings_add(struct sight_findings *findings, const struct sight_view *view,
                        struct sight_finding finding, const void *facts, size_t facts_size)
{
    if (!finding.culprit.function)
        finding.culprit = sight_site_of(&view->code, finding.stack);
    finding.facts = malloc(facts_size);
    if (finding.facts && SIGHT_PUSH(&findings->list, finding)) {
        memcpy(finding.facts, facts, facts_size);
        return true;
    }
    free(finding.facts);
    return false;
}

struct sight_finding *sight_findings_begin(struct sight_findings *findings, enum sight_finding_kind kind,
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
