// The libraries that a build may lack. src/optional has a probe and a stub for each.
#pragma once

#include "base/error.h"

// Debian's names.
#define SIGHT_PACKAGES_ELFUTILS "libdw-dev libelf-dev"
#define SIGHT_PACKAGES_LIBBPF "libbpf-dev clang " SIGHT_PACKAGES_ELFUTILS
#define SIGHT_PACKAGES_LIBCURL "libcurl4-openssl-dev"

// By its name in the Makefile, such as "elfutils".
bool sight_built_with(const char *library);
// For a command or an option that this build lacks. Returns false.
bool sight_fail_unbuilt(struct sight_error *err, const char *what, const char *packages);
