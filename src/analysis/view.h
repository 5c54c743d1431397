// A profile as the user asked to see it: filtered, with a metric chosen, in the words of the reports.
#pragma once

#include "analysis/code.h"
#include "analysis/vocabulary.h"
#include "base/error.h"
#include "profile/profile.h"

#define SIGHT_MARKER_UNSAMPLED "(unsampled)" // the only frame of time that was measured without a stack

// All zeros asks for everything, by CPU.
struct sight_view_options {
    enum sight_metric metric;
    bool metric_chosen; // by the user, even if it is CPU
    bool lines;
    const char *method;
    const char *thread_glob;
    uint64_t pid;
    uint32_t states;           // a bit for each state to keep
    const char *const *labels; // each "KEY=VALUE"
    size_t label_count;
    struct sight_code_options code;
    uint64_t from_ns, to_ns;
    const char *show;       // the one table to print, whole; NULL for the summary
    bool tail;              // print what slow requests do that median ones don't
    uint64_t top;           // the rows of each table; 0 for its usual number
    double flame_min_width; // narrower boxes are left out, in percent of the whole; 0 for the default
    bool source;            // the page gets the code of the application's sampled methods
    const char *title;      // of the page; NULL for the first process's
    bool color;             // text may use a terminal's escapes
    char *const *inputs;    // as the user named them, for the commands that a report suggests
    size_t input_count;
};

// Where some threads' time went.
struct sight_times {
    uint64_t cpu_ns, states_ns[SIGHT_STATES];
    uint64_t ruby_cpu_ns, gc_cpu_ns; // the parts of `cpu_ns` in those states
    uint64_t waits, gvl_waits, samples;
};

void sight_times_add(struct sight_times *sum, const struct sight_times *more);
uint64_t sight_times_wall_ns(const struct sight_times *times);
// All but idle and unknown time.
uint64_t sight_times_busy_ns(const struct sight_times *times);
bool sight_times_are_idle(const struct sight_times *times);

struct sight_view_thread {
    const char *name;         // never empty: its own, "main", or after the code or gem that made it
    sight_id family;          // a string: its name with "*" for numbers, which the threads of a pool share
    bool selected;            // by --pid and --thread
    struct sight_times times; // that pass the filters
};

struct sight_view {
    const struct sight_profile *profile;
    struct sight_view_options options;
    uint64_t from_ns, to_ns; // the window, within the recording
    uint64_t cut_ns;         // where events are cut: never at the recording's end, which some run past
    sight_id unsampled;      // the stack that stands in for stack 0
    struct sight_code_index code;
    struct sight_view_thread *threads; // by id; thread 0 is called "(unknown)"
    bool *selected_labels;             // by label set
    double *squeezes;         // by thread: the share of its wall time that the window has no room for
    uint64_t *census_ns;      // by process: when its last census in the window was taken
    uint64_t *walk_ns;        // the same for its last walk of the heap
    sight_id method;          // a string: the one that --method names
    bool *under_method;       // by stack
    struct sight_times times; // of all threads
    bool has_work;            // some thread is not idle, or serves requests
    size_t kind_counts[SIGHT_EVENT_KINDS]; // of the profile's events, filtered or not
};

// Borrows the profile and the options' strings. Adds the unsampled stack and the names that reports make up
// to the catalog, which must not gain stacks or labels afterwards. Deinit is due either way.
// A copy of a view with another `options.metric` or `options.lines` is valid while the view is.
bool sight_view_init(struct sight_view *view, struct sight_profile *profile,
                     const struct sight_view_options *options, struct sight_error *err);
void sight_view_deinit(struct sight_view *view);
bool sight_view_has_process(const struct sight_view *view, sight_id process);
// How long the process was recorded for, within the window.
uint64_t sight_view_process_ns(const struct sight_view *view, sight_id process);
// Whether the recording was made in a way that gives the metric, whatever the filters.
bool sight_view_has_metric(const struct sight_view *view, enum sight_metric metric);
// Whether it has heap dumps and nothing else.
bool sight_view_is_of_dumps(const struct sight_view *view);
// Whether any filter is set.
bool sight_view_is_filtered(const struct sight_view *view);

enum sight_widening {
    SIGHT_WIDEN_TO_ALL_STATES, // drops --state
    SIGHT_WIDEN_TO_PROCESSES,  // keeps only --pid and the window
};

// The same view with fewer filters, for what they hide but a rule must compare with. It borrows from `view`.
// False when out of memory; deinit is due either way.
bool sight_wider_view_init(struct sight_view *wider, const struct sight_view *view,
                           enum sight_widening widening);
void sight_wider_view_deinit(struct sight_view *wider);

// The part of an event that lies in the window. Its amounts are cut in proportion.
struct sight_slice {
    const struct sight_event *event;
    uint64_t time_ns, duration_ns, weight;
    uint32_t count, samples;
    enum sight_state state; // of TIME, SPELL and CRASH events; unknown for the others
    enum sight_reason reason;
    sight_id thread; // may be 0: a counter, a census, an unknown holder
    sight_id stack;  // never 0
    uint64_t value;  // of the metric, in its unit; set only by sight_view_next_value
    size_t next;     // the iteration's place
};

// These go through the events that pass the filters, in the recording's order:
//     for (struct sight_slice slice = { 0 }; sight_view_next(view, &slice);)
// This one gives every kind of event, under its own thread and stack.
bool sight_view_next(const struct sight_view *view, struct sight_slice *slice);
// This one gives those of one kind.
bool sight_view_next_of(const struct sight_view *view, enum sight_event_kind kind, struct sight_slice *slice);
// This one gives those that add to `metric`, with the value and the thread and stack that it is charged to.
// For gvl-caused these are the holder's, and --thread selects the holder.
bool sight_view_next_value(const struct sight_view *view, enum sight_metric metric,
                           struct sight_slice *slice);
// An event that the iteration comes to soon. Events name their stacks in no order, so a loop that looks
// something up by stack should prefetch it for this one.
static inline const struct sight_event *sight_view_ahead(const struct sight_view *view,
                                                         const struct sight_slice *slice)
{
    enum {
        LOOKAHEAD = 32
    };
    return &view->profile->events.items[SIGHT_MIN(slice->next + LOOKAHEAD, view->profile->events.count - 1)];
}

// Cuts a slice to a window; false when nothing is left. A sum or a census is in or out as a whole.
bool sight_slice_clip(struct sight_slice *slice, uint64_t from_ns, uint64_t to_ns);
// What a slice adds to `metric`. For gvl-caused it belongs to the event's cause, not to the slice's stack.
uint64_t sight_slice_value(const struct sight_view *view, const struct sight_slice *slice,
                           enum sight_metric metric);
// `name` is one of SIGHT_SPAN_*.
bool sight_is_span(const struct sight_view *view, const struct sight_slice *slice, const char *name);
// Adds a slice of a TIME event.
void sight_times_add_slice(struct sight_times *times, const struct sight_slice *slice);

// For a view with --method.
static inline bool sight_ends_in_method(const struct sight_view *view, sight_id stack)
{
    return view->code.functions[sight_leaf_function(&view->profile->catalog, stack)].method == view->method;
}
