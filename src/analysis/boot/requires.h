// What was loaded, as a tree of files and Rails initializers, and by gem. The times are measured wall time.
#pragma once

#include "analysis/phrases.h"

enum sight_require_kind {
    SIGHT_REQUIRE_FEATURE, // by require, require_relative or autoload
    SIGHT_REQUIRE_LOAD,
    SIGHT_REQUIRE_INITIALIZER,
    SIGHT_REQUIRE_KINDS,
};

// The name of its spans.
const char *sight_require_kind_name(enum sight_require_kind kind);

#define SIGHT_NO_REQUIRE UINT32_MAX

// Processes that came to a file the same way share its node.
struct sight_require {
    enum sight_require_kind kind;
    sight_id file;
    sight_id name; // of an initializer, which is at `line` of `file`
    uint32_t line;
    uint32_t parent; // an index, or SIGHT_NO_REQUIRE
    uint32_t end;    // the index after its last descendant
    uint32_t depth;
    uint32_t gem;           // an index into `gems`
    sight_id stack, thread; // where it was asked for, at its longest; no stack for a quick one in a library
    uint64_t count;
    uint64_t ended_ns;   // the last time
    uint64_t ns;         // with its descendants
    uint64_t self_ns;    // without them
    uint64_t loading_ns; // of `self_ns`: searching, parsing and compiling
};

// A gem, a part of the standard library, or the application.
struct sight_required_gem {
    char name[64];  // empty for the application
    uint32_t owner; // enum sight_owner
    uint32_t files;
    uint64_t ns;                         // its files with all that they load, as timing each `require` gives
    uint64_t self_ns;                    // its own files and initializers; these add up to the whole
    uint64_t loading_ns, initializer_ns; // parts of `self_ns`
};

struct sight_requires {
    SIGHT_ARRAY(struct sight_require) nodes;     // depth first, the slowest sibling first
    SIGHT_ARRAY(struct sight_required_gem) gems; // by falling `self_ns`
    uint64_t ns, loading_ns, initializer_ns, files;
};

// A launcher, which runs the whole program inside a `load`, is left out, and what it loads are roots. False
// when out of memory; deinit is due either way.
bool sight_requires_init(struct sight_requires *requires, const struct sight_view *view);
void sight_requires_deinit(struct sight_requires *requires);

// The file as `require` would take it, such as "rails/all.rb", or as other reports name the application's.
struct sight_phrase sight_phrase_required(const struct sight_view *view, sight_id file);
