// What the rules build their findings with.
#include <string.h>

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
