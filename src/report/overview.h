// All that the summary and the JSON say about a view.
#pragma once

#include "analysis/boot/requires.h"
#include "analysis/gc.h"
#include "analysis/labels.h"
#include "analysis/memory/holders.h"
#include "analysis/memory/readings.h"
#include "analysis/methods.h"
#include "analysis/requests/tail.h"
#include "analysis/requests/tests.h"
#include "findings/blame.h"
#include "findings/findings.h"

struct sight_process_row {
    sight_id process;
    size_t thread_count;
    struct sight_times times;
    sight_id where;                                 // a stack at the site that is most typical of it
    uint64_t rss_bytes, peak_rss_bytes, heap_bytes; // 0 when not recorded
};

// Threads of one family and Ractor that spent most of their time in the same state.
struct sight_thread_group {
    sight_id thread; // the first
    size_t count;
    bool same_name;
    bool idle;
    struct sight_times times;
    sight_id where;
};

// What the table of methods covers. Shares are of busy time; amounts leave nothing out.
enum sight_whole {
    SIGHT_OF_ALL_TIME,
    SIGHT_OF_BUSY_TIME,
};

struct sight_overview {
    const struct sight_view *view;
    struct sight_times times;
    struct sight_usage usage; // of whole processes, whatever the other filters
    uint64_t lost_samples;
    size_t thread_count;
    SIGHT_ARRAY(struct sight_process_row) processes; // by falling CPU time
    SIGHT_ARRAY(struct sight_thread_group) groups;   // the busiest first, the idle last
    sight_id *thread_wheres;                         // by thread
    struct sight_findings findings;
    uint64_t resting_ns;          // that the outline leaves out
    struct sight_outline outline; // of the view's metric
    struct sight_methods methods; // the application's first; by falling sight_method_value
    size_t application_method_count;
    // These are ranked.
    struct sight_blame waits;             // time and waits that hold work up, by caller and state
    struct sight_blame fiber_waits;       // time and suspensions
    struct sight_blame allocations, heap; // bytes and objects; a group is the name of a class
    struct sight_rss_readings rss;
    struct sight_holders holders;
    struct sight_label_groups labels;
    struct sight_statements statements;
    struct sight_tails tails; // with --tail
    struct sight_requires requires;
    struct sight_tests tests;
    struct sight_gc gc;
    struct sight_buffer notes, emptiness; // printable lines
};

// Deinit is due either way.
bool sight_overview_init(struct sight_overview *overview, const struct sight_view *view,
                         enum sight_whole whole_of, struct sight_error *err);
void sight_overview_deinit(struct sight_overview *overview);
// Whether the thread has a row in reports.
bool sight_thread_is_shown(const struct sight_view *view, sight_id thread);
// The group of a charge in `waits` holds both the caller's method and the state.
static inline enum sight_state sight_wait_state(const struct sight_charge *wait)
{
    return (enum sight_state)(wait->group % SIGHT_STATES);
}

// In Hz; 0 when unknown.
double sight_actual_rate(const struct sight_usage *usage);
