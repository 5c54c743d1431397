// Of two findings that explain the same time, the more specific one stands.
#pragma once

#include "findings/findings.h"

// Removes the others.
void sight_findings_drop_overlaps(struct sight_findings *findings, const struct sight_view *view);
