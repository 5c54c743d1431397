// Which file a function of a live process lies in, for sight_vm_on_library.
#pragma once

#include "os/mapping.h"

// `mappings` is a struct sight_mappings with its pid set, which this reads again when the address is new to
// it. The path is valid until the next call; NULL when the address lies in no file.
const char *sight_library_of(void *mappings, sight_addr function);
