// A target's code, address by address. Each is looked up once, and is a row of a table from then on.
#pragma once

#include "native/binary.h"
#include "profile/catalog.h"

enum sight_role {
    SIGHT_ROLE_NONE,
    SIGHT_ROLE_NAMELESS,    // in the VM, without a symbol that would tell
    SIGHT_ROLE_DISPATCH,    // takes the interpreter from one Ruby frame to the next, as all below do
    SIGHT_ROLE_CALLS_C,     // calls C methods
    SIGHT_ROLE_GENERATED,   // made by a JIT
    SIGHT_ROLE_INTERPRETER, // vm_exec_core
    SIGHT_ROLE_ENTRY,       // vm_exec, which runs one FINISH frame and those above it
};

// An instruction that was running, or the last byte of a call.
struct sight_code_site {
    sight_addr address;
    struct sight_unwind_rule rule;
    sight_id caller;     // the site that came next the last time, which as a rule spares a search
    sight_addr function; // its start; 0 when unknown
    sight_id frame;      // of that function
    sight_id inlined;    // a stack of the frames inlined into it here
    uint8_t role;        // enum sight_role
    bool links_frames;   // generated code that keeps a frame pointer
    bool in_vm;
    bool valid;
    bool call_read; // the next two are filled in, which few sites need
    uint8_t call;   // enum sight_call
    sight_addr call_target;
};

// An executable mapping that a stack has led to.
struct sight_module {
    sight_addr start, end;
    uint64_t offset;
    sight_addr header; // of the ELF binary; 0 for generated code
    uint64_t header_hash;
    struct sight_binary *binary; // may be NULL
    char *path;
};

struct sight_code_map {
    struct sight_memory *memory;
    struct sight_catalog *catalog;
    struct sight_mappings mappings;
    SIGHT_ARRAY(struct sight_module) modules;
    struct sight_table sites;
    struct sight_table learned_roles; // of functions in a stripped VM
    bool all_frames;
    bool mappings_stale;    // worth reading again before long
    bool mappings_fresh;    // read during this stack
    uint64_t checked_ns;    // when the modules were last seen to be in place
    uint64_t read_ns;       // when the mappings were read
    uint64_t read_after_ns; // keeps the reading of mappings to a small share of the time
    uint64_t lookups;
};

// False when out of memory; deinit is then still due.
bool sight_code_map_init(struct sight_code_map *map, struct sight_memory *memory,
                         const struct sight_mappings *mappings, struct sight_catalog *catalog);
void sight_code_map_deinit(struct sight_code_map *map);
// Due before each stack. It drops what was known of libraries that have been unloaded.
void sight_code_map_refresh(struct sight_code_map *map);
// Reads the binary that holds `address`, and leaves the catalog alone.
void sight_code_map_preload(struct sight_code_map *map, sight_addr address);
// 0 when there is no code at `address`.
sight_id sight_code_map_site(struct sight_code_map *map, sight_addr address);
// Whether a word that may be anything points into code, as far as the known mappings say.
bool sight_code_map_may_hold(const struct sight_code_map *map, sight_addr address);
// Whether the code at `address` may be a stub that jumps to `function` in another binary.
bool sight_code_map_is_stub(struct sight_code_map *map, sight_addr address, sight_addr function);
// The size of the function around a site.
uint64_t sight_code_map_function_size(const struct sight_code_map *map, const struct sight_code_site *site);
void sight_code_map_assign_role(struct sight_code_map *map, sight_addr function, enum sight_role role);

// Valid until the next site is added.
static inline struct sight_code_site *sight_code_site_at(const struct sight_code_map *map, sight_id id)
{
    return (struct sight_code_site *)map->sites.rows + id;
}
