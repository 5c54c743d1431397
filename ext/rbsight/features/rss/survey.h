// Goes through this process's mappings, a step at a time, and gives each resident page to a part of the RSS.
// The program runs on meanwhile. Context: any one thread at a time.
#pragma once

#include "features/rss/chunks.h"
#include "features/rss/slots.h"
#include "os/mapping.h"
#include "profile/rss.h"

// Nearly all of a survey's cost is in reading small chunks and objects. The caller may lower this at any
// time.
struct sight_survey_depth {
    bool walks_chunks; // which finds malloc's free memory
    uint64_t stride;   // the objects of one of Ruby's pages in so many are read; 0 for none
};

struct sight_survey_plan {
    bool has_glibc;
    uint64_t slot_page_bytes; // 0 when Ruby's pages cannot be recognized
    uint64_t rss_bytes;
    struct sight_survey_depth depth;
};

struct sight_survey {
    struct sight_survey_plan plan;

    uint64_t parts[SIGHT_RSS_PARTS]; // `files` has the copied pages of files too
    uint64_t arena_bytes;            // of malloc's parts: all but the chunks that are mapped by themselves
    uint64_t shared_bytes, shared_anonymous_bytes;
    struct sight_slot_sums objects;
    uint64_t slot_pages, slot_pages_read;
    unsigned arenas;

    struct sight_mappings mappings;
    bool *are_own; // by mapping
    size_t mapping;
    sight_addr at;
    struct sight_stretch {
        enum sight_rss_figure part;
        sight_addr end;
        bool is_arena;
    } stretch; // that `at` is in, or has just left
    struct sight_chunk_walk walk;
    unsigned unknown_pages; // in a row
    struct sight_pages pages;
};

// False when the mappings cannot be read. Deinit is due either way.
bool sight_survey_init(struct sight_survey *survey, struct sight_survey_plan plan);
void sight_survey_deinit(struct sight_survey *survey);
// Before the first step: the mapping that holds `address` is the profiler's.
void sight_survey_claim(struct sight_survey *survey, const void *address);

enum sight_survey_state {
    SIGHT_SURVEY_UNFINISHED,
    SIGHT_SURVEY_FINISHED,
    SIGHT_SURVEY_FORBIDDEN,
};

// Goes on for about so much CPU time.
enum sight_survey_state sight_survey_step(struct sight_survey *survey, uint64_t cpu_ns);
