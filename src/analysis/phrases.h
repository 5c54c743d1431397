// Places and threads in the words of the reports. The text is the target's in part, and may be cut short.
#pragma once

#include "analysis/view.h"

// Use `.text` within the expression.
struct sight_phrase {
    char text[400];
};

// "app/models/post.rb:12": relative to the working directory, or else the base name. Empty without a file.
struct sight_phrase sight_phrase_line(const struct sight_view *view, const char *file, uint32_t line);
// "Post#title  app/models/post.rb:12"
struct sight_phrase sight_phrase_site(const struct sight_view *view, struct sight_site site);
// "web-* (3 threads)" for several threads of the family of `thread`; for one, its name in quotes.
struct sight_phrase sight_phrase_threads(const struct sight_view *view, sight_id thread, size_t count);
// "1 wait", "1,200 waits"
struct sight_phrase sight_phrase_count(uint64_t count, const char *one, const char *several);
// Its name, or "#ID"; empty for the main Ractor.
struct sight_phrase sight_phrase_ractor(const struct sight_view *view, sight_id thread);
