// The libraries that a build or a machine may lack. src/optional has a probe and a stub for each.
#pragma once

#include "base/error.h"

// Debian's names.
#define SIGHT_PACKAGES_ELFUTILS "libdw-dev libelf-dev"
#define SIGHT_PACKAGES_LIBBPF "libbpf-dev clang " SIGHT_PACKAGES_ELFUTILS
#define SIGHT_PACKAGES_LIBCURL "libcurl4"
#define SIGHT_PACKAGES_JANSSON "libjansson-dev"
#define SIGHT_PACKAGES_YAJL "libyajl-dev"

// Must succeed before any function of the library is called. `library` is its name in the Makefile, such as
// "elfutils", and `what` the command or option that the error names.
bool sight_optional_require(const char *library, const char *what, struct sight_error *err);
// Whether no package would help, since this is the portable build. NULL asks about what needs none on Linux.
bool sight_needs_linux(const char *packages);
// For a command or an option that this build lacks. Returns false.
bool sight_fail_unbuilt(struct sight_error *err, const char *what, const char *packages);

// For sight_optional_require, from src/optional/loaded_linux.c or linked.c.
bool sight_optional_open(const char *library, struct sight_error *err);
