// Turns raw stacks into ids of the one catalog that all sessions share. It keeps no object of the program's:
// what src/vm remembers by address is checked again once a GC may have freed it.
//
// The catalog is bounded by starting a new edition of it, right after a flush. So a bare id holds until the
// next flush, and whatever is kept longer is a sight_place, which translates itself when it is next used.
#pragma once

#include "capture/capture.h"
#include "os/mapping.h"

// A stack with its labels. All zeros is nowhere, as is one that has gone unused for a whole edition.
struct sight_place {
    sight_id kept_stack, kept_labels; // read them through sight_place_ids
    uint32_t edition;
};

// A thread's last captured stack, on which its next record builds.
struct sight_last_stack {
    struct sight_raw_stack raw;
    struct sight_stack_memo memo;
    struct sight_place place; // once it has been named
    uint32_t edition;
};

struct sight_names {
    struct sight_catalog catalog, previous;
    uint32_t edition;
    sight_id *translated; // by the previous edition's stack ids
    SIGHT_ARRAY(sight_id) untranslated;
    size_t inherited_stacks, inherited_strings; // which do not count towards the bounds

    struct sight_vm *vm; // NULL on a Ruby of unknown layout
    struct sight_process_memory memory;
    struct sight_mappings mappings;
    uint32_t markings, major_markings; // that `vm` has been told of
    bool met_new_code;                 // set by naming, for the caller to clear
    struct sight_raw_stack standing;
    struct sight_native *_Atomic unwinder; // for --native; reading debug information takes a while
};

// Context: gvl. `vm` is only copied, and may be NULL. NULL when out of memory.
struct sight_names *sight_names_create(const struct sight_vm *vm);
// In a forked child, if the parent was not using them at the time.
void sight_names_forked(struct sight_names *names);

static inline struct sight_place sight_place_of(const struct sight_names *names, sight_id stack,
                                                sight_id labels)
{
    return (struct sight_place){ stack, labels, names->edition };
}

// For time that is known to have no stack of Ruby's.
static inline struct sight_place sight_marker_place(struct sight_names *names, const char *marker)
{
    return sight_place_of(
        names, sight_intern_stack(&names->catalog, 0, sight_intern_marker(&names->catalog, marker)), 0);
}

// Its ids in today's catalog.
struct sight_named_stack sight_place_ids(struct sight_names *names, struct sight_place *place);
// The same for all ids of an event that was made in `edition`.
void sight_names_update_event(struct sight_names *names, struct sight_event *event, uint32_t edition);

// Every capture that has a stack must come here, in order. False, with a loss counted, when the stack cannot
// be trusted. Otherwise `last->raw` is that stack.
bool sight_last_stack_follow(struct sight_names *names, struct sight_last_stack *last,
                             const struct sight_capture *capture);
void sight_last_stack_deinit(struct sight_last_stack *last);

// For a stack whose objects are pinned.
struct sight_place sight_names_stack(struct sight_names *names, const struct sight_raw_stack *raw);
// For a pinned class. 0 when it has no name.
sight_id sight_names_class(struct sight_names *names, VALUE klass);
// The labels of "key\0value\0" repeated.
sight_id sight_names_label_text(struct sight_names *names, const char *text, size_t size);
// Reads the stack of a thread that should stand still, and then asks `stood_still` whether it has.
bool sight_names_read_thread(struct sight_names *names, struct sight_ruby_thread *thread,
                             bool (*stood_still)(struct sight_ruby_thread *, uint64_t token), uint64_t token,
                             struct sight_place *place);

bool sight_names_are_many(const struct sight_names *names);
// Starts the next edition. False when out of memory.
bool sight_names_renew(struct sight_names *names);
