// What a target has mapped, and the images behind it.
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "os/memory.h"

struct sight_mapping {
    sight_addr start, end;
    uint64_t offset;        // in the file
    uint64_t device, inode; // 0 without a file, and in a core
    char *path;             // as the target saw it; "[vdso]" and the like; empty when anonymous
    bool readable, writable, executable;
    bool deleted; // whatever is at `path` now is another file
};

// All zeros is an empty list.
struct sight_mappings {
    SIGHT_ARRAY(struct sight_mapping) list; // by address
    pid_t pid;                              // 0 for a core
};

// Replaces the list with a live process's, which may be this one. A zombie's is empty.
bool sight_mappings_read(struct sight_mappings *mappings, pid_t pid, struct sight_error *err);
// Appends the lines of a /proc/PID/maps. False when out of memory.
bool sight_mappings_parse(struct sight_mappings *mappings, const char *text);
// Appends, with a copy of the `size` bytes of `path` as the kernel spells it. False when out of memory.
bool sight_mappings_add(struct sight_mappings *mappings, struct sight_mapping mapping, const char *path,
                        size_t size);
void sight_mappings_deinit(struct sight_mappings *mappings);
// NULL when nothing is mapped there.
const struct sight_mapping *sight_mappings_find(const struct sight_mappings *mappings, sight_addr address);
// The mapping that holds the start of the same image, with its ELF header. NULL when there is none.
const struct sight_mapping *sight_mappings_base(const struct sight_mappings *mappings,
                                                const struct sight_mapping *mapping);

// Opens the image that is mapped, even when it was deleted or lies in another mount namespace, and never
// another file at its path. Where no file can be had, as for the vDSO, it is rebuilt from `memory`, with its
// segments but no sections. The caller closes the descriptor; -1 on failure.
int sight_mapping_open(const struct sight_mappings *mappings, const struct sight_mapping *mapping,
                       struct sight_memory *memory);
// Only the file itself.
int sight_mapping_open_file(const struct sight_mappings *mappings, const struct sight_mapping *mapping,
                            struct sight_memory *memory);
