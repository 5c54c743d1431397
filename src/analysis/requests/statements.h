// SQL statements, Redis commands, HTTP calls and templates, by their text and call site.
#pragma once

#include "analysis/phrases.h"
#include "analysis/requests/endpoints.h"

enum sight_statement_kind {
    SIGHT_STATEMENT_QUERY,
    SIGHT_STATEMENT_REDIS,
    SIGHT_STATEMENT_HTTP,
    SIGHT_STATEMENT_VIEW,
    SIGHT_STATEMENT_KINDS,
};

// The name of its spans.
const char *sight_statement_kind_name(enum sight_statement_kind kind);

struct sight_statement_key {
    uint32_t kind; // enum sight_statement_kind
    sight_id text; // a string
    sight_id site_frame;
};

// False when the slice is no statement's.
bool sight_statement_key_of(const struct sight_view *view, const struct sight_slice *slice,
                            struct sight_statement_key *key);

struct sight_runs {
    uint64_t count, ns;
    uint64_t longest_ns;    // 0 when it was not recorded
    sight_id stack, thread; // an example
    bool text_is_example;   // in recordings of version 1, a query has the text of the first at its stack
};

struct sight_runs sight_runs_of(struct sight_statement_key key, const struct sight_slice *slice);
// `sum` may be all zeros.
void sight_runs_add(struct sight_runs *sum, struct sight_runs more);

// What one endpoint ran of a statement.
struct sight_statement_use {
    struct sight_statement_key key;
    sight_id endpoint; // a string; 0 for none
    struct sight_runs runs;
};

struct sight_statement {
    struct sight_statement_key key;
    struct sight_runs runs;
    const struct sight_statement_use *uses; // by falling time
    size_t use_count;
};

struct sight_statements {
    SIGHT_ARRAY(struct sight_statement) list; // by falling time
    struct sight_table uses;
    struct sight_runs totals[SIGHT_STATEMENT_KINDS];
};

// False when out of memory; deinit is due either way.
bool sight_statements_init(struct sight_statements *statements, const struct sight_view *view,
                           const struct sight_endpoints *endpoints);
void sight_statements_deinit(struct sight_statements *statements);

// Its text in `width` bytes, which is at least 60. SQL that is longer loses its quotes and ORDER BY, then its
// columns, then its joins, and last the middle of its WHERE.
struct sight_phrase sight_phrase_statement(const struct sight_view *view, struct sight_statement_key key,
                                           size_t width);
