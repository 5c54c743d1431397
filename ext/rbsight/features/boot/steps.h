// The steps of a boot that are under way: files being loaded, and Rails' initializers. Each becomes a span as
// it ends, which names the step that it was part of. Context: gvl, unless it says otherwise.
#pragma once

#include "collector/collector.h"

enum sight_boot_kind {
    SIGHT_BOOT_REQUIRE,
    SIGHT_BOOT_LOAD,
    SIGHT_BOOT_INITIALIZER,
};

struct sight_boot_step {
    enum sight_boot_kind kind;
    uint64_t ticket, parent_ticket;
    uint32_t thread;       // its serial
    uint64_t asked;        // a hash of what was asked for, until `file` is known
    uint64_t node, parent; // hashes of the way here, the same in every process; `node` is 0 until needed
    uint64_t from_ns;
    uint64_t loading_ns; // searching, parsing and compiling, and the searches of its requires that found
                         // nothing new
    bool compiled;
    char *file, *name; // owned; the name is an initializer's
    uint32_t line;
};

// As the extension loads.
void sight_boot_steps_init(void);
// Context: any Ractor. Whether the caller's steps are recorded.
bool sight_boot_is_followed(void);
// Forgets the steps under way, and begins or ceases to follow new ones.
void sight_boot_follow(bool on);

// Gives a ticket, or 0 when the step cannot be followed.
uint64_t sight_boot_begin(enum sight_boot_kind kind, uint64_t asked);
// These are NULL when there is none, and valid until Ruby code runs or a step begins or ends.
struct sight_boot_step *sight_boot_step_of(uint64_t ticket);
struct sight_boot_step *sight_boot_innermost(void); // of the calling thread
// Copies the text, which need not end in a NUL.
void sight_boot_set_text(char **text, VALUE string);
// Records the step, if it has a file.
void sight_boot_end(struct sight_boot_step *step);
// Ends it without a record.
void sight_boot_drop(struct sight_boot_step *step);

// Under the collector's lock. Writes the span of a record.
void sight_boot_collect(struct sight_collector *collector, void *state, const struct sight_capture *capture,
                        struct sight_place place);
