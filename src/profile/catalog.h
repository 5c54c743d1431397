// What events refer to by id: interned strings, functions, frames, stacks and label sets.
// Id 0 is always "none", and reads as an empty row. Interning gives 0 when out of memory.
#pragma once

#include "base/table.h"

// Stored in recordings: append only.
enum sight_frame_kind {
    SIGHT_FRAME_RUBY,
    SIGHT_FRAME_C_METHOD,
    SIGHT_FRAME_NATIVE,
    SIGHT_FRAME_KERNEL,
    SIGHT_FRAME_MARKER, // stands for frames that are missing
    SIGHT_FRAME_KINDS,
};

#define SIGHT_MARKER_GAP "(frames omitted)" // the middle of a stack that is too deep, or an end that was cut
#define SIGHT_MARKER_UNKNOWN "(unknown)"    // a frame that could not be named, or whose chunk was damaged

struct sight_function {
    sight_id name, file, library; // strings; a C method has no file
    uint32_t first_line;
    uint32_t kind;      // enum sight_frame_kind
    sight_id real_path; // a string: where a relative `file` is, if known
    sight_id
        defined_name; // a string: after the method that define_method made of this block, or of one around it
    uint32_t earlier; // 1 keeps a diff's copy of a block apart from the one that now starts on its line
};

struct sight_frame {
    sight_id function;
    uint32_t line; // 0 when unknown
};

// A stack is its leaf frame on top of its caller's stack. A parent's id is always lower than its child's.
struct sight_stack {
    sight_id parent, frame;
};

// A set of labels is one pair on top of a smaller set. No key occurs twice.
struct sight_label {
    sight_id parent, key, value;
};

struct sight_catalog {
    struct sight_table strings, functions, frames, stacks, labels;
};

// False when out of memory; deinit is then still due.
bool sight_catalog_init(struct sight_catalog *catalog);
void sight_catalog_deinit(struct sight_catalog *catalog);
// Whether any interning has run out of memory.
bool sight_catalog_failed(const struct sight_catalog *catalog);

// Strings are bytes as the target had them: any encoding, valid or not. They end at the first NUL, and
// are cut at SIGHT_STRING_MAX. The empty string is id 0.
enum {
    SIGHT_STRING_MAX = 65536
};
sight_id sight_intern_bytes(struct sight_catalog *catalog, const void *bytes, size_t size);
// Accepts NULL.
sight_id sight_intern_string(struct sight_catalog *catalog, const char *text);
sight_id sight_intern_function(struct sight_catalog *catalog, struct sight_function function);
sight_id sight_intern_frame(struct sight_catalog *catalog, sight_id function, uint32_t line);
// A frame of kind SIGHT_FRAME_MARKER.
sight_id sight_intern_marker(struct sight_catalog *catalog, const char *name);
// A recording with a deeper stack cannot be loaded. Ruby's default stack overflows at about 12,000 frames.
enum {
    SIGHT_STACK_DEPTH_MAX = 16384
};
sight_id sight_intern_stack(struct sight_catalog *catalog, sight_id parent, sight_id frame);
// The set `labels` with `key` set to `value`. A full set takes no new key.
enum {
    SIGHT_LABELS_MAX = 64
};
sight_id sight_intern_label(struct sight_catalog *catalog, sight_id labels, sight_id key, sight_id value);
sight_id sight_intern_label_text(struct sight_catalog *catalog, sight_id labels, const char *key,
                                 const char *value);

// Valid as long as the catalog.
const char *sight_string(const struct sight_catalog *catalog, sight_id id);
// The string id of the value; 0 when the set lacks the key.
sight_id sight_label_value(const struct sight_catalog *catalog, sight_id labels, const char *key);

static inline struct sight_function sight_function_at(const struct sight_catalog *catalog, sight_id id)
{
    return *(const struct sight_function *)sight_table_row(&catalog->functions, id);
}

static inline struct sight_frame sight_frame_at(const struct sight_catalog *catalog, sight_id id)
{
    return *(const struct sight_frame *)sight_table_row(&catalog->frames, id);
}

static inline struct sight_stack sight_stack_at(const struct sight_catalog *catalog, sight_id id)
{
    return *(const struct sight_stack *)sight_table_row(&catalog->stacks, id);
}

static inline sight_id sight_leaf_function(const struct sight_catalog *catalog, sight_id stack)
{
    return sight_frame_at(catalog, sight_stack_at(catalog, stack).frame).function;
}

// For loops over all stacks, to prefetch what they will look up by parent: the parent of one that comes soon.
enum {
    SIGHT_STACKS_AHEAD = 48
};
static inline sight_id sight_parent_ahead(const struct sight_catalog *catalog, sight_id id)
{
    return sight_stack_at(catalog,
                          catalog->stacks.last - id > SIGHT_STACKS_AHEAD ? id + SIGHT_STACKS_AHEAD : 0)
        .parent;
}

// The same for loops that go from the last stack down.
static inline sight_id sight_parent_behind(const struct sight_catalog *catalog, sight_id id)
{
    return sight_stack_at(catalog, id > SIGHT_STACKS_AHEAD ? id - SIGHT_STACKS_AHEAD : 0).parent;
}

static inline struct sight_label sight_label_at(const struct sight_catalog *catalog, sight_id id)
{
    return *(const struct sight_label *)sight_table_row(&catalog->labels, id);
}
