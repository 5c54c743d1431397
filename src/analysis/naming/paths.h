// What a path says of whose code is in it.
#pragma once

#include "profile/catalog.h"

// Points into the path.
struct sight_gem_path {
    const char *name; // NULL unless a gem owns the file
    size_t name_size;
    const char *within; // the rest of the path, which is the same in every installation
};

// A string: the function's file. While Ruby loads an extension, it has a frame whose name is the path.
sight_id sight_loaded_path(const struct sight_catalog *catalog, struct sight_function function);
struct sight_gem_path sight_gem_path_of(const char *file);
// What follows the directory of the standard library; NULL for a file that is no part of it.
const char *sight_within_ruby(const char *file);
// Such as bin/rails, which only starts what the user is looking at.
bool sight_is_launcher(const char *file);
// Ruby's own code that is written in Ruby, as "<internal:kernel>".
bool sight_is_built_in(const char *file);
// RubyGems evaluates one of these for each gem that is installed.
bool sight_is_installed_gemspec(const char *file);
