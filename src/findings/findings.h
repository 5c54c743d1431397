// What stands out in a view, and whose code causes it. Each rule is one file and one row in findings.c.
#pragma once

#include "analysis/view.h"
#include "base/buffer.h"

enum {
    SIGHT_EVIDENCE_WIDTH = 140 // for a statement in a line of evidence
};

// Its text comes from the target in part: escape it like any name.
struct sight_finding {
    const char *kind;             // such as "gvl_contention"
    struct sight_buffer message;  // the answer, in a line
    struct sight_buffer evidence; // lines that back it, each ending in \n; may be empty
    const char *suggestion;
    uint64_t lost_ns; // ranks it
    uint64_t count;
    uint64_t bytes, bytes_per_second; // of findings about memory; else 0
    enum sight_metric metric;         // the one that shows it best
    sight_id thread;                  // the culprit's; may be 0
    sight_id stack;                   // where the culprit was seen; may be 0
    const char *endpoint;             // of a slowdown, with its time; else NULL
    uint64_t since_epoch_ns;
    struct sight_site culprit;
    struct sight_site victim; // where the time is lost, if that is elsewhere; else all zeros
};

struct sight_findings {
    SIGHT_ARRAY(struct sight_finding) list; // the worst first
    struct sight_table statements;          // of sight_statement_key: those that a finding is about
    bool failed;                            // memory ran out
};

// Runs every rule. Deinit is due either way.
bool sight_findings_init(struct sight_findings *findings, const struct sight_view *view,
                         struct sight_error *err);
void sight_findings_deinit(struct sight_findings *findings);

// For rules. The finding is valid until the next is added; NULL when out of memory.
struct sight_finding *sight_findings_add(struct sight_findings *findings, const char *kind,
                                         const char *suggestion);
// Makes the site of `stack` the culprit.
void sight_finding_blame(struct sight_finding *finding, const struct sight_view *view, sight_id thread,
                         sight_id stack);
// Adds a line.
__attribute__((format(printf, 2, 3))) void sight_finding_add_evidence(struct sight_finding *finding,
                                                                      const char *format, ...);
// Whether the message of a finding of that kind names the function.
bool sight_findings_mention(const struct sight_findings *findings, const char *kind, const char *function);
// A rule adds what it finds, and returns false when out of memory.
typedef bool sight_rule(const struct sight_view *view, struct sight_findings *findings);
sight_rule sight_find_deadlock, sight_find_slowdown, sight_find_gvl_contention, sight_find_lock_contention,
    sight_find_repeated_queries, sight_find_slow_query, sight_find_repeated_waits, sight_find_gc_pressure,
    sight_find_heap_growth;
