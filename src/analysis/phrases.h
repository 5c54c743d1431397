// Places and threads in the words of the reports. The text is the target's in part, and may be cut short.
#pragma once

#include "analysis/view.h"
#include "base/calendar.h"

// Use `.text` within the expression.
struct sight_phrase {
    char text[400];
};

// "app/models/post.rb:12": relative to a process's directory, or else the base name. Empty without a file.
struct sight_phrase sight_phrase_line(const struct sight_view *view, const char *file, uint32_t line);
// "Post#title  app/models/post.rb:12"
struct sight_phrase sight_phrase_site(const struct sight_view *view, struct sight_site site);
// "web-* (3 threads)" for several threads of the family of `thread`; for one, its name in quotes.
struct sight_phrase sight_phrase_threads(const struct sight_view *view, sight_id thread, size_t count);
// "1 wait", "1,200 waits"
struct sight_phrase sight_phrase_count(uint64_t count, const char *one, const char *several);
// Its name, or "#ID"; empty for the main Ractor.
struct sight_phrase sight_phrase_ractor(const struct sight_view *view, sight_id thread);
// "72 waits, mean 100 ms"
struct sight_phrase sight_phrase_waits(uint64_t count, uint64_t ns);

// The view's window as times of day; empty for an input without dates, and for an empty window.
struct sight_date sight_phrase_window(const struct sight_view *view);
// "covers 2026-12-25 14:05:30 to 14:10:00 CET (270 s)", or "lasts 270 s" for an input without dates.
struct sight_phrase sight_phrase_coverage(uint64_t from_epoch_ns, uint64_t to_epoch_ns);

// The threads that a finding is about. All zeros is none.
struct sight_crowd {
    sight_id thread; // the first
    size_t count;
    bool mixed; // of several families
    uint64_t busy_ns;
};

void sight_crowd_add(struct sight_crowd *crowd, const struct sight_view *view, sight_id thread);
struct sight_phrase sight_phrase_crowd(const struct sight_view *view, const struct sight_crowd *crowd);
