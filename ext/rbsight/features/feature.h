// What a session can switch on besides time: each is a row, and a file or a few.
#pragma once

#include "binding/options.h"
#include "capture/capture.h"

struct sight_path;

// Any function may be NULL.
struct sight_feature {
    unsigned bits; // it runs while a session asks for one of these; 0: whenever the sampler does

    // Context: gvl, before a session that asks for one of `bits` subscribes. Only this may call Ruby's
    // methods.
    void (*prepare)(void);
    // Context: gvl, without the collector's lock. Called whenever the sessions change, with all their options
    // merged, and with NULL when it is wanted no more. Failing refuses the new session. To go without part of
    // its work instead, it says why with sight_sessions_note.
    bool (*configure)(const struct sight_options *options, struct sight_error *err);

    // Under the collector's lock, and mostly on its thread:
    // takes a record of kind `captures`, with its stack and labels named;
    enum sight_capture_kind captures;
    void (*collect)(const struct sight_capture *capture, struct sight_named_stack named);
    // runs at each wake, and returns the longest that the collector may sleep, or 0 for any time;
    uint64_t (*wake)(uint64_t now_ns);
    // writes what it has held back: about once a second, and with `boundary` as a session starts or stops;
    void (*settle)(uint64_t now_ns, bool boundary);
    // is told that the catalog starts afresh: it moves each stack that it keeps with sight_stacks_carry;
    void (*carry)(void);
    // and drops the parent's data in a forked child, which has just the one thread.
    void (*forked)(void);

    // Context: the GC, while it marks: for each record of its kind in the ring; and once besides.
    void (*mark_capture)(const struct sight_capture *capture);
    void (*mark)(void);
    // Context: the GC, once it has moved objects.
    void (*compact)(void);

    // For native frames. Context signal: how many bytes to add to a CPU sample, and their copy.
    size_t (*sample_size)(struct sight_ruby_thread *thread, void *context);
    void (*sample_copy)(struct sight_ruby_thread *thread, void *context, void *bytes, size_t size);
    // Under the collector's lock: the stack that has just been named into `path`, with its native frames.
    sight_id (*sample_stack)(const struct sight_path *path, const void *bytes, size_t size);
};

// Weak, because a feature's files are left out of a build that lacks its library.
__attribute__((weak)) extern const struct sight_feature sight_feature_gc, sight_feature_native,
    sight_feature_memory, sight_feature_fibers, sight_feature_spans, sight_feature_backlog,
    sight_feature_periods;

// Ends in NULL. Holds those that have been configured, and not with NULL since.
extern const struct sight_feature *_Atomic sight_features_on[];

// NOLINTBEGIN(bugprone-macro-parentheses): `feature` is a name being declared
#define SIGHT_EACH_FEATURE(feature) \
    for (const struct sight_feature *feature, *_Atomic *at_ = sight_features_on; (feature = *at_); at_++)
// NOLINTEND(bugprone-macro-parentheses)

// Context: gvl. It calls Ruby.
void sight_features_prepare(const struct sight_options *options);
// Context: gvl, without the collector's lock. `options` is NULL when no session is left.
bool sight_features_configure(const struct sight_options *options, struct sight_error *err);
