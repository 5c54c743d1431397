// What the kinds' wordings share.
#pragma once

#include "report/words/words.h"

// Adds a line.
__attribute__((format(printf, 2, 3))) void sight_add_evidence(struct sight_words *words, const char *format,
                                                              ...);
// Begins the message with "ENDPOINT: ", unless that string is 0.
void sight_name_endpoint(const struct sight_view *view, sight_id endpoint, struct sight_words *words);
// "Post#title  app/models/post.rb:12", for the site of the stack.
struct sight_phrase sight_phrase_stack(const struct sight_view *view, sight_id stack);
// The name of the stack's leaf.
const char *sight_leaf_name(const struct sight_view *view, sight_id stack);

static inline struct sight_amount sight_share(uint64_t part, uint64_t whole)
{
    return sight_amount_percent((double)part, (double)SIGHT_MAX(part, whole), false);
}
