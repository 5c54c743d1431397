// The parts of the summary. Each writes nothing when it has nothing to say, and else ends in a blank line.
#pragma once

#include "report/overview.h"

// Around the tables: summary.c. The headline has none of the target's text.
void sight_summary_headline(const struct sight_overview *overview, struct sight_buffer *out);
// A line if threads mostly waited for a CPU, and no finding says so.
void sight_summary_crowding(const struct sight_overview *overview, struct sight_buffer *out);
// In place of findings.
void sight_summary_verdict(const struct sight_overview *overview, struct sight_buffer *out);
// Ends in no blank line.
void sight_summary_footer(const struct sight_overview *overview, struct sight_buffer *out);

// Who: summary_threads.c
void sight_summary_processes(const struct sight_overview *overview, struct sight_buffer *out);
void sight_summary_threads(const struct sight_overview *overview, struct sight_buffer *out);

// Where: summary_code.c
void sight_summary_methods(const struct sight_overview *overview, struct sight_buffer *out);
void sight_summary_waits(const struct sight_overview *overview, struct sight_buffer *out);
void sight_summary_fibers(const struct sight_overview *overview, struct sight_buffer *out);
void sight_summary_memory(const struct sight_overview *overview, struct sight_buffer *out);
