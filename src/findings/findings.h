// What stands out in a view, and whose code causes it. A finding is data: src/report/words makes its text.
// A new kind is a rule KIND.c with its facts in KIND.h, a row in findings.c and a row in
// report/words/words.c.
#pragma once

#include "base/buffer.h"
#include "findings/tallies.h"

// The most specific first. Rules run in this order, and of two findings that explain the same time, the
// earlier stands.
enum sight_finding_kind {
    SIGHT_FINDING_DEADLOCK,
    SIGHT_FINDING_SLOWDOWN,
    SIGHT_FINDING_SLOW_REQUIRE,
    SIGHT_FINDING_THREAD_GROWTH,
    SIGHT_FINDING_HEAP_GROWTH,
    SIGHT_FINDING_NATIVE_GROWTH,
    SIGHT_FINDING_MEMORY_SPIKE,
    SIGHT_FINDING_LOCK_CONTENTION,
    SIGHT_FINDING_GVL_CONTENTION,
    SIGHT_FINDING_CONNECTION_CHURN,
    SIGHT_FINDING_REPEATED_QUERIES,
    SIGHT_FINDING_SLOW_QUERY,
    SIGHT_FINDING_REPEATED_WAITS,
    SIGHT_FINDING_SLOW_CALL,
    SIGHT_FINDING_CACHE_INVALIDATION,
    SIGHT_FINDING_EXCEPTIONS,
    SIGHT_FINDING_SLOW_REGEXP,
    SIGHT_FINDING_QUADRATIC,
    SIGHT_FINDING_GC_PRESSURE,
    SIGHT_FINDING_HOT_SPOT,
    SIGHT_FINDING_CPU_STARVATION,
    SIGHT_FINDING_JIT,
    SIGHT_FINDING_KINDS,
};

// Such as "gvl_contention". NULL past the last.
const char *sight_finding_kind_name(size_t kind);

struct sight_finding {
    enum sight_finding_kind kind;
    uint64_t saving_ns;       // the time that fixing it would save, which ranks it; 0 for memory
    uint64_t standing_for_ns; // the saving of a larger finding that it has displaced, whose rank it takes
    uint64_t count;
    uint64_t bytes, bytes_per_second; // of findings about memory, which these rank; else 0
    enum sight_metric metric;         // the one that shows it best
    sight_id thread;                  // the culprit's; may be 0
    sight_id stack;                   // where the culprit was seen; 0 when the evidence names none
    sight_id explained;               // the stack whose time it is about, if that is not `stack`
    bool circumstantial;              // it is about the machine and not the program, and so comes late
    struct sight_site culprit;
    struct sight_site victim; // where the time is lost, if that is elsewhere; else all zeros
    void *facts;              // the kind's own struct, which holds no memory of its own
};

struct sight_findings {
    SIGHT_ARRAY(struct sight_finding) list; // the worst first
    struct sight_table statements;          // of sight_statement_key: those that a finding is about
    struct sight_tallies tallies;           // while the rules run
};

// Runs every rule. Deinit is due either way.
bool sight_findings_init(struct sight_findings *findings, const struct sight_view *view,
                         struct sight_error *err);
void sight_findings_deinit(struct sight_findings *findings);

// For rules. Copies the finding and its facts, and fills in an empty culprit with the site of `stack`. False
// when out of memory.
bool sight_findings_add(struct sight_findings *findings, const struct sight_view *view,
                        struct sight_finding finding, const void *facts, size_t facts_size);

// A rule adds what it finds, and returns false when out of memory.
typedef bool sight_rule(const struct sight_view *view, struct sight_findings *findings);
