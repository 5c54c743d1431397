// Findings in words. The text is the target's in part: escape it like any name.
#pragma once

#include "analysis/phrases.h"
#include "findings/findings.h"
#include "report/values.h"

struct sight_words {
    struct sight_buffer message;    // the answer, in a line
    struct sight_buffer evidence;   // lines that back it, each ending in \n; may be empty
    struct sight_buffer suggestion; // the fix, to follow "Try: "
};

// False when out of memory; deinit is due either way.
bool sight_words_init(struct sight_words *words, const struct sight_view *view,
                      const struct sight_finding *finding);
void sight_words_deinit(struct sight_words *words);
// Adds the keys that only its kind has to the finding's JSON object.
void sight_finding_add_keys(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_json *json);

// What each kind has: its words, and perhaps keys of its own.
typedef void sight_wording(const struct sight_view *view, const struct sight_finding *finding,
                           struct sight_words *words);
typedef void sight_finding_keys(const struct sight_view *view, const struct sight_finding *finding,
                                struct sight_json *json);

sight_finding_keys sight_add_slowdown_keys;
sight_wording sight_word_slowdown, sight_word_lock_contention, sight_word_gvl_contention,
    sight_word_connection_churn, sight_word_repeated_queries, sight_word_slow_query,
    sight_word_repeated_waits, sight_word_slow_call, sight_word_cache_invalidation, sight_word_exceptions,
    sight_word_slow_regexp, sight_word_quadratic, sight_word_gc_pressure, sight_word_hot_spot,
    sight_word_cpu_starvation, sight_word_jit;
sight_wording sight_word_deadlock;

sight_wording sight_word_native_growth, sight_word_memory_spike, sight_word_thread_growth;
sight_finding_keys sight_native_growth_keys, sight_memory_spike_keys;
sight_wording sight_word_slow_require;
sight_finding_keys sight_slow_require_keys;

sight_wording sight_word_heap_growth;
sight_finding_keys sight_heap_growth_keys;
