// Finds the image that holds the VM among a target's mappings, by its symbols and not by its name.
#pragma once

#include "attach/target.h"

// Opens `target->vm`, and fills in where its image is. `image_path` stays empty when no image holds a VM.
bool sight_target_find_vm(struct sight_target *target, const char *forced_version, struct sight_error *err);
