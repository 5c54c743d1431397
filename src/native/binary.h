// One executable, library or vDSO: its call-frame rules and its names. Addresses are the binary's own.
#pragma once

#include "native/source.h"
#include "native/unwind_rule.h"
#include "os/mapping.h"

struct sight_binary;

// Reads what it needs at once, and keeps no file open. NULL when there is no ELF file to be had.
struct sight_binary *sight_binary_open(const struct sight_mappings *mappings,
                                       const struct sight_mapping *mapping, struct sight_memory *memory);
// Accepts NULL.
void sight_binary_destroy(struct sight_binary *binary);

// Whether CRuby's VM is in it.
bool sight_binary_holds_vm(const struct sight_binary *binary);
// The address that a byte of the file's code is meant for.
bool sight_binary_address(const struct sight_binary *binary, uint64_t file_offset, uint64_t *address);
struct sight_unwind_rule sight_binary_rule(struct sight_binary *binary, uint64_t address);
// The extent of the function, named or not, that holds `address`. Empty when unknown.
struct sight_range sight_binary_function(const struct sight_binary *binary, uint64_t address);
// As sight_source_places, with the first name from the symbol table.
size_t sight_binary_places(struct sight_binary *binary, uint64_t address,
                           struct sight_place places[SIGHT_PLACES_MAX]);
