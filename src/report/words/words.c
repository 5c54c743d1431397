#include "report/words/words.h"

static const struct {
    sight_wording *word;
    sight_finding_keys *add_keys; // may be NULL
} kinds[SIGHT_FINDING_KINDS] = {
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
    if (kinds[finding->kind].word) {
        kinds[finding->kind].word(view, finding, words);
    } else {
        sight_buffer_printf(&words->message, "%.*s", (int)finding->message.size, finding->message.bytes);
        if (finding->evidence.size)
            sight_buffer_printf(&words->evidence, "%.*s", (int)finding->evidence.size,
                                finding->evidence.bytes);
        sight_buffer_text(&words->suggestion, finding->suggestion);
    }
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
