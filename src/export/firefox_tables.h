// The tables that the samples and markers of one Firefox Profiler thread refer to.
#pragma once

#include "analysis/view.h"
#include "base/json.h"
#include "export/numbering.h"

enum sight_firefox_category {
    SIGHT_FIREFOX_OTHER,
    SIGHT_FIREFOX_APPLICATION,
    SIGHT_FIREFOX_GEM,
    SIGHT_FIREFOX_RUBY,
    SIGHT_FIREFOX_NATIVE,
    SIGHT_FIREFOX_KERNEL,
    SIGHT_FIREFOX_GC,
    SIGHT_FIREFOX_GVL,
    SIGHT_FIREFOX_LOCK,
    SIGHT_FIREFOX_IO,
    SIGHT_FIREFOX_IDLE,
    SIGHT_FIREFOX_STARVED,
    SIGHT_FIREFOX_CATEGORIES,
};

void sight_firefox_write_categories(struct sight_json *json);
// "Other" for the states in which a frame's own category says more.
enum sight_firefox_category sight_firefox_state_category(enum sight_state state);

struct sight_firefox_stack {
    sight_id parent; // a row, from 1
    sight_id frame;  // the catalog's, until the tables are flushed
    enum sight_firefox_category category;
};

struct sight_firefox_tables {
    const struct sight_view *view;
    SIGHT_ARRAY(struct sight_firefox_stack) stacks; // which count from 1
    struct sight_table frames;
    struct sight_table tinted; // the rows whose leaf has the colour of a state
    struct sight_numbering functions;
    struct sight_numbering prefixes; // the profile's stacks that have a row in their own colours
    sight_id *prefix_rows;           // by the profile's stack
    uint8_t *categories;             // by function
    struct sight_catalog strings;    // nothing else in it is used
    struct sight_path path;
    bool failed;
};

// False when out of memory; deinit is then still due.
bool sight_firefox_tables_init(struct sight_firefox_tables *tables, const struct sight_view *view);
void sight_firefox_tables_deinit(struct sight_firefox_tables *tables);

// These give an index into the thread's tables. The leaf frame takes the colour of `state`, if that has one.
uint32_t sight_firefox_stack(struct sight_firefox_tables *tables, sight_id stack, enum sight_state state);
uint32_t sight_firefox_string(struct sight_firefox_tables *tables, const char *text);
// Writes the tables as members of the thread, and empties them for the next. False once memory has run out.
bool sight_firefox_tables_flush(struct sight_firefox_tables *tables, struct sight_json *json);
// For a stack that is soon to be used.
void sight_firefox_prefetch(const struct sight_firefox_tables *tables, sight_id stack);
