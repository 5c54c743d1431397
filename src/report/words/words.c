#include "report/words/words.h"

static const struct {
    sight_wording *word;
    sight_finding_keys *add_keys; // may be NULL
} kinds[SIGHT_FINDING_KINDS] = {
    [SIGHT_FINDING_SLOWDOWN] = { sight_word_slowdown, sight_add_slowdown_keys },
    [SIGHT_FINDING_LOCK_CONTENTION] = { sight_word_lock_contention, NULL },
    [SIGHT_FINDING_GVL_CONTENTION] = { sight_word_gvl_contention, NULL },
    [SIGHT_FINDING_CONNECTION_CHURN] = { sight_word_connection_churn, NULL },
    [SIGHT_FINDING_REPEATED_QUERIES] = { sight_word_repeated_queries, NULL },
    [SIGHT_FINDING_SLOW_QUERY] = { sight_word_slow_query, NULL },
    [SIGHT_FINDING_REPEATED_WAITS] = { sight_word_repeated_waits, NULL },
    [SIGHT_FINDING_SLOW_CALL] = { sight_word_slow_call, NULL },
    [SIGHT_FINDING_CACHE_INVALIDATION] = { sight_word_cache_invalidation, NULL },
    [SIGHT_FINDING_EXCEPTIONS] = { sight_word_exceptions, NULL },
    [SIGHT_FINDING_SLOW_REGEXP] = { sight_word_slow_regexp, NULL },
    [SIGHT_FINDING_QUADRATIC] = { sight_word_quadratic, NULL },
    [SIGHT_FINDING_GC_PRESSURE] = { sight_word_gc_pressure, NULL },
    [SIGHT_FINDING_HOT_SPOT] = { sight_word_hot_spot, NULL },
    [SIGHT_FINDING_CPU_STARVATION] = { sight_word_cpu_starvation, NULL },
    [SIGHT_FINDING_JIT] = { sight_word_jit, NULL },
    [SIGHT_FINDING_DEADLOCK] = { sight_word_deadlock, NULL },

    [SIGHT_FINDING_THREAD_GROWTH] = { sight_word_thread_growth, NULL },
    [SIGHT_FINDING_NATIVE_GROWTH] = { sight_word_native_growth, sight_native_growth_keys },
    [SIGHT_FINDING_MEMORY_SPIKE] = { sight_word_memory_spike, sight_memory_spike_keys },
    [SIGHT_FINDING_SLOW_REQUIRE] = { sight_word_slow_require, sight_slow_require_keys },

    [SIGHT_FINDING_HEAP_GROWTH] = { sight_word_heap_growth, sight_heap_growth_keys },
};

bool sight_words_init(struct sight_words *words, const struct sight_view *view,
                      const struct sight_finding *finding)
{
    *words = (struct sight_words){ 0 };
    kinds[finding->kind].word(view, finding, words);
    sight_buffer_string(&words->message);
    sight_buffer_string(&words->evidence);
    sight_buffer_string(&words->suggestion);
    return !words->message.failed && !words->evidence.failed && !words->suggestion.failed;
}

void sight_words_deinit(struct sight_words *words)
{
    sight_buffer_deinit(&words->message);
    sight_buffer_deinit(&words->evidence);
    sight_buffer_deinit(&words->suggestion);
}

void sight_finding_add_keys(const struct sight_view *view, const struct sight_finding *finding,
                            struct sight_json *json)
{
    if (kinds[finding->kind].add_keys)
        kinds[finding->kind].add_keys(view, finding, json);
}
