// What a session can switch on besides time: each is a row, and a file or a few. What a feature's hooks touch
// is global; the rest is its state, which the collector owns.
#pragma once

#include "collector/collector.h"

// Any function may be NULL.
struct sight_feature {
    enum sight_feature_row row;
    unsigned bits;     // it runs while a session asks for one of these; 0: whenever the sampler does
    size_t state_size; // the state starts as zeros

    // Context: gvl, without the collector's lock.
    // Before a session that it runs for subscribes. Only this may call Ruby's methods.
    void (*prepare)(struct sight_names *names);
    // Whenever the sessions change, with all their options merged. Failing refuses the new session. To go
    // without part of its work instead, it says why with sight_sessions_note.
    bool (*configure)(struct sight_collector *collector, void *state, const struct sight_options *options,
                      struct sight_error *err);
    // Takes its hooks away, once the collector has stopped calling it. Also in a forked child.
    void (*unhook)(void);
    void (*free_state)(void *state);

    // Under the collector's lock, and mostly on its thread:
    // takes a record of kind `captures`, with its stack and labels named;
    enum sight_capture_kind captures;
    void (*collect)(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                    struct sight_place place);
    // runs at each wake, and returns the longest that the collector may sleep, or 0 for any time;
    uint64_t (*wake)(struct sight_collector *collector, void *state, uint64_t now_ns);
    // writes what it has held back: before each flush, and with `boundary` as a session starts or stops.
    void (*settle)(struct sight_collector *collector, void *state, uint64_t now_ns, bool boundary);

    // Context: the GC, while it marks: for each record of its kind in the ring; and once besides.
    void (*mark_capture)(const struct sight_capture *capture);
    void (*mark)(void);
    // Context: the GC, once it has moved objects.
    void (*compact)(void);

    // Context: gvl, just before a sample is taken at a safepoint.
    void (*before_sample)(void);

    // For native frames. Context signal: how many bytes to add to a CPU sample, and their copy.
    size_t (*sample_size)(struct sight_ruby_thread *thread, void *context);
    void (*sample_copy)(void *context, void *bytes, size_t size);
    // Under the collector's lock: the stack that `landmarks` are of, with its native frames; or 0.
    sight_id (*sample_stack)(struct sight_names *names, void *state, const struct sight_landmarks *landmarks,
                             const void *bytes, size_t size);
};

extern const struct sight_feature sight_feature_gc, sight_feature_occurrences, sight_feature_native,
    sight_feature_memory, sight_feature_fibers, sight_feature_spans;
extern const struct sight_feature sight_feature_rss, sight_feature_holders, sight_feature_boot;

// NOLINTBEGIN(bugprone-macro-parentheses): `feature` is a name being declared
#define SIGHT_EACH_FEATURE(feature)                                                     \
    for (const struct sight_feature *feature, *_Atomic *at_ = sight_shared.features_on; \
         at_ < sight_shared.features_on + SIGHT_FEATURE_ROWS; at_++)                    \
        if ((feature = *at_))
// NOLINTEND(bugprone-macro-parentheses)

// Context: gvl, without the collector's lock. The first calls Ruby.
void sight_features_prepare(struct sight_names *names, const struct sight_options *options);
// `options` is NULL when no session is left.
bool sight_features_configure(struct sight_collector *collector, const struct sight_options *options,
                              struct sight_error *err);
// In a forked child: takes away the hooks of a parent's collector that cannot be locked.
void sight_features_unhook(void);
