// One executable, library or vDSO: its call-frame rules and its names. Addresses are the image's own.
#pragma once

#include "native/rule.h"
#include "native/source.h"
#include "os/mapping.h"

struct sight_image;

// Reads what it needs at once, and keeps no file open. NULL when there is no ELF file to be had.
struct sight_image *sight_image_open(const struct sight_mappings *mappings,
                                     const struct sight_mapping *mapping, struct sight_memory *memory);
// Accepts NULL.
void sight_image_destroy(struct sight_image *image);

// Whether CRuby's VM is in it.
bool sight_image_holds_vm(const struct sight_image *image);
// The address that a byte of the file's code is meant for.
bool sight_image_address(const struct sight_image *image, uint64_t file_offset, uint64_t *address);
struct sight_rule sight_image_rule(const struct sight_image *image, uint64_t address);
// The extent of the function, named or not, that holds `address`. Empty when unknown.
struct sight_span sight_image_function(const struct sight_image *image, uint64_t address);
// As sight_source_places, with the first name from the symbol table.
size_t sight_image_places(struct sight_image *image, uint64_t address,
                          struct sight_place places[SIGHT_PLACES_MAX]);
