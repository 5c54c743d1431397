// What can be told from a stack alone: whose code it is, where the application stands in it, and what a
// thread that is blocked there waits for.
#pragma once

#include "analysis/naming/sightings.h"
#include "analysis/vocabulary.h"
#include "profile/catalog.h"
#include "profile/event.h"

enum sight_owner {
    SIGHT_OWNER_RUBY, // the interpreter, C methods, the standard library, launchers and markers
    SIGHT_OWNER_APPLICATION,
    SIGHT_OWNER_GEM,
    SIGHT_OWNER_NATIVE, // native and kernel frames
    SIGHT_OWNERS,
};

// ruby, application, gem, native
const char *sight_owner_name(enum sight_owner owner);

struct sight_function_facts {
    // These six are as in naming/names.h. Reports take names from here, never from the catalog.
    sight_id name, method, plain, definition, twin;
    int32_t shift;
    sight_id gem;  // a string; 0 unless a gem owns it
    bool script;   // the body of a file or a class, or a block in one
    uint8_t owner; // enum sight_owner
    bool block;
    bool hook;      // named as a fiber scheduler's
    bool top_level; // of a file, and no block in it
    uint8_t wait;   // its row in the table of waits, from 1
};

struct sight_stack_facts {
    // The stack cut after its innermost application frame; failing that, after its innermost frame that has a
    // file; failing that, the stack itself.
    sight_id site;
    sight_id site_frame, site_method; // of the leaf of `site`; the method is a string
    sight_id caller_method;           // a string: the application method that called that one; 0 for none
    sight_id root;                    // the outermost function that has a file
    uint8_t state, reason;            // of a thread that is blocked here
    bool in_application;              // `site` ends in an application frame
    bool in_method;                   // some application frame is more than a file's top level
    bool in_scheduler;  // under a fiber scheduler's hook, which is no site even when the application's
    bool awaits_work;   // under a server's own wait for work
    bool awaits_fibers; // and that is a fiber scheduler's
};

struct sight_code_index {
    const struct sight_catalog *catalog;
    struct sight_function_facts *functions; // by id
    struct sight_stack_facts *stacks;       // by id
    const char *idle_app_glob;              // the first that matched no file; NULL for none
};

struct sight_code_options {
    const char *const *app_globs; // gems and paths that count as the application
    size_t app_glob_count;
    const struct sight_earlier_code *earlier; // NULL but in a diff
};

// Covers what the catalog holds now, and adds strings to it. False when out of memory; deinit is still due.
bool sight_code_index_init(struct sight_code_index *index, struct sight_profile *profile,
                           const struct sight_code_options *options);
void sight_code_index_deinit(struct sight_code_index *index);

// The catalog's row, with the name that reports give it.
struct sight_function sight_named_function(const struct sight_code_index *index, sight_id function);
// The same place in the latest version of its file.
struct sight_frame sight_latest_frame(const struct sight_code_index *index, sight_id frame);

// The site of the application frame that led to `site`; 0 for none.
static inline sight_id sight_caller_site(const struct sight_code_index *index, sight_id site)
{
    const struct sight_stack_facts *outer = &index->stacks[sight_stack_at(index->catalog, site).parent];
    return outer->in_application ? outer->site : 0;
}

// The state of a TIME, SPELL or CRASH event; only its activity, stack and lock are read. `reason` may be
// NULL.
enum sight_state sight_state_of(const struct sight_code_index *index, const struct sight_event *event,
                                enum sight_reason *reason);

// A place in the code, as reports name it. The strings are the catalog's, and may be empty.
struct sight_site {
    const char *function, *file;
    uint32_t line; // 0 when unknown
};

// The innermost application method of `stack`, with its blocks folded into it. All empty for stack 0.
struct sight_site sight_site_of(const struct sight_code_index *index, sight_id stack);
// The same for the stack's leaf frame, whoever owns it.
struct sight_site sight_site_at(const struct sight_code_index *index, sight_id stack);
