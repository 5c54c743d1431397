// Makes readings of the RSS out of surveys, and writes them. Under the collector's lock.
#pragma once

#include "collector/collector.h"
#include "features/rss/allocator.h"
#include "features/rss/survey.h"

struct sight_rss_reader {
    enum sight_allocator allocator;
    pid_t parent;             // 0 unless this process is a fork
    uint64_t inherited_bytes; // in a fork

    bool surveying, met_walk;
    struct sight_rss_status at_start; // of the survey

    struct sight_rss_figures figures; // the last reading's
    struct sight_sharing {
        bool is_known;
        uint64_t bytes, anonymous_bytes;
    } sharing;
    unsigned arenas;
    uint64_t anonymous_bytes;                     // at the last reading
    uint64_t known_free_bytes, known_arena_bytes; // when the free memory was last found

    struct sight_survey survey; // last, since most of it is buffers
};

// Context: gvl. `parent` is 0 unless this process has just been forked.
void sight_rss_reader_init(struct sight_rss_reader *reader, pid_t parent);
// Begins a survey in place of the one under way, if any.
void sight_rss_reader_begin(struct sight_rss_reader *reader, struct sight_survey_depth depth);
void sight_rss_reader_cancel(struct sight_rss_reader *reader);
// Goes on with it for so much CPU time. True when that made a reading.
bool sight_rss_reader_step(struct sight_rss_reader *reader, struct sight_collector *collector,
                           uint64_t cpu_ns);
// Makes a reading of what is known without a survey. False when that is nothing.
bool sight_rss_reader_guess(struct sight_rss_reader *reader);
// Whether the process has about the size that it had at the last reading.
bool sight_rss_reader_is_fresh(const struct sight_rss_reader *reader);
void sight_rss_reader_write(const struct sight_rss_reader *reader, struct sight_collector *collector,
                            uint64_t now_ns);
